#include "pool/shard.h"

#include "base/hot.h"
#include "pool/balance.h"
#include "pool/growth.h"
#include "pool/host.h"
#include "pool/registry.h"
#include "pool/slots.h"
#include "pool/workers.h"
#include "query/shape.h"

/* How far down the idle stack a server with the right settings is looked for. */
enum { MATCH_DEPTH = 8 };
/* How long a check counts for, where server_check_delay is shorter. */
#define CHECK_VALID USEC_PER_SEC

HOT bool shard_paused(const struct shard *shard)
{
	return proxy_state.paused || shard->pool->database->paused || shard->removed || shard->worker->closing;
}

HOT struct shape *shard_shapes(struct shard *shard)
{
	if (!shard->shapes)
		shard->shapes = shape_new_root(shard->pool->database->name, shard->pool->user->name);
	return shard->shapes;
}

static void take_in(struct shard *shard, struct pooled *pooled)
{
	list_init(&pooled->idle_node);
	list_append(&shard->servers, &pooled->node);
	shard->shown.servers = ++shard->server_count;
}

void shard_add(struct shard *shard, struct pooled *pooled)
{
	slots_open(shard, pooled);
	take_in(shard, pooled);
}

void shard_adopt(struct shard *shard, struct pooled *pooled, struct host *host)
{
	slots_adopt(shard, pooled, host);
	take_in(shard, pooled);
}

void shard_receive(struct shard *shard, struct pooled *pooled)
{
	shard->shown.arriving--;
	pooled->slot.owner = &shard->claim;
	take_in(shard, pooled);
	shard_schedule(shard);
}

void shard_remove(struct shard *shard, struct pooled *pooled)
{
	list_remove(&pooled->node);
	shard->shown.servers = --shard->server_count;
}

void pooled_set_aside(struct shard *shard, struct pooled *pooled)
{
	if (!pooled->set_aside)
		shard->pool->set_aside++;
	pooled->set_aside = true;
}

static void end_set_aside(struct shard *shard, struct pooled *pooled)
{
	if (pooled->set_aside)
		shard->pool->set_aside--;
	pooled->set_aside = false;
}

void shard_close(struct shard *shard, struct pooled *pooled)
{
	if (pooled->runs_slow)
		shard_end_slow(shard, pooled);
	shard_remove(shard, pooled);
	end_set_aside(shard, pooled);
	slots_close(shard, pooled);
}

HOT bool pooled_needs_check(const struct pooled *pooled)
{
	const struct settings *settings = worker_settings();
	usec_t idle = worker_now() - pooled->last_used;

	return idle >= settings->server_check_delay && *settings->server_check_query &&
	       !(pooled->checked && idle < CHECK_VALID) && (pooled->used || settings->server_check_delay > 0);
}

void shard_take_idle(struct shard *shard, struct pooled *pooled)
{
	list_remove(&pooled->idle_node);
	atomic_store_explicit(&pooled->slot.idle_since, 0, memory_order_relaxed);
	atomic_store_explicit(&shard->shown.idle, --shard->idle_count, memory_order_relaxed);
}

void shard_put_idle(struct shard *shard, struct pooled *pooled)
{
	if (worker_settings()->server_round_robin)
		list_append(&shard->idle, &pooled->idle_node);
	else
		list_prepend(&shard->idle, &pooled->idle_node);
	shard->idle_count++;
	atomic_store_explicit(&pooled->slot.idle_since, worker_now(), memory_order_relaxed);
	end_set_aside(shard, pooled);
	if (pooled->runs_slow)
		shard_end_slow(shard, pooled);
	/* With waiters here, the server is about to be used, and other workers need not learn of it. */
	if (shard_first_waiter(shard)) {
		shard_schedule(shard);
		return;
	}
	if (shard->shared)
		atomic_store(&shard->shown.idle, shard->idle_count);
	else
		atomic_store_explicit(&shard->shown.idle, shard->idle_count, memory_order_relaxed);
	if ((shard->shared && balance_wanted(shard)) || slots_claimed(pooled))
		shard_schedule(shard);
}

static struct pooled *next_idle(const struct shard *shard)
{
	return container_of(shard->idle.next, struct pooled, idle_node);
}

/* NULL if the next idle connection must be checked first. */
static HOT struct pooled *choose_idle(const struct shard *shard, const struct waiter *waiter)
{
	struct pooled *next = next_idle(shard);
	int depth = 0;

	if (pooled_needs_check(next))
		return NULL;
	if (shard->idle_count == 1 || !waiter->ops->suits || worker_settings()->server_round_robin)
		return next;
	list_each(node, &shard->idle) {
		struct pooled *pooled = container_of(node, struct pooled, idle_node);

		if (waiter->ops->suits(waiter, pooled) && (pooled == next || !pooled_needs_check(pooled)))
			return pooled;
		if (++depth == MATCH_DEPTH)
			break;
	}
	return next;
}

static void check_out(struct shard *shard, struct pooled *pooled, const struct waiter *waiter)
{
	shard_take_idle(shard, pooled);
	if (!waiter->ops->is_client)
		pooled_set_aside(shard, pooled);
	if (waiter->slow)
		shard_begin_slow(shard, pooled);
	pooled->checked = false;
	pooled->used = true;
}

