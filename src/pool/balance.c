#include "pool/balance.h"

#include "pool/growth.h"
#include "pool/registry.h"
#include "pool/workers.h"

/* A waiter elsewhere is clearly older if it has waited this much longer, and a quarter longer. */
#define OLDER_BY (2 * USEC_PER_MSEC)
/* So it is whatever the queues' lengths, if it has waited this much longer. Less may be a worker that lost its core. */
#define MUCH_OLDER_BY (25 * USEC_PER_MSEC)
/* See keep_idle. The second applies where the other worker has as many servers already. */
#define KEEP_IDLE (2 * USEC_PER_MSEC)
#define KEEP_IDLE_SHARE (8 * USEC_PER_MSEC)
/* A busy shard reads the others' cache lines no more often than this. */
#define LOOK_INTERVAL (250)

static uint64_t bit_of(const struct shard *shard)
{
	return UINT64_C(1) << shard->worker->index;
}

/* The order of these stores and of the loads in balance_wanted and balance_ask matters: of a shard that gets a waiter
 * and one that gets an idle server at the same moment, at least one sees the other. */
void balance_publish(struct shard *shard)
{
	struct waiter *first = shard_first_waiter(shard);
	bool wanting = first && !shard_paused(shard);

	atomic_store_explicit(&shard->shown.oldest, first ? first->since : 0, memory_order_relaxed);
	atomic_store_explicit(&shard->shown.waiters, shard->waiter_count + !list_empty(&shard->dedicated),
	                      memory_order_relaxed);
	atomic_store_explicit(&shard->shown.quick_waiters, shard->waiter_count - shard->slow_count,
	                      memory_order_relaxed);
	if (wanting != shard->is_wanting) {
		shard->is_wanting = wanting;
		atomic_fetch_xor(&shard->pool->wanting, bit_of(shard));
	}
}

bool balance_wanted(const struct shard *shard)
{
	return atomic_load(&shard->pool->wanting) & ~bit_of(shard);
}

static void give(struct shard *shard, struct pooled *pooled, struct shard *to)
{
	shard_take_idle(shard, pooled);
	shard_remove(shard, pooled);
	counter_add(&shard->worker->moves, 1);
	to->shown.arriving++;
	pool_events->move(pooled, to);
}

/* The last to be used here goes first. */
static struct pooled *movable(const struct shard *shard)
{
	for (struct list *node = shard->idle.prev; node != &shard->idle; node = node->prev) {
		struct pooled *pooled = container_of(node, struct pooled, idle_node);

		if (pool_events->can_move(pooled))
			return pooled;
	}
	return NULL;
}

/* The shard with the oldest waiter that came before `before` and has no server on its way to it. */
static struct shard *neediest(const struct shard *shard, usec_t before, bool one_at_a_time)
{
	struct shard *found = NULL;

	for (uint64_t others = shard->pool->wanting & ~bit_of(shard); others; others &= others - 1) {
		struct shard *other = &shard->pool->shards[__builtin_ctzll(others)];
		usec_t oldest = other->shown.oldest;

		if (oldest && oldest < before && other->shown.arriving < (one_at_a_time ? 1 : other->shown.waiters)) {
			before = oldest;
			found = other;
		}
	}
	return found;
}

/* Whether each of the other's servers would still have as many clients as each of this shard's, after a move. */
static bool evens_out(const struct shard *shard, const struct shard *other)
{
	int64_t servers = other->shown.servers, clients = other->shown.waiters + servers;
	int64_t own_clients = shard->waiter_count + shard->server_count - shard->idle_count;

	return !servers || clients * (shard->server_count - 1) >= own_clients * (servers + 1);
}

void balance_with_older(struct shard *shard)
{
	usec_t now = worker_now();

	if (now < shard->next_look || !balance_wanted(shard))
		return;
	shard->next_look = now + LOOK_INTERVAL;

	usec_t since = shard_first_waiter(shard)->since;
	usec_t margin = (now - since) / 4 > OLDER_BY ? (now - since) / 4 : OLDER_BY;
	struct shard *to = neediest(shard, since - margin, true);
	bool due = to && (evens_out(shard, to) || to->shown.oldest < since - margin - MUCH_OLDER_BY);
	struct pooled *pooled = due ? movable(shard) : NULL;
	if (pooled)
		give(shard, pooled, to);
}

/* In a full pool, a server that has been idle for less is about to be needed where it is. */
static usec_t keep_idle(const struct shard *shard, const struct shard *other)
{
	int servers = other->shown.servers + other->shown.arriving;

	if (!servers)
		return 0;
	return servers < shard->server_count ? KEEP_IDLE : KEEP_IDLE_SHARE;
}

/* The servers that a shard's slow waiters may not have are for the quick ones of any shard. */
static void give_to_quick(struct shard *shard)
{
	for (uint64_t others = shard->pool->wanting & ~bit_of(shard); others; others &= others - 1) {
		struct shard *other = &shard->pool->shards[__builtin_ctzll(others)];
		struct pooled *pooled;

		while (other->shown.arriving < other->shown.quick_waiters && (pooled = movable(shard)))
			give(shard, pooled, other);
	}
}

void balance_surplus(struct shard *shard)
{
	uint64_t askers = shard->shown.askers ? atomic_exchange(&shard->shown.askers, 0) : 0;

	if (shard->idle_count && shard->slow_count && !shard_servable(shard))
		give_to_quick(shard);
	while (shard->idle_count && !shard->waiter_count) {
		struct shard *to = neediest(shard, INT64_MAX, false);
		struct pooled *pooled = to ? movable(shard) : NULL;

		if (!pooled)
			break;
		if (growth_exhausted(shard) && worker_now() - pooled->last_used < keep_idle(shard, to)) {
			loop_defer_later(this_loop, &shard->reminder);
			shard->shown.askers |= askers;
			return;
		}
		askers &= ~bit_of(to);
		give(shard, pooled, to);
	}
	/* Those that got nothing must look again. If servers are still idle here, they have enough on the way. */
	for (; askers && !shard->idle_count; askers &= askers - 1)
		shard_wake(&shard->pool->shards[__builtin_ctzll(askers)]);
}

int balance_ask(struct shard *shard, int needed)
{
	struct pool *pool = shard->pool;
	int offered = 0;

	for (unsigned i = 0; i < proxy_worker_count() && offered < needed; i++) {
		struct shard *other = &pool->shards[i];
		int idle = other == shard ? 0 : other->shown.idle;

		if (idle > 0 && !(atomic_fetch_or(&other->shown.askers, bit_of(shard)) & bit_of(shard)))
			shard_wake(other);
		offered += idle;
	}
	return offered;
}
