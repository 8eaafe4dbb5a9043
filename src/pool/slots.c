#include "pool/slots.h"

#include "pool/host.h"
#include "pool/registry.h"
#include "pool/workers.h"

/* How often a busy shard may take the lock to make offers that were declined before. */
#define OFFER_INTERVAL USEC_PER_MSEC

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic int slots_waiting;

/* Takes the lock, and brings the shard's quotas up to date with its configuration. */
static void lock_with_limits(struct shard *shard)
{
	struct quota *const *quotas = shard->claim.quotas;

	pthread_mutex_lock(&lock);
	quotas[QUOTA_USER]->limit = shard->settings.max_user_connections;
	quotas[QUOTA_DATABASE]->limit = shard->settings.max_db_connections;
	if (quotas[QUOTA_HOST])
		quotas[QUOTA_HOST]->limit = worker_settings()->max_host_connections;
}

/* A shard that waits holds its pool, since any thread may wake it. */
static void set_lacking(struct shard *shard, int lacking)
{
	int change = (lacking > 0) - (shard->lacking > 0);

	shard->lacking = lacking;
	if (change) {
		slots_waiting += change;
		shard->pool->holds += change;
	}
}

bool slots_reserve(struct shard *shard, int wanted, int pool_limit)
{
	struct claim *claim = &shard->claim;
	int room = pool_limit - shard->pool->quota.used + claim->granted;

	/* A saturated pool comes here after every query, and must not take the lock. */
	if (pool_limit && room <= 0) {
		slots_stop_waiting(shard);
		return false;
	}
	if (pool_limit && wanted > room)
		wanted = room;
	atomic_store_explicit(&claim->since, shard_first_waiter(shard)->since, memory_order_relaxed);
	if (wanted == shard->lacking && worker_now() < shard->next_request)
		return false;

	set_lacking(shard, wanted);
	lock_with_limits(shard);
	enum claim_result result = claim_request(claim, wanted, pool_limit, worker_now());
	pthread_mutex_unlock(&lock);
	shard->next_request = result == CLAIM_QUEUED ? worker_now() + WORKER_TICK / 2 : 0;
	if (result == CLAIM_ASKED)
		loop_defer_later(this_loop, &shard->reminder);
	return result == CLAIM_GRANTED;
}

bool slots_try(struct shard *shard, int pool_limit)
{
	lock_with_limits(shard);
	bool taken = claim_try(&shard->claim, pool_limit, worker_now());
	pthread_mutex_unlock(&lock);
	return taken;
}

void slots_give_back(struct shard *shard)
{
	pthread_mutex_lock(&lock);
	claim_give_back(&shard->claim, worker_now());
	pthread_mutex_unlock(&lock);
}

void slots_stop_waiting(struct shard *shard)
{
	if (!shard->lacking)
		return;
	pthread_mutex_lock(&lock);
	claim_stop(&shard->claim, worker_now());
	pthread_mutex_unlock(&lock);
	set_lacking(shard, 0);
}

static void withdraw_to(struct shard *shard, struct host *host)
{
	struct host *old = host_of(shard->claim.quotas[QUOTA_HOST]);

	pthread_mutex_lock(&lock);
	claim_withdraw(&shard->claim, worker_now());
	shard->claim.quotas[QUOTA_HOST] = host ? &host->quota : NULL;
	pthread_mutex_unlock(&lock);
	set_lacking(shard, 0);
	host_drop(old);
}

void slots_set_host(struct shard *shard, struct host *host)
{
	if (host == host_of(shard->claim.quotas[QUOTA_HOST]))
		host_drop(host);
	else
		withdraw_to(shard, host);
}

void slots_forget(struct shard *shard)
{
	withdraw_to(shard, NULL);
}

bool slots_sooner_on(struct shard *shard, struct host *host)
{
	const struct claim *claim = &shard->claim;

	pthread_mutex_lock(&lock);
	bool sooner = !claim->promised[QUOTA_HOST] && !claim->granted &&
	              !quota_can_yield(claim->quotas[QUOTA_HOST], QUOTA_HOST) &&
	              quota_can_yield(&host->quota, QUOTA_HOST);
	pthread_mutex_unlock(&lock);
	return sooner;
}

void slots_open(struct shard *shard, struct pooled *pooled)
{
	pthread_mutex_lock(&lock);
	slot_open(&pooled->slot, &shard->claim);
	pthread_mutex_unlock(&lock);
	host_hold(slots_host(pooled));
	proxy_state.servers++;
}

void slots_close(struct shard *shard, struct pooled *pooled)
{
	struct pool *pool = shard->pool;

	pthread_mutex_lock(&lock);
	slot_close(&pooled->slot, worker_now());
	pthread_mutex_unlock(&lock);
	host_drop(slots_host(pooled));
	proxy_state.servers--;
	for (uint64_t wanting = pool->wanting; wanting; wanting &= wanting - 1)
		shard_wake(&pool->shards[__builtin_ctzll(wanting)]);
	shard_schedule(shard);
}

struct host *slots_host(const struct pooled *pooled)
{
	return host_of(pooled->slot.quotas[QUOTA_HOST]);
}

