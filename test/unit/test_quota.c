/* The sharing of limits between pools: single cases, and a seeded model of pools whose clients come and go.
 * Time moves in steps of a millisecond. A login and a close each take a few. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "pool/quota.h"

enum { POOLS = 96, SERVERS = 128, CLIENTS = 128, LOGIN_MS = 3, CLOSE_MS = 2, TICK_MS = 200, FOREVER_MS = 1 << 30 };

struct model_pool {
	struct quota quota;
	struct claim claim;
	int size;
	bool due; /* something has happened that a shard would be run for */
};

struct model_client {
	struct model_pool *pool;
	int busy_ms, rest_ms, queries_left;
	usec_t waiting_since, next_at, longest_wait;
};

struct model_server {
	struct slot slot;
	struct model_pool *pool;
	enum { UNUSED, LOGGING_IN, IDLE, BUSY, CLOSING } state;
	usec_t until, ready_at;
};

static struct {
	usec_t now;
	struct quota shared[QUOTA_KINDS][POOLS];
	struct model_pool pools[POOLS];
	struct model_server servers[SERVERS];
	struct model_client clients[CLIENTS];
	int pool_count, client_count, logins;
	int host_accepts;  /* if not 0, further logins are refused */
	int close_percent; /* of servers that close instead of being released */
	unsigned seed;
} model;

#define each_server(server) \
	for (struct model_server * (server) = model.servers; (server) < model.servers + SERVERS; (server)++)
#define each_client(client) \
	for (struct model_client * (client) = model.clients; (client) < model.clients + model.client_count; (client)++)
#define each_pool(pool) \
	for (struct model_pool * (pool) = model.pools; (pool) < model.pools + model.pool_count; (pool)++)

static int below(int end)
{
	return rand_r(&model.seed) % end;
}

static usec_t after(int ms)
{
	return model.now + ms * USEC_PER_MSEC;
}

static int reset(void **state)
{
	(void)state;
	memset(&model, 0, sizeof model);
	model.now = 1000 * USEC_PER_SEC;
	for (int kind = 0; kind < QUOTA_KINDS; kind++) {
		for (int i = 0; i < POOLS; i++)
			quota_init(&model.shared[kind][i]);
	}
	return 0;
}

static void wake(struct claim *claim)
{
	container_of(claim, struct model_pool, claim)->due = true;
}

static struct model_pool *add_pool(int user, int database, int host)
{
	struct model_pool *pool = &model.pools[model.pool_count++];

	quota_init(&pool->quota);
	claim_init(&pool->claim, wake);
	pool->claim.quotas[QUOTA_POOL] = &pool->quota;
	pool->claim.quotas[QUOTA_USER] = &model.shared[QUOTA_USER][user];
	pool->claim.quotas[QUOTA_DATABASE] = &model.shared[QUOTA_DATABASE][database];
	pool->claim.quotas[QUOTA_HOST] = &model.shared[QUOTA_HOST][host];
	return pool;
}

static struct model_client *add_clients(struct model_pool *pool, int count, int queries, int busy_ms, int rest_ms)
{
	for (int i = 0; i < count; i++)
		model.clients[model.client_count++] =
			(struct model_client){pool, busy_ms, rest_ms, queries, .next_at = model.now};
	return &model.clients[model.client_count - 1];
}

static struct model_client *first_waiter(const struct model_pool *pool, int *count)
{
	struct model_client *first = NULL;

	*count = 0;
	each_client(client)
	{
		if (client->pool != pool || !client->waiting_since)
			continue;
		++*count;
		if (!first || client->waiting_since < first->waiting_since)
			first = client;
	}
	return first;
}

static void set_state(struct model_server *server, int state, int ms)
{
	server->state = state;
	server->until = after(ms);
	server->slot.idle_since = state == IDLE ? model.now : 0;
	server->pool->due = true;
}

