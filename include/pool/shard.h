/* shard.h: one worker's share of a pool: its connections to the server and its queue of waiters.
 * Threads:   call only on the shard's worker. Others may read `traffic`, `waits` and `shown`, and call shard_wake.
 * Ownership: the shard owns idle connections. */
#pragma once

#include "base/counter.h"
#include "config/config.h"
#include "net/loop.h"
#include "pool/queue.h"
#include "pool/quota.h"
#include "stats/histogram.h"

struct host;
struct pool;
struct worker;

/* The totals of SHOW STATS, in its order. Times are in microseconds. */
#define TRAFFIC_COUNTERS(X) \
	X(server_assignment_count) \
	X(xact_count) \
	X(query_count) \
	X(received) \
	X(sent) \
	X(xact_time) \
	X(query_time) \
	X(wait_time) \
	X(client_parse_count) \
	X(server_parse_count) \
	X(bind_count)

struct traffic {
#define AS_FIELD(name) counter_t name;
	TRAFFIC_COUNTERS(AS_FIELD)
#undef AS_FIELD
};

/* For SHOW POOLS. src/cancel keeps them. */
struct cancel_counts {
	int active_requests, waiting_requests; /* senders whose cancel is on its way, or has yet to start */
	int forwarding;                        /* connections that carry cancels */
};

/* What a pool knows of a server connection. */
struct pooled {
	struct list node;      /* in its shard's `servers` */
	struct list idle_node; /* in its shard's `idle` */
	usec_t last_used;      /* when it last answered, or was released */
	bool checked;          /* was sent the check query, and has not been used since */
	bool used;             /* has been handed out */
	bool runs_slow;        /* see shard_begin_slow */
	bool set_aside;        /* see pooled_set_aside */
	usec_t ready_at;       /* when it logged in */
	struct slot slot;
};

struct shard {
	_Alignas(64) struct pool *pool;
	struct worker *worker;
	struct list link;              /* in worker->shards, from the first shard_get */
	struct pool_settings settings; /* for the pool's database and user */
	struct list clients;           /* who is logged in here; the pool only asks whether anyone is */
	struct list servers;           /* struct pooled, by `node`, in every state */
	struct list idle;              /* struct pooled, by `idle_node`, next to be used first */
	struct list waiters;           /* struct waiter, oldest first */
	struct list dedicated;         /* struct waiter, for those with `dedicated` */
	struct list lanes[2];          /* the waiters again, by `in_lane`: the quick and the slow */
	int slow_count;                /* of the waiters */
	int waiter_count, idle_count, server_count;
	int coming;         /* servers that are logging in or being checked, and will then be idle */
	bool removed;       /* the database has left the configuration */
	bool has_host_list; /* a login learns only as it goes which host it counts against */
	bool kept_warm;     /* this shard keeps min_pool_size even with no client */
	bool was_suspended;
	bool is_wanting; /* its bit in pool->wanting */
	bool shared;     /* there are other workers */
	bool dispatching;
	uint64_t config;     /* 1 + the generation of the configuration that `settings` came from */
	usec_t slow_ended;   /* see shard_end_slow */
	usec_t next_look;    /* when to compare waiters with other workers' again */
	uint32_t generation; /* the database's, when the idle servers were last compared with it */
	/* For pool/slots.c. */
	int lacking;         /* how many slots it has asked for */
	usec_t next_request; /* when to repeat that request, if nothing changes */
	usec_t next_offer;   /* when to offer idle servers to other pools again */
	struct task dispatch;
	struct task reminder; /* for loop_defer_later: schedules a dispatch */
	struct traffic traffic;
	struct coarse_histogram waits; /* of clients for a server, in microseconds */
	counter_t failed_waits;        /* those that ended without one */
	struct cancel_counts cancel;
	struct shape *shapes; /* held, or NULL: the root of its statements' shapes; see shard_shapes */

	/* What other workers read to share servers, and the ways in which they reach this shard. */
	_Alignas(64) struct shard_shown {
		_Atomic usec_t oldest; /* when the first waiter came, or 0 */
		_Atomic int waiters, quick_waiters, idle, servers;
		_Atomic int arriving;    /* servers on their way here */
		_Atomic uint64_t askers; /* bit n: worker n asked for an idle server and awaits an answer */
		atomic_bool woken;
	} shown;
	struct mail wake;
	struct claim claim; /* see pool/slots.h */
};

void shard_init(struct shard *shard, struct pool *pool, struct worker *worker);
/* The calling worker's shard. Hold the pool while using it. */
struct shard *shard_get(struct pool *pool);
/* Unlinks a shard whose pool is about to be freed. */
void shard_retire(struct shard *shard);

/* The root of the pool's shapes on this worker. NULL without memory. */
struct shape *shard_shapes(struct shard *shard);

/* Returns a connection that the caller now owns, or NULL after queueing the waiter. Never calls back. */
struct pooled *shard_acquire(struct shard *shard, struct waiter *waiter);
/* A connection is being opened in a slot that is reserved. */
void shard_add(struct shard *shard, struct pooled *pooled);
/* A connection has come from another process. `host` may be NULL. */
void shard_adopt(struct shard *shard, struct pooled *pooled, struct host *host);
/* A connection has come from another worker. */
void shard_receive(struct shard *shard, struct pooled *pooled);
/* A connection is leaving for another worker. */
void shard_remove(struct shard *shard, struct pooled *pooled);
/* A connection has gone, and its slot is free. */
void shard_close(struct shard *shard, struct pooled *pooled);
/* Takes a connection that is fit for any waiter. */
void shard_put_idle(struct shard *shard, struct pooled *pooled);
void shard_take_idle(struct shard *shard, struct pooled *pooled);
/* Until it is idle again or gone, no client has the connection or can expect it. */
void pooled_set_aside(struct shard *shard, struct pooled *pooled);
/* Whether an idle connection must answer server_check_query before its next use: the state "used". */
bool pooled_needs_check(const struct pooled *pooled);

/* Takes up the worker's configuration, if it is new. */
void shard_configure(struct shard *shard);
/* Whether new work must queue: the process or the database is paused. */
bool shard_paused(const struct shard *shard);

/* Matches waiters with servers later in this pass. */
static inline void shard_schedule(struct shard *shard)
{
	loop_defer(this_loop, &shard->dispatch);
}

/* Any thread that holds the pool, or is a visitor of the registry: shard_schedule on the shard's worker. */
void shard_wake(struct shard *shard);
