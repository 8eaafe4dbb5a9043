/* events.h: what the pool layer needs from the layers above it, which it cannot name. The table is handed down once,
 * before the workers start. Threads: each is called on the worker concerned, unless noted. */
#pragma once

#include <stdbool.h>

struct database;
struct pool;
struct pooled;
struct shard;
struct waiter;
struct worker;

struct pool_events {
	/* Opens a connection in a slot that is reserved: for the pool, or for a dedicated waiter that has left its
	 * queue. */
	void (*open)(struct shard *shard, struct waiter *dedicated);
	/* Each of these takes an idle connection. */
	void (*close)(struct pooled *pooled, const char *reason);
	void (*check)(struct pooled *pooled);
	/* Closes it if it must not be used again. */
	void (*review)(struct pooled *pooled);
	bool (*can_move)(const struct pooled *pooled);
	/* It has left its shard. Takes it to the other's worker, and calls shard_receive there. */
	void (*move)(struct pooled *pooled, struct shard *to);
	/* Offers a connection that was just checked out to several of the first waiters at once. False, with nothing
	 * changed, if it is to go to the first alone. */
	bool (*share)(struct pooled *pooled);
	/* Any thread, for a connection in any state: whether a waiter could ever be given it. */
	bool (*is_reusable)(const struct pooled *pooled);

	void (*worker_tick)(struct worker *worker);
	void (*worker_ending)(struct worker *worker);

	/* Any thread, with the registry locked. False without memory; the matching call below still follows. */
	bool (*database_made)(struct database *database);
	bool (*pool_made)(struct pool *pool);
	/* Control thread, or as above. */
	void (*database_freed)(struct database *database);
	void (*pool_freed)(struct pool *pool);
};

extern const struct pool_events *pool_events;
