#include "pool/growth.h"

#include <stdio.h>

#include "base/log.h"
#include "pool/balance.h"
#include "pool/host.h"
#include "pool/registry.h"
#include "pool/slots.h"
#include "pool/workers.h"

#define SQLSTATE_CANNOT_CONNECT_NOW "57P03"
#define SQLSTATE_NO_SUCH_DATABASE "3D000"

void growth_note_failure(struct shard *shard, uint32_t generation, usec_t started, const char *sqlstate,
                         const char *message)
{
	struct pool *pool = shard->pool;
	struct login_failure failure = {
		.at = worker_now(),
		.retry_at = worker_now() + worker_settings()->server_login_retry,
		.generation = generation,
		.config = shard->config,
		.from_server = sqlstate,
	};

	/* The database may be made at any moment, so each client that came after the attempt began gets a new one. */
	if (sqlstate && strcmp(sqlstate, SQLSTATE_NO_SUCH_DATABASE) == 0)
		failure.at = failure.retry_at = started;
	snprintf(failure.sqlstate, sizeof failure.sqlstate, "%s", sqlstate ? sqlstate : SQLSTATE_POOLER);
	snprintf(failure.message, sizeof failure.message, "%s", message);
	pthread_mutex_lock(&pool->lock);
	pool->failure = failure;
	pthread_mutex_unlock(&pool->lock);
	pool->failures++;
}

static bool failing(const struct shard *shard, struct login_failure *failure)
{
	struct pool *pool = shard->pool;

	if (!pool->failures)
		return false;
	pthread_mutex_lock(&pool->lock);
	*failure = pool->failure;
	pthread_mutex_unlock(&pool->lock);
	return failure->generation == pool->database->generation && failure->config >= shard->config;
}

/* With no server left that they could get, the server's own refusal goes to those who waited for it, and later clients
 * fail at once. A server that is only starting up is waited for. */
static void tell_waiters(struct shard *shard, const struct login_failure *failure)
{
	char text[sizeof failure->message + 80];

	if (strcmp(failure->sqlstate, SQLSTATE_CANNOT_CONNECT_NOW) == 0 || slots_any_reusable(shard->pool))
		return;
	if (failure->from_server)
		shard_refuse(shard, 0, failure->at, failure->sqlstate, failure->message);
	if (worker_now() >= failure->retry_at)
		return;
	snprintf(text, sizeof text, "server login has been failing, cached error: %s (server_login_retry)",
	         failure->message);
	shard_refuse(shard, failure->at + 1, INT64_MAX, SQLSTATE_POOLER, text);
}

/* Whether none of the pool's servers is logging in or closing. */
static bool is_settled(const struct shard *shard)
{
	return shard->pool->quota.used - shard->claim.granted == shard->pool->working + shard->pool->elsewhere;
}

/* How many logins may start: after a failure, one at a time and only when the pause is over. */
static int logins_allowed(struct shard *shard)
{
	struct login_failure failure;

	if (!failing(shard, &failure))
		return INT32_MAX;
	tell_waiters(shard, &failure);
	return worker_now() >= failure.retry_at && is_settled(shard);
}

/* How many servers the pool may have now, or 0 for any number. */
static int pool_limit(const struct shard *shard)
{
	const struct pool_settings *settings = &shard->settings;
	const struct waiter *first = shard_first_waiter(shard);
	usec_t patience = worker_settings()->reserve_pool_timeout;
	int limit = settings->pool_size;

	if (limit && settings->reserve_pool_size && patience && worker_now() - first->since >= patience)
		limit += settings->reserve_pool_size;
	if (!shard->shared || !first->ops->is_client || !list_empty(&shard->dedicated))
		return limit;

	/* With a server for every client, the one for this waiter is on another worker, and will come from there. */
	int useful = shard->pool->clients + shard->pool->set_aside;
	return limit && limit < useful ? limit : useful;
}

/* How many more servers the waiters need. */
static int shortfall(struct shard *shard)
{
	bool dedicated = !list_empty(&shard->dedicated);
	int needed = shard_servable(shard) + dedicated - shard->coming - shard->shown.arriving;

	if (needed > 0 && shard->shared)
		needed -= balance_ask(shard, needed);
	return needed > 0 ? needed : dedicated;
}

