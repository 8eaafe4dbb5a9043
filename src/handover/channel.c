#include "handover/channel.h"

#include "pool/workers.h"

#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

enum { RECORDS_PER_TURN = 64 };

static void free_all(struct list *records)
{
	for (struct record *record; (record = record_pop(records));)
		record_free(record);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	struct channel *channel = arg;
	struct record *record;
	struct list records;
	int failure = 0;

	(void)what;
	list_init(&records);
	for (int i = 0; i < RECORDS_PER_TURN && !(failure = record_receive(fd, &record)); i++)
		list_append(&records, &record->link);
	if (!list_empty(&records))
		channel->received(channel, &records);
	else if (failure == EPIPE)
		channel->ended(channel);
	free_all(&records);
}

/* A shortage of memory or descriptors may pass, so only the peer's end stops the sending. Reading finds that end. */
static void flush(struct channel *channel)
{
	int failure = 0;

	while (!failure && channel->queued) {
		failure = record_send(channel->fd, container_of(channel->outbox.next, struct record, link));
		if (!failure) {
			record_free(record_pop(&channel->outbox));
			channel->queued--;
		}
	}
	if (failure && failure != EPIPE)
		event_add(&channel->writable, NULL);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
	(void)fd, (void)what;
	flush(arg);
}

void channel_open(struct channel *channel, int fd)
{
	struct event_base *base = proxy_control_loop()->base;

	channel->fd = fd;
	channel->queued = 0;
	list_init(&channel->outbox);
	event_assign(&channel->readable, base, fd, EV_READ | EV_PERSIST, on_readable, channel);
	event_assign(&channel->writable, base, fd, EV_WRITE, on_writable, channel);
	event_add(&channel->readable, NULL);
}

bool channel_send(struct channel *channel, struct record *record)
{
	if (!record || record->body.failed || channel->fd < 0) {
		record_free(record);
		return false;
	}
	list_append(&channel->outbox, &record->link);
	if (channel->queued++ == 0)
		flush(channel);
	return true;
}

int channel_detach(struct channel *channel)
{
	int fd = channel->fd;

	if (fd < 0)
		return fd;
	event_del(&channel->readable);
	event_del(&channel->writable);
	free_all(&channel->outbox);
	channel->queued = 0;
	channel->fd = -1;
	return fd;
}

void channel_close(struct channel *channel)
{
	if (channel->fd >= 0)
		close(channel_detach(channel));
}
