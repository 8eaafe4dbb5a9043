/* How a client and a server are joined and parted, on a worker that no thread runs. */
#include "link/link.h"

#include <setjmp.h>

#include <cmocka.h>

static struct worker worker;
static struct shard shard;
static struct server server;
static struct client clients[2];
static int unlinkings;

static void count_unlinking(struct client *client)
{
	assert_ptr_equal(client->server, &server);
	unlinkings++;
}

static int set_up(void **state)
{
	static const struct link_events events = {.unlinking = count_unlinking};

	(void)state;
	link_events = &events;
	this_worker = &worker;
	this_loop = &worker.loop;
	list_init(&worker.loop.tasks);
	shard = (struct shard){.worker = &worker};
	server = (struct server){.shard = &shard, .state = SERVER_ACTIVE};
	unlinkings = 0;
	for (size_t i = 0; i < lengthof(clients); i++) {
		clients[i] = (struct client){.shard = &shard, .state = CLIENT_READY};
		conn_init(&clients[i].conn, NULL);
		list_init(&clients[i].waiter.link);
	}
	return 0;
}

static void test_only_the_documented_moves_are_allowed(void **state)
{
	/* From each state: to NONE, QUEUED, TAKEN, ATTACHED and BATCHED. */
	static const char *const allowed[] = {".xx..", "x.x..", "x..xx", "x.x..", "x..x."};

	(void)state;
	for (int from = LINK_NONE; from <= LINK_BATCHED; from++) {
		for (int to = LINK_NONE; to <= LINK_BATCHED; to++)
			assert_int_equal(link_may_move(from, to), allowed[from][to] == 'x');
	}
}

static void test_requests_may_be_sent_only_while_attached(void **state)
{
	struct client *client = clients;

	(void)state;
	client_granted(client, &server);
	assert_true(client->server == &server && server.client == client && !client_is_attached(client));
	link_attach(client);
	assert_true(client_is_attached(client));
	link_detach(client);
	assert_true(client->server == &server && !client_is_attached(client));
	assert_int_equal(counter_get(&shard.traffic.server_assignment_count), 1);
}

static void test_parting_ends_the_wait_for_replies_and_no_other(void **state)
{
	struct client *client = clients;

	(void)state;
	client_granted(client, &server);
	assert_false(client_await_replies(client));
	server.exchange.count = 1;
	assert_true(client_await_replies(client) && !client_is_blocked(client));
	client_wait(client, WAIT_SCAN);
	client_unlink(client);
	assert_true(client->link == LINK_NONE && !client->server && !server.client);
	assert_int_equal(client->waits, WAIT_SCAN);
	assert_int_equal(unlinkings, 1);
}

static void test_a_client_never_waits_for_a_server_that_waits_for_it(void **state)
{
	(void)state;
	client_granted(clients, &server);
	server.exchange.count = 1;
	server.exchange.copy_wanted = true;
	assert_false(client_await_replies(clients));
	assert_int_equal(clients->waits, 0);
}

static void test_a_batch_answers_in_turn_and_its_last_client_stays(void **state)
{
	(void)state;
	link_join_batch(&clients[0], &server);
	link_join_batch(&clients[1], &server);
	assert_true(server.state == SERVER_SHARED && server.client == &clients[0] && clients[1].link == LINK_BATCHED);
	client_unlink(&clients[0]);
	assert_true(!server.client && clients[1].server == &server);
	link_end_batch(&server, &clients[1]);
	assert_true(server.state == SERVER_ACTIVE && server.client == &clients[1] && clients[1].link == LINK_ATTACHED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_only_the_documented_moves_are_allowed),
		cmocka_unit_test_setup(test_requests_may_be_sent_only_while_attached, set_up),
		cmocka_unit_test_setup(test_parting_ends_the_wait_for_replies_and_no_other, set_up),
		cmocka_unit_test_setup(test_a_client_never_waits_for_a_server_that_waits_for_it, set_up),
		cmocka_unit_test_setup(test_a_batch_answers_in_turn_and_its_last_client_stays, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
