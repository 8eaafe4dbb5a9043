/* record.h: one message between two poolers, and its way through a socket. Threads: any, one at a time. */
#pragma once

#include "net/loop.h"
#include "wire/build.h"

#define HANDOVER_MAGIC "pgtally hand-over"

enum { HANDOVER_VERSION = 1, RECORD_FDS_MAX = 2 };

enum record_type {
	/* To the old process. */
	RECORD_HELLO = 'h',
	RECORD_UPGRADE = 'u',
	RECORD_READY = 'y',
	RECORD_GRANT = 'g',
	RECORD_RELEASE = 'r',
	/* From it. */
	RECORD_REFUSED = 'E',
	RECORD_OFFER = 'O',
	RECORD_LISTENER = 'L',
	RECORD_QUERIES = 'Q',
	RECORD_POOL = 'P',
	RECORD_OFFER_END = 'A',
	RECORD_SETTINGS = 'V',
	RECORD_RULE = 'R',
	RECORD_DATABASE = 'D',
	RECORD_TOTALS = 'T',
	RECORD_PREDECESSOR = 'F',
	RECORD_CENSUS = 'N',
	RECORD_GO = 'G',
	RECORD_CLIENT = 'C',
	RECORD_SERVER = 'S',
	RECORD_DONE = 'Z',
	/* Both ways. */
	RECORD_CANCEL = 'k',
	RECORD_CANCELED = 'K',
};

enum listener_kind { LISTENER_OWN, LISTENER_INHERITED, LISTENER_HTTP, LISTENER_HANDOVER };

struct record {
	struct mail mail;
	struct list link;
	struct buf body;
	int fds[RECORD_FDS_MAX]; /* owned; -1 where there is none */
	uint8_t type;
};

/* NULL without memory. */
struct record *record_new(enum record_type type);
/* Closes its descriptors and wipes its body, which may hold secrets. Accepts NULL. */
void record_free(struct record *record);
/* Returns the descriptor, which the caller now owns, or -1. */
int record_take_fd(struct record *record, size_t index);

static inline struct reader record_body(const struct record *record)
{
	return (struct reader){buf_bytes(&record->body), buf_len(&record->body), false};
}

/* For a non-blocking SOCK_SEQPACKET socket. Each returns 0 or an errno value; EPIPE if the peer has gone. */
int record_send(int fd, const struct record *record);
int record_receive(int fd, struct record **out);

/* These two wait, for a minute at most. The first takes the record, which may be NULL. */
bool record_send_now(int fd, struct record *record, struct error *error);
/* NULL also for RECORD_REFUSED, whose text is then the error. */
struct record *record_await(int fd, struct error *error);