static void offer_or_use(struct model_server *server)
{
	int waiters;
	struct model_client *first = first_waiter(server->pool, &waiters);
	struct offer offer = {model.now, server->ready_at, first ? first->waiting_since : 0};
	enum offer_result result = slot_is_claimed(&server->slot) ? slot_offer(&server->slot, &offer) : OFFER_UNWANTED;

	if (result == OFFER_TAKEN) {
		set_state(server, CLOSING, CLOSE_MS);
	} else if (first) {
		set_state(server, BUSY, first->busy_ms);
		server->pool->claim.served_at = model.now;
		first->waiting_since = 0;
		first->next_at = after(first->busy_ms + first->rest_ms);
		first->queries_left--;
	} else if (result == OFFER_NOT_YET) {
		server->pool->due = true;
	}
}

static void open_server(struct model_pool *pool)
{
	struct model_server *server = model.servers;

	while (server->state != UNUSED)
		assert_true(++server < model.servers + SERVERS);
	server->pool = pool;
	slot_open(&server->slot, &pool->claim);
	set_state(server, LOGGING_IN, LOGIN_MS);
	model.logins++;
}

static void run_pool(struct model_pool *pool)
{
	int lacking, coming = 0;

	pool->due = false;
	each_server(server)
	{
		if (server->pool == pool && server->state == IDLE)
			offer_or_use(server);
		coming += server->pool == pool && server->state == LOGGING_IN;
	}

	const struct model_client *first = first_waiter(pool, &lacking);
	pool->claim.since = first ? first->waiting_since : 0;
	for (lacking -= coming; lacking > 0; lacking--) {
		enum claim_result result = claim_request(&pool->claim, lacking, pool->size, model.now);

		pool->due |= result == CLAIM_ASKED;
		if (result != CLAIM_GRANTED)
			return;
		open_server(pool);
	}
	claim_stop(&pool->claim, model.now);
}

static int logged_in(void)
{
	int count = 0;

	each_server(server) count += server->state > LOGGING_IN;
	return count;
}

static void advance_server(struct model_server *server)
{
	bool refused = server->state == LOGGING_IN && model.host_accepts && logged_in() >= model.host_accepts;

	if (refused)
		assert_true(slot_refused(&server->slot, QUOTA_HOST, model.now));
	if (server->state == LOGGING_IN)
		server->ready_at = model.now;
	if (refused || server->state == CLOSING) {
		set_state(server, UNUSED, 0);
		slot_close(&server->slot, model.now);
	} else if (server->state == BUSY && below(100) < model.close_percent) {
		set_state(server, CLOSING, CLOSE_MS);
	} else {
		set_state(server, IDLE, FOREVER_MS);
	}
}

/* Counts again what the quota says of itself. */
static void check_quota(const struct quota *quota, enum quota_kind kind, int limit)
{
	int used = 0, kept = 0, claims = 0;

	each_server(server) used += server->state != UNUSED && server->slot.quotas[kind] == quota;
	each_pool(pool)
	{
		if (pool->claim.quotas[kind] != quota)
			continue;
		used += pool->claim.granted;
		kept += pool->claim.kept[kind];
		claims += !list_empty(&pool->claim.links[kind]);
	}
	assert_int_equal(quota->used, used);
	assert_int_equal(quota->kept, kept);
	assert_int_equal(quota->claim_count, claims);
	assert_true(!limit || used + kept <= limit);
}

static void step(void)
{
	model.now = after(1);
	each_server(server)
	{
		if (server->state != UNUSED && server->until <= model.now)
			advance_server(server);
	}
	each_client(client)
	{
		if (!client->waiting_since && client->queries_left && client->next_at <= model.now) {
			client->waiting_since = model.now;
			client->pool->due = true;
		}
		if (client->waiting_since && model.now - client->waiting_since > client->longest_wait)
			client->longest_wait = model.now - client->waiting_since;
	}
	for (int i = 0, start = below(model.pool_count); i < model.pool_count; i++) {
		struct model_pool *pool = &model.pools[(start + i) % model.pool_count];

		if (!pool->due && model.now % (TICK_MS * USEC_PER_MSEC))
			continue;
		run_pool(pool);
		check_quota(&pool->quota, QUOTA_POOL, pool->size);
		for (int kind = QUOTA_USER; kind < QUOTA_KINDS; kind++)
			check_quota(pool->claim.quotas[kind], kind, pool->claim.quotas[kind]->limit);
	}
}

