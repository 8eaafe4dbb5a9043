/* exchange.h: the ordered queue of replies that one server owes. It does no I/O.
 * Every request written to the server is pushed; every message from it is matched against the head.
 *
 * 1. After an error in the extended protocol, the server skips all requests up to the next Sync.
 * 2. During COPY IN it ignores Sync, unless the COPY fails before reading that Sync. The stream does not say which
 *    happened, so such Syncs become `spare`: their ReadyForQuery is accepted but not awaited, and the exchange is
 *    not idle until a later request has been answered. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

struct definition;
struct errand;
struct shape;
struct statement;
struct statement_name;

enum owed_flag {
	OWED_QUIET = 1 << 0,       /* the pooler's own request: only an error reaches the client */
	OWED_ROWS_PASS = 1 << 1,   /* an errand's rows and notices stream to the client instead of to the errand */
	OWED_FAILED = 1 << 2,      /* the server answered with an error */
	OWED_SKIPPED = 1 << 3,     /* the server never answered: an earlier error, or the connection was lost */
	OWED_STARTED = 1 << 4,     /* some reply has arrived */
	OWED_DEFINES = 1 << 5,     /* changes what `name` stands for */
	OWED_PREPARES = 1 << 6,    /* prepares `statement` in the server's cache */
	OWED_EVICTS = 1 << 7,      /* closes `statement` to make room there */
	OWED_ENDS_TURN = 1 << 8,   /* the last request of one client in a batch of clients */
	OWED_HEARS_ASYNC = 1 << 9, /* its errand sees a notification or ParameterStatus just before the client does */
	OWED_USES_NAMES = 1 << 10, /* its SQL may use prepared statements by name */
	OWED_CHANGES_NAMES = 1 << 11, /* its SQL has a PREPARE or a DEALLOCATE */
	OWED_MAKES_ALIAS = 1 << 12,   /* a Parse that goes under its client's own name */
	OWED_EXPENDABLE = 1 << 13,    /* an errand that may wait for a lock, and can fail unseen by the client */
	OWED_CANCELED = 1 << 14,      /* was cancelled before it began, so the cancel is repeated until it ends */
};

struct owed {
	uint8_t request; /* the message's type */
	uint16_t flags;
	uint16_t marks; /* for the errand's own use */
	usec_t sent;
	uint64_t bytes;                /* what the client sent for it */
	struct errand *errand;         /* gets the replies in the client's place */
	struct shape *shape;           /* what it is counted under */
	struct statement *statement;   /* held */
	struct statement_name *name;   /* held */
	struct definition *definition; /* held: what a Parse makes, or what a Describe is to teach */
};

struct exchange {
	struct owed *ring;
	uint32_t head, count, cap;
	uint32_t batch;   /* how many Sync, Query and FunctionCall messages were pushed */
	uint32_t ignored; /* Syncs sent into the running COPY */
	uint32_t spare;   /* rule 2 */
	uint8_t status;   /* of the last ReadyForQuery */
	bool unsynced;    /* extended-protocol requests were sent after the last Sync */
	bool skipping;    /* rule 1 is in force at the head */
	bool copy_wanted; /* the server reads COPY data, and the client has not ended it */
};

enum reply_match {
	REPLY_PART,       /* belongs to the head, and more follows */
	REPLY_LAST,       /* completes the head: pop it, then pop while exchange_head_is_void */
	REPLY_ASYNC,      /* notice, notification or ParameterStatus */
	REPLY_SPARE,      /* a ReadyForQuery under rule 2 */
	REPLY_UNEXPECTED, /* nothing owed can explain it */
};

void exchange_free(struct exchange *x);
/* Records a Query, Parse, Bind, Describe, Execute, Close, Sync or FunctionCall. Returns its zeroed entry, valid until
 * the next push, or NULL without memory. */
struct owed *exchange_push(struct exchange *x, uint8_t request);
/* Records CopyDone or CopyFail. False without memory. */
bool exchange_end_copy(struct exchange *x);
enum reply_match exchange_match(struct exchange *x, uint8_t type);
/* Whether a logged-in server ever sends this type of message. */
bool exchange_may_send(uint8_t type);
/* Whether the head will get no reply. It is then marked OWED_SKIPPED. */
bool exchange_head_is_void(struct exchange *x);

/* Whether the server answers this type of request with ReadyForQuery. */
static inline bool request_ends_batch(uint8_t request)
{
	return request == 'S' || request == 'Q' || request == 'F';
}

static inline struct owed *exchange_at(const struct exchange *x, uint32_t index)
{
	return &x->ring[(x->head + index) & (x->cap - 1)];
}

static inline struct owed *exchange_head(const struct exchange *x)
{
	return x->count ? exchange_at(x, 0) : NULL;
}

static inline struct owed exchange_pop(struct exchange *x)
{
	x->count--;
	return x->ring[x->head++ & (x->cap - 1)];
}

/* Whether the server would skip a request pushed now, other than Sync. */
static inline bool exchange_discards(const struct exchange *x)
{
	return x->skipping && !x->count;
}

/* Nothing is owed, and no transaction or batch is open. */
static inline bool exchange_idle(const struct exchange *x)
{
	return !x->count && !x->unsynced && !x->spare && x->status == 'I';
}
