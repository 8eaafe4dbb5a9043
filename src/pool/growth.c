#include "pool/growth.h"

#include <stdio.h>

#include "base/log.h"
#include "pool/balance.h"
#include "pool/registry.h"
#include "pool/slots.h"
#include "pool/workers.h"

#define SQLSTATE_CANNOT_CONNECT_NOW "57P03"

void growth_note_failure(struct shard *shard, uint32_t generation, const char *sqlstate, const char *message)
{
	struct pool *pool = shard->pool;
	struct login_failure failure = {
		.at = worker_now(),
		.retry_at = worker_now() + worker_settings()->server_login_retry,
		.generation = generation,
		.from_server = sqlstate,
	};

	snprintf(failure.sqlstate, sizeof failure.sqlstate, "%s", sqlstate ? sqlstate : SQLSTATE_POOLER);
	snprintf(failure.message, sizeof failure.message, "%s", message);
	pthread_mutex_lock(&pool->lock);
	pool->failure = failure;
	pthread_mutex_unlock(&pool->lock);
	pool->failures++;
}

static bool failing(struct pool *pool, struct login_failure *failure)
{
	if (!pool->failures)
		return false;
	pthread_mutex_lock(&pool->lock);
	*failure = pool->failure;
	pthread_mutex_unlock(&pool->lock);
	return failure->generation == pool->database->generation;
}

/* With no server left, the server's own refusal goes to those who waited for it, and later clients fail at once.
 * A server that is only starting up is waited for. */
static void tell_waiters(struct shard *shard, const struct login_failure *failure)
{
	char text[sizeof failure->message + 80];

	if (shard->pool->servers || strcmp(failure->sqlstate, SQLSTATE_CANNOT_CONNECT_NOW) == 0)
		return;
	if (failure->from_server)
		shard_refuse(shard, 0, failure->at, failure->sqlstate, failure->message);
	if (worker_now() >= failure->retry_at)
		return;
	snprintf(text, sizeof text, "server login has been failing, cached error: %s (server_login_retry)",
	         failure->message);
	shard_refuse(shard, failure->at + 1, INT64_MAX, SQLSTATE_POOLER, text);
}

/* How many logins may start: after a failure, one at a time and only when the pause is over. */
static int logins_allowed(struct shard *shard)
{
	struct pool *pool = shard->pool;
	struct login_failure failure;

	if (!failing(pool, &failure))
		return INT32_MAX;
	tell_waiters(shard, &failure);
	return worker_now() >= failure.retry_at && pool->servers == pool->working;
}

static bool reserve_for_waiter(struct shard *shard, const struct waiter *first)
{
	const struct pool_settings *settings = &shard->settings;
	usec_t patience = worker_settings()->reserve_pool_timeout;

	if (slots_reserve(shard, settings->pool_size, true))
		return true;
	if (!settings->pool_size || !settings->reserve_pool_size || !patience ||
	    worker_now() - first->since < patience || shard->pool->servers < settings->pool_size ||
	    !slots_reserve(shard, settings->pool_size + settings->reserve_pool_size, true))
		return false;
	log_warning("%s/%s: taking connection from reserve_pool", shard->pool->database->name, shard->pool->user->name);
	return true;
}

static int unserved(const struct shard *shard)
{
	return shard->waiter_count + !list_empty(&shard->dedicated) - shard->coming - shard->shown.arriving;
}

static void open_for_first(struct shard *shard)
{
	struct list *link = list_pop(&shard->dedicated);

	pool_events->open(shard, link ? container_of(link, struct waiter, link) : NULL);
}

static void use_granted_slots(struct shard *shard)
{
	if (!shard->shown.slots)
		return;
	slots_stop_waiting(shard);
	for (int slots = atomic_exchange(&shard->shown.slots, 0); slots > 0; slots--) {
		if (shard_first_waiter(shard) && !shard_paused(shard))
			open_for_first(shard);
		else
			slots_return(shard);
	}
}

void grow_for_waiters(struct shard *shard)
{
	use_granted_slots(shard);
	if (!shard_first_waiter(shard) || shard_paused(shard)) {
		slots_stop_waiting(shard);
		return;
	}

	int needed = unserved(shard);
	if (needed > 0 && shard->shared)
		needed -= balance_ask(shard, needed);
	if (needed <= 0 && !list_empty(&shard->dedicated))
		needed = 1;

	int allowed = logins_allowed(shard);
	for (struct waiter *first; needed > 0 && allowed > 0 && (first = shard_first_waiter(shard)); needed--) {
		if (!reserve_for_waiter(shard, first))
			break;
		open_for_first(shard);
		allowed = shard->pool->failures ? 0 : allowed;
		shard_schedule(shard);
	}
}

void grow_to_minimum(struct shard *shard)
{
	const struct pool_settings *settings = &shard->settings;
	int minimum = settings->pool_size && settings->pool_size < settings->min_pool_size ? settings->pool_size
	                                                                                   : settings->min_pool_size;

	if (shard->pool->servers >= minimum || (list_empty(&shard->clients) && !shard->kept_warm))
		return;
	/* It never evicts, or two pools' minimums under one limit would chase each other. */
	for (int allowed = logins_allowed(shard); allowed > 0 && slots_reserve(shard, minimum, false);) {
		pool_events->open(shard, NULL);
		allowed = shard->pool->failures ? 0 : allowed;
	}
}

bool growth_exhausted(const struct shard *shard)
{
	return shard->is_starved || shard->pool->failures ||
	       (shard->settings.pool_size && shard->pool->servers >= shard->settings.pool_size);
}

static bool eviction_is_due(struct shard *shard)
{
	struct waiter *first = shard_first_waiter(shard);

	if (!list_empty(&shard->dedicated))
		return growth_exhausted(shard) && shard->pool->servers == shard->pool->working;
	if (shard->evict_for && !slots_anyone_starved())
		shard->evict_for = 0;
	/* A pool's last server first serves those who came before the other pool's waiter. */
	return shard->evict_for && (!first || first->since > shard->evict_for || shard->pool->working > 1);
}

void growth_evict(struct shard *shard)
{
	if (atomic_load_explicit(&shard->shown.evict_for, memory_order_relaxed))
		shard->evict_for = atomic_exchange(&shard->shown.evict_for, 0);
	if (!shard->idle_count || !eviction_is_due(shard))
		return;
	shard->evict_for = 0;
	pool_events->close(container_of(shard->idle.prev, struct pooled, idle_node), "evicted");
}
