/* registry.h: the databases, users and pools in use, and the limits that all workers share.
 * Threads: any. One mutex guards the tables. Of all queries, only those in pool/vacancy.h take it.
 * Lifetime: only the control thread frees a database or a pool (registry_sweep), once nothing holds it.
 *           Every database named in the configuration is held. */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "pool/credentials.h"
#include "pool/shard.h"

#define CONSOLE_DATABASE "pgbouncer"
/* Of the errors that the pooler itself raises. */
#define SQLSTATE_POOLER "08P01"

struct database {
	UT_hash_handle hh;
	struct list pools; /* struct pool, by `in_database`; locked */
	uint64_t id;       /* never reused */
	int holds;         /* locked */
	usec_t last_used;  /* locked */
	bool is_console;
	atomic_bool automatic; /* made from the `*` entry */
	atomic_bool paused, disabled;
	_Atomic uint32_t generation; /* add 1, then proxy_review, to retire all its present servers */
	_Atomic int clients;
	_Atomic int vacancies, vacating_clients; /* see pool/vacancy.h, and database_is_vacated */
	struct quota quota;                      /* its servers; see pool/slots.h */
	struct traffic past_traffic;             /* locked: of its pools that have been freed */
	/* Each feature's private state. */
	struct database_catalog *catalog;
	struct database_dial *dial;
	struct database_rewrite *rewrite;
	char name[];
};

struct user {
	UT_hash_handle hh;
	int holds; /* locked */
	_Atomic int clients;
	struct quota quota;
	char name[];
};

/* Why the pool's latest server login failed. */
struct login_failure {
	usec_t at, retry_at;
	uint32_t generation; /* the database's; the failure says nothing about a later one */
	uint64_t config;     /* likewise, the shard's `config` */
	bool from_server;
	char sqlstate[6];
	char message[256];
};

/* The servers of one database and one server-side user. */
struct pool {
	UT_hash_handle hh;
	struct pool_key {
		struct database *database;
		struct user *user;
	} key;
	struct database *database; /* outlasts its pools */
	struct user *user;         /* held */
	struct list in_database;
	uint64_t id; /* never reused */
	_Atomic int holds;
	usec_t last_used;              /* locked: when a sweep last found it held */
	struct quota quota;            /* its servers, from before connect() until the backend has gone */
	_Atomic int clients;           /* on all workers */
	_Atomic int set_aside;         /* servers that no client has or can soon get; see pooled_set_aside */
	_Atomic int working;           /* servers that have logged in and are not closing */
	_Atomic int elsewhere;         /* slots that another process uses; see struct placeholder */
	_Atomic int loans;             /* slots that another process has lent it, and that it has yet to use */
	usec_t lent_at;                /* control thread: when the latest came */
	atomic_bool described;         /* the process that takes over has its present credentials */
	_Atomic int running_slow;      /* servers that have gone to the slow lane; see pool/queue.h */
	_Atomic int pinned;            /* servers that their clients keep between transactions; src/session counts */
	_Atomic usec_t pins_logged_at; /* likewise */
	_Atomic uint8_t sequences;     /* private to src/sequences */
	atomic_bool ever_worked;       /* a pool that never did is dropped as soon as it is unused */
	_Atomic uint32_t failures;     /* failed logins since the last that succeeded */

	pthread_mutex_t lock; /* guards the next four; only that of query/params.c may be taken under it */
	struct login_failure failure;
	struct pool_credentials credentials;
	struct host_memory *dial;     /* private to src/dial */
	struct pool_session *session; /* private to src/session */

	_Alignas(64) _Atomic uint64_t wanting; /* bit n: the shard of worker n has waiters */
	struct shard shards[];                 /* one per worker */
};

/* Each finds or creates, and returns a held object, or NULL without memory. */
struct database *database_get(const char *name, bool automatic);
struct user *user_get(const char *name);
struct pool *pool_get(struct database *database, struct user *user);
/* database_get, with `automatic` as this configuration has it. */
struct database *database_named(const struct config *config, const char *name);
/* These accept NULL. */
void database_drop(struct database *database);
void user_drop(struct user *user);
void pool_drop(struct pool *pool);

static inline struct pool *pool_hold(struct pool *pool)
{
	atomic_fetch_add(&pool->holds, 1);
	return pool;
}

/* Whether a statement needs the database to have no session, and it has no client but those that sent one. */
static inline bool database_is_vacated(const struct database *database)
{
	return database->vacancies && database->clients <= database->vacating_clients;
}

/* Adds 1 unless that would pass `limit` (0: no limit). For the `clients` counts. */
bool count_reserve(_Atomic int *count, int limit);

/* These visit with the registry locked, so be brief and call nothing above. A database's visitor may walk `pools`. */
void registry_each_database(void (*visit)(struct database *database, void *arg), void *arg);
void registry_each_user(void (*visit)(struct user *user, void *arg), void *arg);
/* For what else such a visitor reads. */
void registry_lock(void);
void registry_unlock(void);

/* Control thread: frees what has been unused for long enough, or with `all`, everything. */
void registry_sweep(const struct config *config, bool all);