static void run_for(int ms)
{
	while (ms--)
		step();
}

static int longest_wait_ms(void)
{
	usec_t longest = 0;

	each_client(client) longest = client->longest_wait > longest ? client->longest_wait : longest;
	return (int)(longest / USEC_PER_MSEC);
}

static void test_a_burst_takes_all_idle_servers_at_once(void **state)
{
	(void)state;
	model.shared[QUOTA_DATABASE][0].limit = 40;
	for (int user = 0; user < 80; user++) {
		add_clients(add_pool(user, 0, 0), 1, 1, 1, 0);
		if (user % 40 == 39)
			run_for(50);
	}
	assert_in_range(longest_wait_ms(), LOGIN_MS, LOGIN_MS + CLOSE_MS + 2);
	assert_int_equal(model.logins, 80);
}

static void test_the_longest_idle_server_goes_before_a_busy_pools(void **state)
{
	(void)state;
	model.shared[QUOTA_HOST][0].limit = 4;
	add_clients(add_pool(0, 0, 0), 2, FOREVER_MS, 1, 0);
	for (int user = 1; user <= 3; user++) {
		add_clients(add_pool(user, 0, 0), 1, 1, 1, 0);
		run_for(50);
	}
	assert_int_equal(model.logins, 5);
	assert_int_equal(model.pools[1].quota.used, 0);
	assert_int_equal(model.pools[2].quota.used, 1);
}

static void test_a_pool_with_no_server_gets_the_next_that_is_released(void **state)
{
	(void)state;
	model.shared[QUOTA_DATABASE][0].limit = 5;
	add_clients(add_pool(0, 0, 0), 3, 1, FOREVER_MS, 0);
	run_for(10);
	add_clients(add_pool(1, 0, 0), 6, FOREVER_MS, 1, 0);
	run_for(50);

	const struct model_client *third = add_clients(add_pool(2, 0, 0), 1, 1, 1, 0);
	run_for(LOGIN_MS + CLOSE_MS + 3);
	assert_int_equal(third->queries_left, 0);
}

static void test_a_pool_whose_servers_are_all_held_gets_one_more(void **state)
{
	struct model_pool *holder = add_pool(0, 0, 0);

	(void)state;
	model.shared[QUOTA_DATABASE][0].limit = 5;
	add_clients(holder, 3, 1, FOREVER_MS, 0);
	run_for(10);
	add_clients(add_pool(1, 0, 0), 6, FOREVER_MS, 1, 0);
	run_for(50);

	const struct model_client *fourth = add_clients(holder, 1, 1, 1, 0);
	run_for(QUOTA_STALL / USEC_PER_MSEC + 10);
	assert_int_equal(fourth->queries_left, 0);
}

static void test_busy_pools_even_out_and_then_keep_their_servers(void **state)
{
	(void)state;
	model.shared[QUOTA_USER][0].limit = 8;
	for (int database = 0; database < 2; database++) {
		add_clients(add_pool(0, database, 0), 60, FOREVER_MS, 2, 0);
		run_for(500);
	}
	assert_int_equal(model.pools[1].quota.used, 4);
	run_for(2000);
	assert_int_equal(model.logins, 12);
}

static void test_a_quiet_pool_keeps_its_one_server_beside_a_busy_one(void **state)
{
	(void)state;
	model.shared[QUOTA_USER][0].limit = 4;
	add_clients(add_pool(0, 0, 0), 1, FOREVER_MS, 1, 5);
	run_for(10);
	add_clients(add_pool(0, 1, 0), 20, FOREVER_MS, 2, 0);
	run_for(2000);
	assert_int_equal(model.logins, 4);
}

