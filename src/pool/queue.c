#include "pool/queue.h"

#include "pool/shard.h"
#include "pool/worker.h"

static struct waiter *first_in(const struct list *queue)
{
	return list_empty(queue) ? NULL : container_of(queue->next, struct waiter, link);
}

struct waiter *shard_first_waiter(const struct shard *shard)
{
	return first_in(shard->waiter_count ? &shard->waiters : &shard->dedicated);
}

struct waiter *shard_next_waiter(struct shard *shard)
{
	return first_in(&shard->waiters);
}

void shard_enqueue(struct shard *shard, struct waiter *waiter)
{
	waiter->since = worker_now();
	list_append(waiter->dedicated ? &shard->dedicated : &shard->waiters, &waiter->link);
	shard->waiter_count += !waiter->dedicated;
	shard_schedule(shard);
}

void shard_leave(struct shard *shard, struct waiter *waiter)
{
	if (list_empty(&waiter->link))
		return;
	list_remove(&waiter->link);
	if (!waiter->dedicated)
		shard->waiter_count--;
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
