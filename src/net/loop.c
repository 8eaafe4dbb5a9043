#include "net/loop.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "net/conn.h"

_Thread_local struct loop *this_loop;

static void run_mail(struct loop *loop)
{
	struct mail *newest = atomic_exchange(&loop->inbox, NULL);
	struct mail *oldest = NULL;

	while (newest) {
		struct mail *mail = newest;

		newest = mail->next;
		mail->next = oldest;
		oldest = mail;
	}
	while (oldest) {
		struct mail *mail = oldest;

		oldest = mail->next;
		loop_tick(loop);
		mail->run(mail);
	}
}

static void on_bell(evutil_socket_t fd, short what, void *arg)
{
	eventfd_t rings;

	(void)what;
	eventfd_read(fd, &rings);
	run_mail(arg);
}

void loop_post(struct loop *loop, struct mail *mail)
{
	struct mail *newest = atomic_load_explicit(&loop->inbox, memory_order_relaxed);

	do
		mail->next = newest;
	while (!atomic_compare_exchange_weak(&loop->inbox, &newest, mail));
	if (!newest)
		eventfd_write(loop->bell_fd, 1);
}

static void run_task(struct list *link)
{
	struct task *task = container_of(link, struct task, link);

	task->run(task);
}

static void finish_pass(struct loop *loop)
{
	for (struct list *link;;) {
		if ((link = list_pop(&loop->tasks)))
			run_task(link);
		else if ((link = list_pop(&loop->dirty)))
			conn_flush(container_of(link, struct conn, dirty));
		else if (!list_empty(&loop->last))
			run_task(list_pop(&loop->last));
		else
			return;
	}
}

bool loop_init(struct loop *loop, struct error *error)
{
	struct event_config *config = event_config_new();

	*loop = (struct loop){.bell_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), .now = clock_now()};
	list_init(&loop->tasks);
	list_init(&loop->dirty);
	list_init(&loop->last);
	if (config) {
		event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK);
		loop->base = event_base_new_with_config(config);
		event_config_free(config);
	}
	loop->scratch = malloc(CONN_SCRATCH);
	if (loop->base && loop->scratch && loop->bell_fd >= 0)
		loop->bell = event_new(loop->base, loop->bell_fd, EV_READ | EV_PERSIST, on_bell, loop);
	if (loop->bell && event_add(loop->bell, NULL) == 0)
		return true;
	error_set(error, "could not create an event loop: %s", strerror(errno));
	loop_destroy(loop);
	return false;
}

bool loop_settle(struct loop *loop)
{
	struct loop *own = this_loop;
	bool had_mail = atomic_load(&loop->inbox);

	this_loop = loop;
	run_mail(loop);
	finish_pass(loop);
	this_loop = own;
	return had_mail;
}

void loop_destroy(struct loop *loop)
{
	while (loop_settle(loop))
		;
	if (loop->bell)
		event_free(loop->bell);
	if (loop->base)
		event_base_free(loop->base);
	if (loop->bell_fd >= 0)
		close(loop->bell_fd);
	free(loop->scratch);
}

void loop_run(struct loop *loop)
{
	this_loop = loop;
	finish_pass(loop);
	while (!loop->stopping) {
		event_base_loop(loop->base, EVLOOP_ONCE);
		finish_pass(loop);
	}
	loop->stopping = false;
}

void loop_stop(struct loop *loop)
{
	loop->stopping = true;
}
