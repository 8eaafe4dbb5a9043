#include "handover/predecessors.h"

#include "base/log.h"
#include "handover/connections.h"
#include "handover/state.h"

#include <inttypes.h>
#include <unistd.h>

static struct list predecessors = {&predecessors, &predecessors};

static void predecessor_free(struct predecessor *predecessor)
{
	cancels_remove_partner(&predecessor->partner);
	channel_close(&predecessor->partner.channel);
	holdings_clear(&predecessor->holdings);
	state_drop_pools(&predecessor->pools);
	list_remove(&predecessor->link);
	free(predecessor);
}

static bool take_earlier(struct record *record)
{
	struct reader in = record_body(record);
	uint32_t pid = read_u32(&in);
	struct predecessor *earlier = record->fds[0] < 0 ? NULL : predecessor_new(record_take_fd(record, 0), pid);

	return earlier && holdings_take_census(&earlier->holdings, in);
}

static bool take_one(struct predecessor *predecessor, struct record *record)
{
	switch (record->type) {
	case RECORD_CENSUS:
		return holdings_take_census(&predecessor->holdings, record_body(record));
	case RECORD_PREDECESSOR:
		return take_earlier(record);
	case RECORD_DONE:
		return predecessor->done = true;
	case RECORD_CANCEL:
	case RECORD_CANCELED:
		return cancels_take(&predecessor->partner, record);
	default:
		return state_take(record, &predecessor->pools);
	}
}

/* Connections go to the workers in groups, but never past a later record. */
bool predecessor_take(struct predecessor *predecessor, struct list *records)
{
	struct list connections;
	bool ok = true;

	list_init(&connections);
	for (struct record *record; (record = record_pop(records));) {
		if (record->type == RECORD_CLIENT || record->type == RECORD_SERVER) {
			list_append(&connections, &record->link);
			continue;
		}
		connections_unpack(&connections, &predecessor->holdings);
		if (!take_one(predecessor, record)) {
			log_warning("could not read a record of type %d from process %" PRIu32, record->type,
			            predecessor->pid);
			ok = false;
		}
		record_free(record);
	}
	connections_unpack(&connections, &predecessor->holdings);
	return ok;
}

static void on_received(struct channel *channel, struct list *records)
{
	predecessor_take(container_of(channel, struct predecessor, partner.channel), records);
}

static void on_ended(struct channel *channel)
{
	struct predecessor *predecessor = container_of(channel, struct predecessor, partner.channel);

	if (predecessor->done)
		log_info("process %" PRIu32 " has handed over its last connection", predecessor->pid);
	else
		log_warning("process %" PRIu32 " ended before it had handed over all its connections",
		            predecessor->pid);
	predecessor_free(predecessor);
}

struct predecessor *predecessor_new(int fd, uint32_t pid)
{
	struct predecessor *predecessor = malloc(sizeof *predecessor);

	if (!predecessor) {
		close(fd);
		return NULL;
	}
	*predecessor = (struct predecessor){.partner.channel = {.received = on_received, .ended = on_ended},
	                                    .holdings.channel = &predecessor->partner.channel,
	                                    .pid = pid};
	channel_open(&predecessor->partner.channel, fd);
	cancels_add_partner(&predecessor->partner);
	list_append(&predecessors, &predecessor->link);
	return predecessor;
}

bool predecessors_are_quiet(void)
{
	list_each(link, &predecessors) {
		if (container_of(link, struct predecessor, link)->partner.channel.queued)
			return false;
	}
	return true;
}

void predecessors_pass_on(struct channel *successor)
{
	list_each_safe(link, &predecessors) {
		struct predecessor *predecessor = container_of(link, struct predecessor, link);

		channel_send(&predecessor->partner.channel, record_new(RECORD_RELEASE));
		/* The successor would not have seen its DONE, and would take its end for a loss. */
		if (predecessor->done) {
			on_ended(&predecessor->partner.channel);
			continue;
		}

		struct record *record = record_new(RECORD_PREDECESSOR);
		if (record) {
			put_u32(&record->body, predecessor->pid);
			holdings_put(&record->body, &predecessor->holdings);
			record->fds[0] = channel_detach(&predecessor->partner.channel);
		}
		channel_send(successor, record);
		predecessor_free(predecessor);
	}
}

void predecessors_close(bool release)
{
	list_each_safe(link, &predecessors) {
		struct predecessor *predecessor = container_of(link, struct predecessor, link);

		if (release)
			channel_send(&predecessor->partner.channel, record_new(RECORD_RELEASE));
		predecessor_free(predecessor);
	}
}
