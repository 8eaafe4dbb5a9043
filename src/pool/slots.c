#include "pool/slots.h"

#include "pool/registry.h"
#include "pool/workers.h"

/* How often a starved shard looks for a server to evict, and how long its waiters must have waited for that if the pool
 * has servers already. Without the pause, two busy pools would take each other's servers between any two queries. */
#define EVICTION_PAUSE (20 * USEC_PER_MSEC)

static struct list starved = {&starved, &starved}; /* struct shard, oldest first; under the registry's lock */
static _Atomic int starved_count;

static bool reached(const _Atomic int *count, int limit)
{
	return limit > 0 && atomic_load(count) >= limit;
}

static bool owners_full(const struct pool *pool, const struct slot_limits *limits)
{
	return reached(&pool->database->servers, limits->database) || reached(&pool->user->servers, limits->user);
}

static void count_locked(struct pool *pool, int change)
{
	pool->servers += change;
	pool->database->servers += change;
	pool->user->servers += change;
	proxy_state.servers += change;
}

static bool take_locked(struct pool *pool, const struct slot_limits *limits)
{
	if (reached(&pool->servers, limits->pool) || owners_full(pool, limits))
		return false;
	count_locked(pool, 1);
	return true;
}

static void unqueue_locked(struct shard *shard)
{
	if (!list_empty(&shard->starved))
		starved_count--;
	list_remove(&shard->starved);
}

/* Idle servers go first. A busy one is taken only from a pool that has clearly more, or for a pool that has none. */
static struct shard *find_victim_locked(const struct pool *needy, const struct slot_limits *limits)
{
	bool by_database = reached(&needy->database->servers, limits->database);
	struct shard *victim = NULL;
	int best = 0;

	for (struct pool *pool = registry_pools_locked(); pool; pool = pool->hh.next) {
		if (pool == needy || (by_database ? pool->database != needy->database : pool->user != needy->user))
			continue;

		bool has_more = !needy->servers || pool->servers >= needy->servers + 2;
		for (struct shard *shard = pool->shards; shard < pool->shards + proxy_worker_count(); shard++) {
			int score = shard->shown.idle ? INT32_MAX / 2 + pool->servers : has_more ? pool->servers : 0;

			if (shard->shown.servers && score > best) {
				best = score;
				victim = shard;
			}
		}
	}
	return victim;
}

static bool may_evict(const struct shard *shard, usec_t since)
{
	usec_t now = worker_now();

	return now - shard->evict_asked >= EVICTION_PAUSE && (!shard->pool->servers || now - since >= EVICTION_PAUSE);
}

static void starve_locked(struct shard *shard, const struct slot_limits *limits, usec_t since)
{
	shard->is_starved = true;
	shard->starved_limits = *limits;
	if (list_empty(&shard->starved)) {
		list_append(&starved, &shard->starved);
		starved_count++;
	}
	if (!may_evict(shard, since))
		return;
	shard->evict_asked = worker_now();

	struct shard *victim = find_victim_locked(shard->pool, limits);
	if (victim) {
		victim->shown.evict_for = since;
		shard_wake(victim);
	}
}

bool slots_reserve(struct shard *shard, int pool_limit, bool insist)
{
	struct pool *pool = shard->pool;
	struct slot_limits limits = {pool_limit, shard->settings.max_db_connections,
	                             shard->settings.max_user_connections};
	struct waiter *first = shard_first_waiter(shard);
	usec_t since = first ? first->since : worker_now();

	/* A saturated pool comes here after every query, and must not touch the lock. */
	if (reached(&pool->servers, pool_limit))
		return false;
	if (owners_full(pool, &limits) && (!insist || (shard->is_starved && !may_evict(shard, since))))
		return false;

	registry_lock();
	bool taken = take_locked(pool, &limits);
	if (!taken && insist && !reached(&pool->servers, pool_limit))
		starve_locked(shard, &limits, since);
	registry_unlock();
	return taken;
}

void slots_return(struct shard *shard)
{
	struct pool *pool = shard->pool;

	registry_lock();
	count_locked(pool, -1);
	list_each_safe(link, &starved) {
		struct shard *next = container_of(link, struct shard, starved);

		if (take_locked(next->pool, &next->starved_limits)) {
			unqueue_locked(next);
			next->shown.slots++;
			shard_wake(next);
		}
	}
	registry_unlock();
	for (uint64_t wanting = pool->wanting; wanting; wanting &= wanting - 1)
		shard_wake(&pool->shards[__builtin_ctzll(wanting)]);
	shard_schedule(shard);
}

void slots_stop_waiting(struct shard *shard)
{
	if (!shard->is_starved)
		return;
	shard->is_starved = false;
	shard->evict_asked = 0;
	registry_lock();
	unqueue_locked(shard);
	registry_unlock();
}

bool slots_anyone_starved(void)
{
	return starved_count > 0;
}
