/* worker.h: one thread that serves clients and servers.
 * Threads: everything here belongs to the worker's own thread, except its mailbox and the atomic fields. */
#pragma once

#include <pthread.h>

#include "base/counter.h"
#include "config/config.h"
#include "net/loop.h"

enum { WORKERS_MAX = 64 };
/* How often timeouts are looked for. */
#define WORKER_TICK (200 * USEC_PER_MSEC)

#define WORKER_COUNTERS(X) \
	X(queries, "Queries answered") \
	X(checkouts, "Servers handed to clients") \
	X(moves, "Servers given to another worker") \
	X(batches, "Writes that carried several clients' queries") \
	X(batched_queries, "Queries sent in such writes")

struct worker {
	struct loop loop;
	unsigned index;
	pthread_t thread;
	const struct config *config; /* held; swapped between callbacks, so hold it to use it later */
	struct tls_contexts *tls;    /* likewise */
	struct list shards;          /* struct shard, by `link` */
	struct list logins;          /* struct client, by `node`, oldest first, until they have a shard */
	struct list lingering;       /* closed clients whose last bytes are still being written */
	struct task tick;
	bool closing;       /* the process is ending: nothing new is started */
	bool idle_timeouts; /* some user has a client_idle_timeout */
	bool idle_sessions; /* some client has had an idle_session_timeout */
	bool rewrites;      /* some pool has, or has had, auto_prepare on */
#define AS_FIELD(name, help) counter_t name;
	WORKER_COUNTERS(AS_FIELD)
#undef AS_FIELD
	_Alignas(64) _Atomic int clients;
};

extern _Thread_local struct worker *this_worker;

static inline const struct settings *worker_settings(void)
{
	return &this_worker->config->settings;
}

static inline usec_t worker_now(void)
{
	return this_worker->loop.now;
}

bool worker_start(struct worker *worker, unsigned index, const struct config *config, struct tls_contexts *tls,
                  struct error *error);
/* Control thread: ends the thread. Its loop lasts until worker_destroy, since others may still post to it. */
void worker_stop(struct worker *worker);
void worker_destroy(struct worker *worker);