static void open_for_first(struct shard *shard)
{
	const struct pool *pool = shard->pool;
	struct list *link = list_pop(&shard->dedicated);
	struct waiter *dedicated = link ? container_of(link, struct waiter, link) : NULL;

	if (shard->settings.pool_size && pool->quota.used > shard->settings.pool_size)
		log_warning("%s/%s: taking connection from reserve_pool", pool->database->name, pool->user->name);
	if (dedicated && dedicated->ops->placed)
		dedicated->ops->placed(dedicated, shard);
	else
		pool_events->open(shard, dedicated);
	shard_schedule(shard);
}

/* The slot is reserved first, so that whoever counts both never finds too few. */
static void open_on_loan(struct shard *shard)
{
	struct pool *pool = shard->pool;
	int loans = pool->loans;

	if (loans <= 0 || !shortfall(shard) || !logins_allowed(shard) || !slots_try(shard, 0))
		return;
	if (atomic_compare_exchange_strong(&pool->loans, &loans, loans - 1))
		open_for_first(shard);
	else
		slots_give_back(shard);
}

void growth_note_full_host(struct shard *shard, struct host *host)
{
	if (shard->has_host_list && !shard->claim.quotas[QUOTA_HOST])
		slots_set_host(shard, host);
	else
		host_drop(host);
}

/* Where any host of a list will do, a shard that queues for one changes to another that has room first. */
static void look_at_other_hosts(struct shard *shard)
{
	const struct config_database *entry = config_find_database(shard->worker->config, shard->pool->database->name);

	if (entry->load_balance_hosts != LOAD_BALANCE_ROUND_ROBIN || entry->target_session_attrs != SESSION_ATTRS_ANY)
		return;
	for (size_t i = 0; i < entry->host_count; i++) {
		struct host *host = host_get(&entry->hosts[i]);

		if (host && !host->failing && slots_sooner_on(shard, host)) {
			slots_set_host(shard, host);
			return;
		}
		host_drop(host);
	}
}

static bool awaits_listed_host(const struct shard *shard)
{
	return shard->has_host_list && shard->claim.quotas[QUOTA_HOST];
}

/* False if the shard is left waiting for a slot. */
static bool open_for_waiters(struct shard *shard)
{
	int needed = shortfall(shard);

	for (int allowed = logins_allowed(shard); needed && allowed && shard_first_waiter(shard); needed--) {
		if (awaits_listed_host(shard) && worker_now() >= shard->next_request)
			look_at_other_hosts(shard);
		if (!slots_reserve(shard, needed < allowed ? needed : allowed, pool_limit(shard)))
			return false;
		open_for_first(shard);
		allowed = logins_allowed(shard);
	}
	return true;
}

void grow_for_waiters(struct shard *shard)
{
	if (shard_first_waiter(shard) && !shard_paused(shard)) {
		if (proxy_state.handover)
			open_on_loan(shard);
		else if (!open_for_waiters(shard))
			return;
	}
	slots_stop_waiting(shard);
	if (awaits_listed_host(shard) && !shard_first_waiter(shard))
		slots_set_host(shard, NULL);
}

void grow_to_minimum(struct shard *shard)
{
	const struct pool_settings *settings = &shard->settings;
	struct pool *pool = shard->pool;
	struct login_failure failure;
	int minimum = settings->pool_size && settings->pool_size < settings->min_pool_size ? settings->pool_size
	                                                                                   : settings->min_pool_size;

	if (pool->quota.used >= minimum || (list_empty(&shard->clients) && !shard->kept_warm) ||
	    database_is_vacated(pool->database) || proxy_state.handover)
		return;
	/* No client waits for these, so they keep the pause even where the database is missing. */
	if (failing(shard, &failure) && worker_now() < failure.at + worker_settings()->server_login_retry)
		return;
	/* It never evicts, or two pools' minimums under one limit would chase each other. */
	for (int count = minimum - pool->quota.used; count > 0 && logins_allowed(shard) && slots_try(shard, minimum);
	     count--)
		pool_events->open(shard, NULL);
}

bool growth_exhausted(const struct shard *shard)
{
	return shard->lacking || shard->pool->failures ||
	       (shard->settings.pool_size && shard->pool->quota.used >= shard->settings.pool_size);
}

void growth_evict(struct shard *shard)
{
	if (shard->idle_count && !list_empty(&shard->dedicated) && growth_exhausted(shard) &&
	    shard->pool->quota.used == shard->pool->working + shard->pool->elsewhere)
		pool_events->close(container_of(shard->idle.prev, struct pooled, idle_node), "evicted");
	if (shard->idle_count && slots_waiting)
		slots_offer_idle(shard);
}
