/* slots.h: applies the rules of pool/quota.h to shards and their connections, so that limits are exact for the process.
 * A slot is reserved before connecting, and is free again when the backend has gone.
 * Threads: the shard's worker. One mutex guards all quotas. A query takes it only while some shard lacks a slot. */
#pragma once

#include "pool/shard.h"

struct host;

/* How many shards wait for a slot. */
extern _Atomic int slots_waiting;

/* Reserves one slot, or else queues for `wanted` of them, and the shard is woken when one comes. The shard must have a
 * waiter. A `pool_limit` of 0 is none. */
bool slots_reserve(struct shard *shard, int wanted, int pool_limit);
/* Reserves one slot if there is room. It never queues, and takes nothing from another pool. */
bool slots_try(struct shard *shard, int pool_limit);
/* For a reserved slot that cannot be used. */
void slots_give_back(struct shard *shard);
void slots_stop_waiting(struct shard *shard);
/* Leaves the queue, and makes the shard's later slots count against this held host, which may be NULL. */
void slots_set_host(struct shard *shard, struct host *host);
/* As slots_set_host with NULL, for a shard that is about to be freed. */
void slots_forget(struct shard *shard);
/* Whether the shard would get a slot sooner on this host than on the one that it waits for. */
bool slots_sooner_on(struct shard *shard, struct host *host);

/* A connection begins to use a reserved slot, and ends. */
void slots_open(struct shard *shard, struct pooled *pooled);
void slots_close(struct shard *shard, struct pooled *pooled);
/* The host that the connection counts against, or NULL. */
struct host *slots_host(const struct pooled *pooled);
/* Makes it count against this one. False if that is full. */
bool slots_move(struct pooled *pooled, struct host *host);
/* See slot_refused. */
bool slots_refused(struct pooled *pooled, enum quota_kind kind);
/* Closes those of the shard's idle connections that other pools have a better claim to. */
void slots_offer_idle(struct shard *shard);
/* Whether a new connection would have to wait for another pool to give one up. */
bool slots_are_short(const struct shard *shard);
/* Whether the pool has a connection that is, or may become, free for its waiters. */
bool slots_any_reusable(struct pool *pool);

/* A connection that another process has opened takes a slot, whatever the limits. `host` may be NULL. */
void slots_adopt(struct shard *shard, struct pooled *pooled, struct host *host);

/* The rest is for any thread. */

/* The slot of a connection that is still with another process. */
struct placeholder {
	struct slot slot;
	struct pool *pool; /* held */
	struct list link;  /* for whoever made it */
};
/* Takes a slot whatever the limits. `host` may be NULL. Returns NULL without memory. */
struct placeholder *placeholder_new(struct pool *pool, struct host *host);
void placeholder_free(struct placeholder *placeholder);
/* Visits the host, which may be NULL, of each of the pool's slots, with the quotas locked. */
void slots_each_host(struct pool *pool, void (*visit)(const struct host *host, void *arg), void *arg);

/* Whether slots_offer_idle should see this connection. */
static inline bool slots_claimed(const struct pooled *pooled)
{
	return slots_waiting && slot_is_claimed(&pooled->slot);
}
