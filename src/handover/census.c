#include "handover/census.h"

#include "handover/state.h"
#include "link/client.h"
#include "pool/host.h"
#include "pool/slots.h"
#include "pool/workers.h"
#include "rules/book.h"

/* A slot that has not been used by then goes back. */
#define LOAN_TIME (100 * USEC_PER_MSEC)

void holding_key_put(struct buf *out, struct holding_key key)
{
	const char *texts[] = {key.name, key.user ? key.user : "", key.host ? key.host : ""};
	size_t len = 1 + sizeof(uint16_t);

	for (size_t i = 0; i < lengthof(texts); i++)
		len += strlen(texts[i]) + 1;
	put_u32(out, (uint32_t)len);
	put_u8(out, (uint8_t)key.kind);
	for (size_t i = 0; i < lengthof(texts); i++)
		put_string(out, texts[i]);
	put_u16(out, (uint16_t)key.port);
}

struct holding_key holding_key_read(struct reader *in)
{
	struct holding_key key = {.kind = read_u8(in)};

	key.name = read_string(in);
	key.user = read_string(in);
	key.host = read_string(in);
	key.port = read_u16(in);
	return key;
}

static void put_entry(struct buf *out, struct holding_key key, int count, bool wanting)
{
	if (count <= 0 && !wanting)
		return;
	holding_key_put(out, key);
	put_u32(out, (uint32_t)(count > 0 ? count : 0));
	put_u8(out, wanting);
}

/* One that has yet to be greeted is counted when it arrives, as any login is. */
static void put_clients(struct buf *out, const struct shard *shard)
{
	struct holding_key key = {.kind = HOLDING_CLIENTS, .name = shard->pool->database->name};
	int count = 0;

	list_each(link, &shard->clients) {
		const struct client *client = container_of(link, struct client, node);

		if (client->user->name != key.user) {
			put_entry(out, key, count, false);
			key.user = client->user->name;
			count = 0;
		}
		count += client->state == CLIENT_READY;
	}
	put_entry(out, key, count, false);
}

/* A slot that is yet to be used counts against the entry's first host. */
static struct holding_key key_of_loans(const struct pool *pool, const struct config *config)
{
	const struct config_database *entry = config_find_database(config, pool->database->name);

	return (struct holding_key){HOLDING_SERVERS, pool->database->name, pool->user->name,
	                            entry ? entry->hosts->name : NULL, entry ? entry->hosts->port : 0};
}

/* A client in the queue is about to leave. A login that looks up a password is not. */
static bool needs_a_server(const struct shard *shard)
{
	const struct waiter *first = shard_first_waiter(shard);

	return first && !shard->coming && !shard_paused(shard) &&
	       (!first->ops->is_client || worker_now() - first->since > WORKER_TICK / 2);
}

static void count_on_worker(struct worker *worker, void *out)
{
	list_each(link, &worker->shards) {
		const struct shard *shard = container_of(link, struct shard, link);

		put_clients(out, shard);
		if (needs_a_server(shard) && shard->pool->loans <= 0)
			put_entry(out, key_of_loans(shard->pool, worker->config), 0, true);
	}
}

struct slot_count {
	struct buf *out;
	const struct pool *pool;
	int listed;
};

static void put_slot(const struct host *host, void *arg)
{
	struct slot_count *count = arg;
	const struct pool *pool = count->pool;

	put_entry(count->out,
	          (struct holding_key){HOLDING_SERVERS, pool->database->name, pool->user->name,
	                               host ? host->name : NULL, host ? host->port : 0},
	          1, false);
	count->listed++;
}

/* A loan is read before the slot that it may turn into. */
static void count_servers(struct database *database, void *out)
{
	list_each(node, &database->pools) {
		struct pool *pool = container_of(node, struct pool, in_database);
		struct slot_count count = {out, pool, 0};

		if (pool->loans && clock_now() - pool->lent_at > LOAN_TIME)
			pool->loans = 0;

		int loans = pool->loans;
		int used = pool->quota.used;
		if (used)
			slots_each_host(pool, put_slot, &count);
		if (loans || used > count.listed)
			put_entry(out, key_of_loans(pool, proxy_config()), loans + used - count.listed, false);
	}
}

void census_put(struct buf *out)
{
	struct rulebook *book = rulebook_get();

	workers_run(count_on_worker, out);
	registry_each_database(count_servers, out);
	for (size_t i = 0; book && i < book->count; i++) {
		struct rule_state *state = book->rules[i].state;
		bool wanting;
		int inside = gate_cede(&state->gates[GATE_RUNNING], &wanting);

		put_entry(out, (struct holding_key){.kind = HOLDING_RULE, .name = state->name}, inside, wanting);
	}
	rulebook_drop(book);
}

void census_take_grant(struct reader in)
{
	bool for_rule = read_u8(&in) == HOLDING_RULE;
	struct rule_state *state = for_rule ? rules_find(read_string(&in)) : NULL;
	struct pool *pool = for_rule ? NULL : state_read_pool_name(&in, proxy_config());

	if (state)
		gate_add_elsewhere(&state->gates[GATE_RUNNING], -1);
	if (!pool)
		return;
	pool->lent_at = clock_now();
	pool->loans++;
	for (unsigned i = 0; i < proxy_worker_count(); i++)
		shard_wake(&pool->shards[i]);
	pool_drop(pool);
}

static void forget_loans(struct database *database, void *arg)
{
	(void)arg;
	list_each(node, &database->pools)
		container_of(node, struct pool, in_database)->loans = 0;
}

void census_reclaim(void)
{
	struct rulebook *book = rulebook_get();

	registry_each_database(forget_loans, NULL);
	for (size_t i = 0; book && i < book->count; i++)
		gate_reclaim(&book->rules[i].state->gates[GATE_RUNNING]);
	rulebook_drop(book);
}
