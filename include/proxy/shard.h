/* shard.h: one worker's share of a pool: its clients, its servers and its queue of waiters.
 * Threads:   call only on the shard's worker. Others may read `traffic` and `shown`, and call shard_wake.
 * Ownership: the shard owns idle servers. It only links waiters, which must leave before they are freed. */
#pragma once

#include "base/counter.h"
#include "config/config.h"
#include "net/loop.h"
#include "proxy/cancel.h"
#include "proxy/dial.h"
#include "proxy/login.h"
#include "proxy/rewrite.h"
#include "proxy/session.h"
#include "proxy/tally.h"

struct pool;
struct server;
struct waiter;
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

/* Both are called from the loop, with the waiter already out of the queue. */
struct waiter_ops {
	/* The waiter now owns the server, and gives it back with server_release or server_close. */
	void (*granted)(struct waiter *waiter, struct server *server);
	void (*refused)(struct waiter *waiter, const char *sqlstate, const char *message);
};

struct waiter {
	struct list link; /* list_init it */
	const struct waiter_ops *ops;
	usec_t since;
};

struct shard {
	_Alignas(64) struct pool *pool;
	struct worker *worker;
	struct list link;              /* in worker->shards, from the first shard_get */
	struct pool_settings settings; /* for the pool's database and user */
	struct list clients;           /* struct client, by `link` */
	struct list servers;           /* struct server, by `link`, in every state */
	struct list idle;              /* struct server, by `idle_link`, next to be used first */
	struct list waiters;           /* struct waiter, oldest first */
	struct list replicators;       /* struct waiter: clients that need a replication connection of their own */
	int waiter_count, idle_count, server_count;
	int coming;         /* servers that are logging in or being checked, and will then be idle */
	bool removed;       /* the database has left the configuration */
	bool idle_timeouts; /* some client here has a client_idle_timeout */
	bool kept_warm;     /* this shard keeps min_pool_size even with no client */
	bool was_suspended;
	bool is_starved; /* it may be in the queue for a database or user slot */
	bool is_wanting; /* its bit in pool->wanting */
	bool shared;     /* there are other workers */
	bool dispatching;
	uint64_t config;    /* 1 + the generation of the configuration that `settings` came from */
	usec_t next_look;   /* when to compare waiters with other workers' again */
	usec_t evict_for;   /* since when another pool has waited for a slot that this shard is asked to free */
	usec_t evict_asked; /* when this shard last asked another pool for one */
	struct task dispatch;
	struct task reminder; /* for loop_defer_later: schedules a dispatch */
	struct traffic traffic;
	struct shard_tally tally;
	struct shard_cancel cancel;

	/* What other workers read to share servers, and the ways in which they reach this shard. */
	_Alignas(64) struct shard_shown {
		_Atomic usec_t oldest; /* when the first waiter came, or 0 */
		_Atomic int waiters, idle, servers;
		_Atomic int arriving;     /* servers and slots on their way here */
		_Atomic int slots;        /* reserved for this shard by another */
		_Atomic usec_t evict_for; /* a request, to be moved to the field above */
		_Atomic uint64_t askers;  /* bit n: worker n asked for an idle server and awaits an answer */
		atomic_bool woken;
	} shown;
	struct mail wake;
	struct slot_limits {
		int pool, database, user;
	} starved_limits;
	struct list starved; /* in the queue for a database or user slot; the registry's lock guards it */
};

void shard_init(struct shard *shard, struct pool *pool, struct worker *worker);
/* The calling worker's shard. Hold the pool while using it. */
struct shard *shard_get(struct pool *pool);
/* Unlinks a shard whose pool is about to be freed. */
void shard_retire(struct shard *shard);

/* Returns a server that the caller now owns, or NULL after queueing the waiter. Never calls back. The server has the
 * settings of its last client (see session_borrow); one that has `prefer` is chosen if it is at hand. */
struct server *shard_acquire(struct shard *shard, struct waiter *waiter, const struct client_session *prefer);
/* Queues a replication client, which is granted a server opened for it alone. */
void shard_acquire_dedicated(struct shard *shard, struct waiter *waiter);
/* Takes a waiter out of the queue. Harmless if it is not in it. */
void shard_leave(struct shard *shard, struct waiter *waiter);
/* Takes a clean server. Owners call server_release instead. */
void shard_put_idle(struct shard *shard, struct server *server);
void shard_take_idle(struct shard *shard, struct server *server);
/* Refuses the waiters that came from `from` to `until`. */
void shard_refuse(struct shard *shard, usec_t from, usec_t until, const char *sqlstate, const char *message);
/* The waiter that came first, or NULL. */
struct waiter *shard_first_waiter(const struct shard *shard);
/* Takes up the worker's configuration, if it is new. */
void shard_configure(struct shard *shard);
/* Whether new work must queue: the process or the database is paused. */
bool shard_paused(const struct shard *shard);

/* Matches waiters with servers later in this pass. */
static inline void shard_schedule(struct shard *shard)
{
	loop_defer(this_loop, &shard->dispatch);
}

/* Any thread that holds the pool or the registry's lock: shard_schedule on the shard's worker. */
void shard_wake(struct shard *shard);
/* Applies the worker's configuration, the flags of the process and the database, and every timeout. */
void shard_review(struct shard *shard);
/* Closes every client and server. */
void shard_kill(struct shard *shard, const char *reason);
