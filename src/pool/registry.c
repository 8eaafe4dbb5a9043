#include "pool/registry.h"

#include "base/log.h"
#include "pool/workers.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct database *databases;
static struct user *users;
static struct pool *pools;
static uint64_t ids_given;

bool count_reserve(_Atomic int *count, int limit)
{
	int seen = atomic_load(count);

	do {
		if (limit > 0 && seen >= limit)
			return false;
	} while (!atomic_compare_exchange_weak(count, &seen, seen + 1));
	return true;
}

static void database_free(struct database *database)
{
	pool_events->database_freed(database);
	free(database);
}

static struct database *database_add_locked(const char *name, bool automatic)
{
	size_t size = strlen(name) + 1;
	struct database *database = calloc(1, sizeof *database + size);

	if (!database)
		return NULL;
	memcpy(database->name, name, size);
	list_init(&database->pools);
	quota_init(&database->quota);
	database->id = ++ids_given;
	database->last_used = clock_now();
	database->is_console = strcmp(name, CONSOLE_DATABASE) == 0;
	database->automatic = automatic;
	if (pool_events->database_made(database))
		HASH_ADD_STR(databases, name, database);
	if (!database->hh.tbl) {
		database_free(database);
		return NULL;
	}
	if (automatic)
		log_info("registered new auto-database: %s", name);
	return database;
}

struct database *database_get(const char *name, bool automatic)
{
	struct database *database;

	pthread_mutex_lock(&lock);
	HASH_FIND_STR(databases, name, database);
	if (!database)
		database = database_add_locked(name, automatic);
	if (database)
		database->holds++;
	pthread_mutex_unlock(&lock);
	return database;
}

void database_drop(struct database *database)
{
	if (!database)
		return;
	pthread_mutex_lock(&lock);
	database->holds--;
	database->last_used = clock_now();
	pthread_mutex_unlock(&lock);
}

static struct user *user_add_locked(const char *name)
{
	size_t size = strlen(name) + 1;
	struct user *user = calloc(1, sizeof *user + size);

	if (!user)
		return NULL;
	memcpy(user->name, name, size);
	quota_init(&user->quota);
	HASH_ADD_STR(users, name, user);
	if (user->hh.tbl)
		return user;
	free(user);
	return NULL;
}

struct user *user_get(const char *name)
{
	struct user *user;

	pthread_mutex_lock(&lock);
	HASH_FIND_STR(users, name, user);
	if (!user)
		user = user_add_locked(name);
	if (user)
		user->holds++;
	pthread_mutex_unlock(&lock);
	return user;
}

void user_drop(struct user *user)
{
	if (!user)
		return;
	pthread_mutex_lock(&lock);
	if (--user->holds == 0) {
		HASH_DELETE(hh, users, user);
		free(user);
	}
	pthread_mutex_unlock(&lock);
}

static struct pool *pool_add_locked(struct pool_key key)
{
	size_t size = sizeof(struct pool) + proxy_worker_count() * sizeof(struct shard);
	struct pool *pool = aligned_alloc(_Alignof(struct pool), size);

	if (!pool)
		return NULL;
	memset(pool, 0, size);
	pool->key = key;
	if (pool_events->pool_made(pool))
		HASH_ADD(hh, pools, key, sizeof key, pool);
	if (!pool->hh.tbl) {
		pool_events->pool_freed(pool);
		free(pool);
		return NULL;
	}
	pool->database = key.database;
	pool->user = key.user;
	pool->id = ++ids_given;
	pool->user->holds++;
	quota_init(&pool->quota);
	list_append(&pool->database->pools, &pool->in_database);
	pthread_mutex_init(&pool->lock, NULL);
	for (unsigned i = 0; i < proxy_worker_count(); i++)
		shard_init(&pool->shards[i], pool, proxy_worker(i));
	return pool;
}

struct pool *pool_get(struct database *database, struct user *user)
{
	struct pool_key key = {database, user};
	struct pool *pool;

	pthread_mutex_lock(&lock);
	HASH_FIND(hh, pools, &key, sizeof key, pool);
	if (!pool)
		pool = pool_add_locked(key);
	if (pool)
		pool_hold(pool)->last_used = clock_now();
	pthread_mutex_unlock(&lock);
	return pool;
}

