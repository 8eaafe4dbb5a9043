#include "dial/hosts.h"

#include "dial/dial.h"
#include "pool/registry.h"

struct host_memory {
	uint32_t generation;
	size_t count;
	size_t next;      /* whose turn it is under round-robin */
	size_t current;   /* the one that last worked */
	usec_t worked_at; /* of that login, as is `rank` */
	unsigned rank;
	bool probing;
	usec_t probed_at;
	struct host_state {
		usec_t avoid_until, promoted_at;
		bool only_3_0;
	} hosts[];
};

static struct host_state *state_locked(const struct pool *pool, uint32_t generation, size_t host)
{
	struct host_memory *memory = pool->dial;

	return memory && memory->generation == generation && host < memory->count ? &memory->hosts[host] : NULL;
}

/* NULL without memory: the hosts are then tried as written. */
static struct host_memory *memory_locked(struct pool *pool, uint32_t generation, size_t count)
{
	struct host_memory *memory = pool->dial;

	if (memory && memory->generation == generation && memory->count == count)
		return memory;
	free(memory);
	memory = pool->dial = calloc(1, sizeof *memory + count * sizeof *memory->hosts);
	if (memory) {
		memory->generation = generation;
		memory->count = count;
	}
	return memory;
}

static void order_locked(struct host_memory *memory, enum first_host start, struct host_order *order)
{
	size_t first = start == FIRST_IN_TURN ? memory->next : start == FIRST_LAST_USED ? memory->current : 0;
	size_t placed = 0;
	usec_t now = clock_now();

	for (int avoided = 0; avoided < 2; avoided++) {
		for (size_t i = 0; i < memory->count; i++) {
			size_t host = (first + i) % memory->count;

			if ((memory->hosts[host].avoid_until > now) == avoided)
				order->hosts[placed++] = (uint8_t)host;
			order->only_3_0 |= (uint64_t)memory->hosts[host].only_3_0 << host;
		}
	}
	memory->next = order->hosts[0] + 1U;
}

void hosts_order(struct pool *pool, uint32_t generation, size_t count, enum first_host first, struct host_order *order)
{
	order->only_3_0 = 0;
	for (size_t i = 0; i < count; i++)
		order->hosts[i] = (uint8_t)i;
	pthread_mutex_lock(&pool->lock);
	struct host_memory *memory = memory_locked(pool, generation, count);
	if (memory)
		order_locked(memory, first, order);
	pthread_mutex_unlock(&pool->lock);
}

void hosts_failed(struct pool *pool, uint32_t generation, size_t host, usec_t avoid_until)
{
	pthread_mutex_lock(&pool->lock);
	struct host_state *state = state_locked(pool, generation, host);
	if (state) {
		state->avoid_until = avoid_until;
		state->only_3_0 = false; /* it may come back as another program */
	}
	pthread_mutex_unlock(&pool->lock);
}

void hosts_worked(struct pool *pool, uint32_t generation, size_t host, bool only_3_0, unsigned rank)
{
	pthread_mutex_lock(&pool->lock);
	struct host_state *state = state_locked(pool, generation, host);
	if (state) {
		state->avoid_until = 0;
		state->only_3_0 = only_3_0;
		pool->dial->current = host;
		pool->dial->worked_at = clock_now();
		pool->dial->rank = rank;
	}
	pthread_mutex_unlock(&pool->lock);
}

usec_t hosts_outranked_at(struct pool *pool, uint32_t generation, unsigned rank)
{
	pthread_mutex_lock(&pool->lock);
	usec_t when = state_locked(pool, generation, 0) && pool->dial->rank < rank ? pool->dial->worked_at : 0;
	pthread_mutex_unlock(&pool->lock);
	return when;
}

bool hosts_begin_probe(struct pool *pool, uint32_t generation, usec_t interval)
{
	pthread_mutex_lock(&pool->lock);
	bool due = state_locked(pool, generation, 0) && !pool->dial->probing &&
	           clock_now() - pool->dial->probed_at >= interval;
	if (due)
		pool->dial->probing = true;
	pthread_mutex_unlock(&pool->lock);
	return due;
}

void hosts_end_probe(struct pool *pool, uint32_t generation)
{
	pthread_mutex_lock(&pool->lock);
	if (state_locked(pool, generation, 0)) {
		pool->dial->probing = false;
		pool->dial->probed_at = clock_now();
	}
	pthread_mutex_unlock(&pool->lock);
}

void hosts_promoted(struct pool *pool, uint32_t generation, size_t host)
{
	pthread_mutex_lock(&pool->lock);
	struct host_state *state = state_locked(pool, generation, host);
	if (state)
		state->promoted_at = clock_now();
	pthread_mutex_unlock(&pool->lock);
}

usec_t hosts_promoted_at(struct pool *pool, uint32_t generation, size_t host)
{
	pthread_mutex_lock(&pool->lock);
	const struct host_state *state = state_locked(pool, generation, host);
	usec_t when = state ? state->promoted_at : 0;
	pthread_mutex_unlock(&pool->lock);
	return when;
}

void dial_pool_free(struct pool *pool)
{
	free(pool->dial);
	pool->dial = NULL;
}