static void test_a_place_is_not_kept_for_a_pool_that_cannot_use_it(void **state)
{
	(void)state;
	model.shared[QUOTA_USER][0].limit = model.shared[QUOTA_DATABASE][0].limit = 1;
	add_clients(add_pool(1, 0, 0), 1, 1, FOREVER_MS, 0);
	add_clients(add_pool(0, 1, 0), 1, 2, 1, 100);
	run_for(50);
	add_clients(add_pool(0, 0, 0), 1, 1, 1, 0);
	run_for(QUOTA_KEEP / USEC_PER_MSEC + 2 * TICK_MS);
	assert_int_equal(model.clients[1].queries_left, 0);
}

static void test_a_full_server_is_shared_and_its_growth_is_noticed(void **state)
{
	(void)state;
	model.host_accepts = 20;
	for (int database = 0; database < 60; database++)
		add_clients(add_pool(0, database, 0), 1, 1, 10, 0);
	run_for(200);
	each_client(client) assert_int_equal(client->queries_left, 0);
	assert_in_range(logged_in(), 10, 17);

	model.host_accepts = 50;
	add_clients(model.pools, 40, 1, FOREVER_MS, 0);
	run_for(4000);
	assert_int_equal(model.pools[0].quota.used, 40);
}

static void test_a_server_that_others_have_filled_sets_no_ceiling(void **state)
{
	struct model_pool *pool = add_pool(0, 0, 0);

	(void)state;
	assert_int_equal(claim_request(&pool->claim, 1, 0, model.now), CLAIM_GRANTED);
	open_server(pool);
	assert_false(slot_refused(&model.servers[0].slot, QUOTA_HOST, model.now));
	assert_true(claim_try(&pool->claim, 0, model.now));
}

static void make_random_pools(void)
{
	enum { OF_A_KIND = 3 };

	for (int kind = QUOTA_USER; kind < QUOTA_KINDS; kind++) {
		for (int i = 0; i < OF_A_KIND; i++)
			model.shared[kind][i].limit = below(3) ? 1 + below(6) : 0;
	}
	model.close_percent = below(3) ? 0 : below(101);
	for (int pools = 2 + below(8); pools; pools--) {
		struct model_pool *pool = add_pool(below(OF_A_KIND), below(OF_A_KIND), below(2));

		pool->size = below(5);
		add_clients(pool, 1 + below(5), FOREVER_MS, 1 + below(10), below(2) ? 0 : below(100));
	}
}

static void test_nobody_starves_and_nothing_is_lost_under_any_limits(void **state)
{
	for (unsigned seed = 1; seed <= 60; seed++) {
		reset(state);
		model.seed = seed;
		make_random_pools();
		for (int ms = 0; ms < 4000; ms++) {
			struct model_pool *pool = &model.pools[below(model.pool_count)];

			if (!below(500)) {
				claim_withdraw(&pool->claim, model.now);
				pool->due = true;
			}
			step();
		}
		if (longest_wait_ms() > 2000)
			fail_msg("seed %u: a client waited %d ms", seed, longest_wait_ms());
		each_client(client) client->queries_left = client->waiting_since != 0;
		run_for(2000);
		each_pool(pool)
		{
			assert_int_equal(pool->claim.wanted + pool->claim.granted, 0);
			assert_int_equal(pool->quota.gaining, 0);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(test_a_burst_takes_all_idle_servers_at_once, reset),
		cmocka_unit_test_setup(test_the_longest_idle_server_goes_before_a_busy_pools, reset),
		cmocka_unit_test_setup(test_a_pool_with_no_server_gets_the_next_that_is_released, reset),
		cmocka_unit_test_setup(test_a_pool_whose_servers_are_all_held_gets_one_more, reset),
		cmocka_unit_test_setup(test_busy_pools_even_out_and_then_keep_their_servers, reset),
		cmocka_unit_test_setup(test_a_quiet_pool_keeps_its_one_server_beside_a_busy_one, reset),
		cmocka_unit_test_setup(test_a_place_is_not_kept_for_a_pool_that_cannot_use_it, reset),
		cmocka_unit_test_setup(test_a_full_server_is_shared_and_its_growth_is_noticed, reset),
		cmocka_unit_test_setup(test_a_server_that_others_have_filled_sets_no_ceiling, reset),
		cmocka_unit_test(test_nobody_starves_and_nothing_is_lost_under_any_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
