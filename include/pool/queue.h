/* queue.h: the waiters of one shard, and the order in which they are served.
 * With `queue_policy = fair` there are two lanes, for quick and for slow statements. The slow never get all of a pool's
 * servers, and while quick ones wait they get half. With `fifo`, all waiters are in the quick lane.
 * Threads:   the shard's worker.
 * Ownership: a queue only links waiters, which must leave it before they are freed. */
#pragma once

#include "base/clock.h"
#include "base/list.h"

struct pooled;
struct shard;
struct waiter;

struct waiter_ops {
	/* These two are called from the loop, with the waiter already out of the queue. */
	void (*granted)(struct waiter *waiter, struct pooled *pooled);
	void (*refused)(struct waiter *waiter, const char *sqlstate, const char *message);
	/* Optional: whether an idle connection would serve it with no preparation. */
	bool (*suits)(const struct waiter *waiter, const struct pooled *pooled);
	/* Optional: for how long it will probably keep a connection, or 0 if that is not known. */
	usec_t (*cost)(const struct waiter *waiter);
	/* For a dedicated waiter that wants no connection, in place of `granted`: the shard has reserved a slot for it.
	 */
	void (*placed)(struct waiter *waiter, struct shard *shard);
	bool is_client; /* it is counted in its pool's `clients` */
};

struct waiter {
	struct list link;    /* list_init it */
	struct list in_lane; /* while it is queued, unless it is dedicated */
	const struct waiter_ops *ops;
	usec_t since;
	bool slow;      /* its lane */
	bool dedicated; /* needs a connection opened for it alone, as a replication client does */
};

/* Queues the waiter, which is served later in this pass at the earliest. */
void shard_enqueue(struct shard *shard, struct waiter *waiter);
/* Takes a waiter out of the queue. Harmless if it is not in it. */
void shard_leave(struct shard *shard, struct waiter *waiter);
/* The waiter that came first, or NULL. Dedicated waiters come after the others. */
struct waiter *shard_first_waiter(const struct shard *shard);
/* The waiter that the next idle connection goes to, or NULL. */
struct waiter *shard_next_waiter(struct shard *shard);
/* How many of the waiters could be given a connection now. */
int shard_servable(const struct shard *shard);
/* Puts the waiter, which is not queued, in its lane. Returns whether it may have a connection now. */
bool shard_classify(const struct shard *shard, struct waiter *waiter);
/* A connection goes to a waiter of the slow lane; and it has come back, or gone. */
void shard_begin_slow(struct shard *shard, struct pooled *pooled);
void shard_end_slow(struct shard *shard, struct pooled *pooled);
/* Refuses the waiters that came from `from` to `until`. */
void shard_refuse(struct shard *shard, usec_t from, usec_t until, const char *sqlstate, const char *message);
