#include "pool/queue.h"

#include "base/hot.h"
#include "pool/registry.h"
#include "pool/workers.h"

/* A statement that usually takes longer is slow. */
#define QUICK_MAX (20 * USEC_PER_MSEC)
/* One of so many servers, and at least one, is kept for quick statements. */
enum { SERVERS_PER_KEPT = 8 };

static struct waiter *first_in(const struct list *queue)
{
	return list_empty(queue) ? NULL : container_of(queue->next, struct waiter, link);
}

struct waiter *shard_first_waiter(const struct shard *shard)
{
	return first_in(shard->waiter_count ? &shard->waiters : &shard->dedicated);
}

static bool is_slow(const struct shard *shard, const struct waiter *waiter)
{
	const struct pool_settings *settings = &shard->settings;

	return settings->queue_policy == QUEUE_FAIR && settings->pool_size && settings->pool_mode != POOL_SESSION &&
	       waiter->ops->cost && waiter->ops->cost(waiter) > QUICK_MAX;
}

static bool has_room_for_slow(const struct shard *shard)
{
	int size = shard->settings.pool_size, kept = size < SERVERS_PER_KEPT ? size > 1 : size / SERVERS_PER_KEPT;

	return shard->settings.queue_policy != QUEUE_FAIR || !size || shard->pool->running_slow < size - kept;
}

bool shard_classify(const struct shard *shard, struct waiter *waiter)
{
	waiter->slow = is_slow(shard, waiter);
	return !waiter->slow || has_room_for_slow(shard);
}

int shard_servable(const struct shard *shard)
{
	return shard->waiter_count - (shard->slow_count && !has_room_for_slow(shard) ? shard->slow_count : 0);
}

void shard_begin_slow(struct shard *shard, struct pooled *pooled)
{
	pooled->runs_slow = true;
	shard->pool->running_slow++;
}

/* Another worker may have an idle server that only this limit kept from its waiters. */
void shard_end_slow(struct shard *shard, struct pooled *pooled)
{
	struct pool *pool = shard->pool;

	pooled->runs_slow = false;
	pool->running_slow--;
	shard->slow_ended = worker_now();
	for (uint64_t wanting = pool->wanting; wanting; wanting &= wanting - 1) {
		struct shard *other = &pool->shards[__builtin_ctzll(wanting)];

		if (other != shard && other->shown.idle)
			shard_wake(other);
	}
}

static struct waiter *first_in_lane(const struct shard *shard, bool slow)
{
	const struct list *lane = &shard->lanes[slow];

	return list_empty(lane) ? NULL : container_of(lane->next, struct waiter, in_lane);
}

/* A statement may have been found slow while it waited. */
static struct waiter *first_quick(struct shard *shard)
{
	struct waiter *waiter;

	while ((waiter = first_in_lane(shard, false)) && is_slow(shard, waiter)) {
		struct list *next = &shard->lanes[true];

		while (next->prev != &shard->lanes[true] &&
		       container_of(next->prev, struct waiter, in_lane)->since > waiter->since)
			next = next->prev;
		list_remove(&waiter->in_lane);
		list_append(next, &waiter->in_lane);
		waiter->slow = true;
		shard->slow_count++;
	}
	return waiter;
}

struct waiter *shard_next_waiter(struct shard *shard)
{
	if (shard->settings.queue_policy != QUEUE_FAIR)
		return first_in(&shard->waiters);

	struct waiter *quick = first_quick(shard), *slow = first_in_lane(shard, true);
	if (!slow || !has_room_for_slow(shard))
		return quick;
	if (!quick)
		return slow;
	/* A single server cannot be halved, so there the lanes take turns of about equal time. */
	if (shard->settings.pool_size == 1)
		return worker_now() - shard->slow_ended > slow->ops->cost(slow) ? slow : quick;
	return shard->pool->running_slow < shard->settings.pool_size / 2 ? slow : quick;
}

HOT void shard_enqueue(struct shard *shard, struct waiter *waiter)
{
	waiter->since = worker_now();
	list_append(waiter->dedicated ? &shard->dedicated : &shard->waiters, &waiter->link);
	if (!waiter->dedicated) {
		waiter->slow = is_slow(shard, waiter);
		list_append(&shard->lanes[waiter->slow], &waiter->in_lane);
		shard->slow_count += waiter->slow;
		shard->waiter_count++;
	}
	shard_schedule(shard);
}

HOT void shard_leave(struct shard *shard, struct waiter *waiter)
{
	if (list_empty(&waiter->link))
		return;
	list_remove(&waiter->link);
	if (!waiter->dedicated) {
		list_remove(&waiter->in_lane);
		shard->slow_count -= waiter->slow;
		shard->waiter_count--;
	}
	if (!shard->dispatching)
		shard_schedule(shard);
}

static void refuse_in(struct shard *shard, struct list *queue, usec_t from, usec_t until, const char *sqlstate,
                      const char *message)
{
	/* A callback may add and remove waiters, so those to be refused are first moved aside. They stay counted until
	 * they leave. */
	struct list refused;

	list_init(&refused);
	list_each_safe(link, queue) {
		usec_t since = container_of(link, struct waiter, link)->since;

		if (since >= from && since <= until) {
			list_remove(link);
			list_append(&refused, link);
		}
	}
	for (struct waiter *waiter; (waiter = first_in(&refused));) {
		shard_leave(shard, waiter);
		waiter->ops->refused(waiter, sqlstate, message);
	}
}

void shard_refuse(struct shard *shard, usec_t from, usec_t until, const char *sqlstate, const char *message)
{
	refuse_in(shard, &shard->waiters, from, until, sqlstate, message);
	refuse_in(shard, &shard->dedicated, from, until, sqlstate, message);
}
