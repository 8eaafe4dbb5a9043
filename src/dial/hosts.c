#include "dial/hosts.h"

#include "pool/registry.h"

struct host_memory {
	uint32_t generation;
	size_t count;
	size_t next;    /* whose turn it is under round-robin */
	size_t current; /* the one that last worked */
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

static void order_locked(struct host_memory *memory, enum load_balance balance, struct host_order *order)
{
	size_t first = balance == LOAD_BALANCE_ROUND_ROBIN ? memory->next : memory->current;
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

void hosts_order(struct pool *pool, uint32_t generation, const struct config_database *entry, struct host_order *order)
{
	order->only_3_0 = 0;
	for (size_t i = 0; i < entry->host_count; i++)
		order->hosts[i] = (uint8_t)i;
	pthread_mutex_lock(&pool->lock);
	struct host_memory *memory = memory_locked(pool, generation, entry->host_count);
	if (memory)
		order_locked(memory, entry->load_balance_hosts, order);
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

void hosts_worked(struct pool *pool, uint32_t generation, size_t host, bool only_3_0)
{
	pthread_mutex_lock(&pool->lock);
	struct host_state *state = state_locked(pool, generation, host);
	if (state) {
		state->avoid_until = 0;
		state->only_3_0 = only_3_0;
		pool->dial->current = host;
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
