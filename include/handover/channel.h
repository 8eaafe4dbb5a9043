/* channel.h: the socket between two poolers, on the control thread's loop. */
#pragma once

#include "handover/record.h"

#include <event2/event_struct.h>

struct channel {
	/* Takes the records that have arrived, in order, out of the list. It may close the channel. */
	void (*received)(struct channel *channel, struct list *records);
	/* The peer has gone, and all that it sent has been received. The owner closes the channel. */
	void (*ended)(struct channel *channel);
	struct list outbox; /* struct record, by `link`: those that the socket has not taken */
	unsigned queued;
	int fd; /* -1 when closed */
	struct event readable, writable;
};

/* Takes the socket. The caller has set the two callbacks. */
void channel_open(struct channel *channel, int fd);
/* Takes the record, which may be NULL. Returns false, having dropped it, if memory ran out or the channel is closed. */
bool channel_send(struct channel *channel, struct record *record);
/* Frees what is in the outbox, and returns the socket, or -1 if it was closed. */
int channel_detach(struct channel *channel);
void channel_close(struct channel *channel);

static inline struct record *record_pop(struct list *records)
{
	struct list *link = list_pop(records);

	return link ? container_of(link, struct record, link) : NULL;
}