void pool_drop(struct pool *pool)
{
	if (pool)
		atomic_fetch_sub(&pool->holds, 1);
}

void registry_lock(void)
{
	pthread_mutex_lock(&lock);
}

void registry_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void registry_each_database(void (*visit)(struct database *database, void *arg), void *arg)
{
	pthread_mutex_lock(&lock);
	for (struct database *database = databases; database; database = database->hh.next)
		visit(database, arg);
	pthread_mutex_unlock(&lock);
}

void registry_each_user(void (*visit)(struct user *user, void *arg), void *arg)
{
	pthread_mutex_lock(&lock);
	for (struct user *user = users; user; user = user->hh.next)
		visit(user, arg);
	pthread_mutex_unlock(&lock);
}

/* What a sweep has taken out of the tables. A database is linked by `pools`, which is empty by then. */
struct swept {
	struct list pools, databases;
};

static void sweep_pool_locked(struct pool *pool, struct swept *swept)
{
	struct traffic *past = &pool->database->past_traffic;

	for (unsigned i = 0; i < proxy_worker_count(); i++) {
#define ADD_COUNTER(name) counter_add(&past->name, counter_get(&pool->shards[i].traffic.name));
		TRAFFIC_COUNTERS(ADD_COUNTER)
	}
	HASH_DELETE(hh, pools, pool);
	list_remove(&pool->in_database);
	list_append(&swept->pools, &pool->in_database);
}

/* For a pool that nothing holds. It is kept while it remembers a failure that paces further attempts. */
static bool pool_is_due(struct pool *pool, usec_t timeout, usec_t now)
{
	if (pool->database->is_console || (pool->ever_worked && (timeout == 0 || now - pool->last_used < timeout)))
		return false;
	pthread_mutex_lock(&pool->lock);
	bool pacing = now < pool->failure.retry_at;
	pthread_mutex_unlock(&pool->lock);
	return !pacing;
}

static void sweep_database_locked(struct database *database, const struct settings *settings, bool all,
                                  struct swept *swept)
{
	usec_t now = clock_now(), timeout = settings->autodb_idle_timeout;
	bool used = database->holds > 0;

	list_each_safe(link, &database->pools) {
		struct pool *pool = container_of(link, struct pool, in_database);

		if (pool->holds > 0) {
			used = true;
			pool->last_used = now;
		} else if (all || pool_is_due(pool, settings->pool_idle_timeout, now)) {
			sweep_pool_locked(pool, swept);
		}
	}
	if (used) {
		database->last_used = now;
		return;
	}

	bool has_worked = !list_empty(&database->pools) || counter_get(&database->past_traffic.server_assignment_count);
	if (database->automatic && !all &&
	    (database->paused || database->disabled ||
	     (has_worked && (timeout == 0 || now - database->last_used < timeout))))
		return;
	while (!list_empty(&database->pools))
		sweep_pool_locked(container_of(database->pools.next, struct pool, in_database), swept);
	HASH_DELETE(hh, databases, database);
	list_append(&swept->databases, &database->pools);
}

static void retire_shards(struct worker *worker, void *arg)
{
	struct swept *swept = arg;

	list_each(link, &swept->pools)
		shard_retire(&container_of(link, struct pool, in_database)->shards[worker->index]);
}

static void pool_free(struct pool *pool)
{
	pool_events->pool_freed(pool);
	server_secret_free(&pool->credentials.learnt);
	user_drop(pool->user);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

void registry_sweep(const struct config *config, bool all)
{
	struct swept swept;

	list_init(&swept.pools);
	list_init(&swept.databases);
	pthread_mutex_lock(&lock);
	for (struct database *database = databases, *next; database; database = next) {
		next = database->hh.next;
		sweep_database_locked(database, &config->settings, all, &swept);
	}
	pthread_mutex_unlock(&lock);
	if (!list_empty(&swept.pools))
		workers_run(retire_shards, &swept);
	list_each_safe(link, &swept.pools)
		pool_free(container_of(link, struct pool, in_database));
	list_each_safe(link, &swept.databases)
		database_free(container_of(link, struct database, pools));
}

struct database *database_named(const struct config *config, const char *name)
{
	const struct config_database *entry = config_find_database(config, name);

	return database_get(name, entry && config_database_is_fallback(entry));
}