HOT struct pooled *shard_acquire(struct shard *shard, struct waiter *waiter)
{
	/* A dispatch that is due may owe the idle connections to someone who came earlier. */
	if (shard->idle_count && !shard->waiter_count && !waiter->dedicated && list_empty(&shard->dispatch.link) &&
	    !shard_paused(shard) && shard->generation == shard->pool->database->generation &&
	    shard_classify(shard, waiter)) {
		struct pooled *pooled = choose_idle(shard, waiter);

		if (pooled) {
			check_out(shard, pooled, waiter);
			return pooled;
		}
	}
	shard_enqueue(shard, waiter);
	return NULL;
}

static void serve_waiters(struct shard *shard)
{
	for (int checks = 0; shard->idle_count && shard_servable(shard) > checks;) {
		struct waiter *waiter = shard_next_waiter(shard);

		if (!waiter)
			return;

		struct pooled *pooled = choose_idle(shard, waiter);
		if (!pooled) {
			next_idle(shard)->checked = true;
			pool_events->check(next_idle(shard));
			checks++;
			continue;
		}
		check_out(shard, pooled, waiter);
		atomic_store_explicit(&shard->claim.served_at, worker_now(), memory_order_relaxed);
		if (shard->settings.pipeline_depth > 1 && pool_events->share(pooled))
			continue;
		shard_leave(shard, waiter);
		waiter->ops->granted(waiter, pooled);
	}
}

/* Any thread may retire a database's servers, and none of them may be handed out afterwards. */
static void close_retired(struct shard *shard)
{
	const struct database *database = shard->pool->database;
	uint32_t generation = database->generation;

	if (shard->generation == generation && !database->vacancies)
		return;
	shard->generation = generation;
	list_each_safe(node, &shard->idle)
		pool_events->review(container_of(node, struct pooled, idle_node));
}

static void dispatch(struct task *task)
{
	struct shard *shard = container_of(task, struct shard, dispatch);

	shard->dispatching = true;
	close_retired(shard);
	growth_evict(shard);
	if (!shard_paused(shard)) {
		if (shard->shared && shard->idle_count && shard->waiter_count)
			balance_with_older(shard);
		serve_waiters(shard);
	}
	shard->dispatching = false;
	if (atomic_load_explicit(&shard->shown.idle, memory_order_relaxed) != shard->idle_count)
		atomic_store(&shard->shown.idle, shard->idle_count);
	if (shard->shared) {
		balance_surplus(shard);
		balance_publish(shard);
	}
	grow_for_waiters(shard);
}

static void remind(struct task *task)
{
	shard_schedule(container_of(task, struct shard, reminder));
}

static void on_wake(struct mail *mail)
{
	struct shard *shard = container_of(mail, struct shard, wake);
	struct pool *pool = shard->pool;

	shard->shown.woken = false;
	shard->next_request = shard->next_offer = 0;
	shard_get(pool);
	list_remove(&shard->dispatch.link);
	dispatch(&shard->dispatch);
	pool_drop(pool);
}

void shard_wake(struct shard *shard)
{
	if (atomic_exchange(&shard->shown.woken, true))
		return;
	pool_hold(shard->pool);
	loop_post(&shard->worker->loop, &shard->wake);
}

static void wake_claimant(struct claim *claim)
{
	shard_wake(container_of(claim, struct shard, claim));
}

void shard_init(struct shard *shard, struct pool *pool, struct worker *worker)
{
	struct list *lists[] = {&shard->link,     &shard->clients,   &shard->servers,       &shard->idle,
	                        &shard->waiters,  &shard->dedicated, &shard->dispatch.link, &shard->reminder.link,
	                        &shard->lanes[0], &shard->lanes[1]};

	for (size_t i = 0; i < lengthof(lists); i++)
		list_init(lists[i]);
	shard->pool = pool;
	shard->worker = worker;
	shard->shared = proxy_worker_count() > 1;
	shard->dispatch.run = dispatch;
	shard->reminder.run = remind;
	shard->wake.run = on_wake;
	claim_init(&shard->claim, wake_claimant);
	shard->claim.quotas[QUOTA_POOL] = &pool->quota;
	shard->claim.quotas[QUOTA_USER] = &pool->user->quota;
	shard->claim.quotas[QUOTA_DATABASE] = &pool->database->quota;
}

void shard_configure(struct shard *shard)
{
	const struct config *config = shard->worker->config;
	const struct pool *pool = shard->pool;

	if (shard->config == config->generation + 1)
		return;
	shard->config = config->generation + 1;

	const struct config_database *entry = config_find_database(config, pool->database->name);
	config_resolve(config, pool->database->name, pool->user->name, &shard->settings);
	if (pool->database->is_console) {
		shard->settings.pool_mode = POOL_STATEMENT;
		shard->settings.min_pool_size = 0;
	}
	shard->removed = !entry && !pool->database->is_console;
	shard->kept_warm = shard->worker->index == 0 && entry && !config_database_is_fallback(entry) && entry->user &&
	                   strcmp(entry->user, pool->user->name) == 0;
	shard->has_host_list = entry && entry->host_count > 1;
	shard->next_request = 0;
	slots_set_host(shard, entry && entry->host_count == 1 ? host_get(entry->hosts) : NULL);
}

struct shard *shard_get(struct pool *pool)
{
	struct shard *shard = &pool->shards[this_worker->index];

	if (list_empty(&shard->link)) {
		list_append(&this_worker->shards, &shard->link);
		shard_configure(shard);
	}
	return shard;
}

void shard_retire(struct shard *shard)
{
	slots_forget(shard);
	list_remove(&shard->dispatch.link);
	list_remove(&shard->reminder.link);
	list_remove(&shard->link);
	shape_assign(&shard->shapes, NULL);
}