bool slots_move(struct pooled *pooled, struct host *host)
{
	struct host *old = slots_host(pooled);

	if (host == old)
		return true;
	pthread_mutex_lock(&lock);
	host->quota.limit = worker_settings()->max_host_connections;
	bool moved = slot_move(&pooled->slot, &host->quota, worker_now());
	pthread_mutex_unlock(&lock);
	if (moved) {
		host_hold(host);
		host_drop(old);
	}
	return moved;
}

bool slots_refused(struct pooled *pooled, enum quota_kind kind)
{
	pthread_mutex_lock(&lock);
	bool ours = slot_refused(&pooled->slot, kind, worker_now());
	pthread_mutex_unlock(&lock);
	return ours;
}

/* When the first waiter on any worker came, or 0. */
static usec_t oldest_waiter(const struct shard *shard)
{
	const struct waiter *first = shard_first_waiter(shard);
	usec_t oldest = first ? first->since : 0;

	for (uint64_t wanting = shard->pool->wanting; wanting; wanting &= wanting - 1) {
		const struct shard *other = &shard->pool->shards[__builtin_ctzll(wanting)];
		usec_t since = other == shard ? 0 : other->shown.oldest;

		if (since && (!oldest || since < oldest))
			oldest = since;
	}
	return oldest;
}

static enum offer_result offer(struct shard *shard, struct pooled *pooled)
{
	struct offer offer = {worker_now(), pooled->ready_at, oldest_waiter(shard)};

	pthread_mutex_lock(&lock);
	enum offer_result result = slot_offer(&pooled->slot, &offer);
	pthread_mutex_unlock(&lock);
	if (result != OFFER_TAKEN)
		shard->next_offer = offer.now + OFFER_INTERVAL;
	return result;
}

void slots_offer_idle(struct shard *shard)
{
	bool too_soon = worker_now() < shard->next_offer, again = false;

	for (struct list *node = shard->idle.prev; node != &shard->idle;) {
		struct pooled *pooled = container_of(node, struct pooled, idle_node);

		node = node->prev;
		if (!slots_claimed(pooled))
			continue;

		enum offer_result result = too_soon ? OFFER_NOT_YET : offer(shard, pooled);
		if (result == OFFER_TAKEN)
			pool_events->close(pooled, "evicted");
		again |= result == OFFER_NOT_YET;
	}
	if (again && shard->idle_count > shard->waiter_count)
		loop_defer_later(this_loop, &shard->reminder);
}

static bool is_full(const struct quota *quota, int limit)
{
	return quota && (quota->claim_count || (limit && quota->used >= limit));
}

bool slots_are_short(const struct shard *shard)
{
	struct quota *const *quotas = shard->claim.quotas;

	return is_full(quotas[QUOTA_USER], shard->settings.max_user_connections) ||
	       is_full(quotas[QUOTA_DATABASE], shard->settings.max_db_connections) ||
	       is_full(quotas[QUOTA_HOST], worker_settings()->max_host_connections);
}

static bool is_reusable(const struct slot *slot)
{
	return slot->owner && pool_events->is_reusable(container_of(slot, const struct pooled, slot));
}

bool slots_any_reusable(struct pool *pool)
{
	pthread_mutex_lock(&lock);
	bool any = quota_any_slot(&pool->quota, QUOTA_POOL, is_reusable);
	pthread_mutex_unlock(&lock);
	return any;
}

static void force(struct slot *slot, struct claim *owner, struct pool *pool, struct host *host)
{
	struct quota *quotas[] = {&pool->quota, &pool->user->quota, &pool->database->quota, host ? &host->quota : NULL};

	host_hold(host);
	pthread_mutex_lock(&lock);
	slot_force(slot, owner, quotas);
	pthread_mutex_unlock(&lock);
	proxy_state.servers++;
}

void slots_adopt(struct shard *shard, struct pooled *pooled, struct host *host)
{
	force(&pooled->slot, &shard->claim, shard->pool, host);
}

struct placeholder *placeholder_new(struct pool *pool, struct host *host)
{
	struct placeholder *placeholder = malloc(sizeof *placeholder);

	if (!placeholder)
		return NULL;
	placeholder->pool = pool_hold(pool);
	list_init(&placeholder->link);
	pool->elsewhere++;
	pool->set_aside++;
	force(&placeholder->slot, NULL, pool, host);
	return placeholder;
}

void placeholder_free(struct placeholder *placeholder)
{
	struct pool *pool = placeholder->pool;

	pthread_mutex_lock(&lock);
	slot_close(&placeholder->slot, clock_now());
	pthread_mutex_unlock(&lock);
	host_drop(host_of(placeholder->slot.quotas[QUOTA_HOST]));
	proxy_state.servers--;
	pool->elsewhere--;
	pool->set_aside--;
	for (unsigned i = 0; i < proxy_worker_count(); i++)
		shard_wake(&pool->shards[i]);
	pool_drop(pool);
	free(placeholder);
}

void slots_each_host(struct pool *pool, void (*visit)(const struct host *host, void *arg), void *arg)
{
	pthread_mutex_lock(&lock);
	list_each(link, &pool->quota.slots)
		visit(host_of(container_of(link, struct slot, links[QUOTA_POOL])->quotas[QUOTA_HOST]), arg);
	pthread_mutex_unlock(&lock);
}
