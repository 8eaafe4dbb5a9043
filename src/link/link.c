#include "link/link.h"

#include "base/hot.h"
#include "link/send.h"
#include "pool/workers.h"

#include <assert.h>

const struct link_events *link_events;

bool link_may_move(enum link_state from, enum link_state to)
{
	static const uint8_t comes_from[] = {
		[LINK_NONE] = 1 << LINK_QUEUED | 1 << LINK_TAKEN | 1 << LINK_ATTACHED | 1 << LINK_BATCHED,
		[LINK_QUEUED] = 1 << LINK_NONE,
		[LINK_TAKEN] = 1 << LINK_NONE | 1 << LINK_QUEUED | 1 << LINK_ATTACHED,
		[LINK_ATTACHED] = 1 << LINK_TAKEN | 1 << LINK_BATCHED,
		[LINK_BATCHED] = 1 << LINK_TAKEN,
	};

	return comes_from[to] >> from & 1;
}

/* The only place that changes client->link and client->server. */
static inline void move(struct client *client, enum link_state to, struct server *server)
{
	assert(link_may_move(client->link, to) && (to >= LINK_TAKEN) == (server != NULL));
	client->link = to;
	client->server = server;
}

static HOT void take(struct client *client, struct server *server, usec_t waited)
{
	struct shard *shard = client->shard;

	move(client, LINK_TAKEN, server);
	client->waited = waited + (client->front.judged ? client->waited : 0);
	client->answered = client->notified = false;
	server->client = client;
	server->ahead_until = 0;
	server->taken_at = worker_now();
	counter_add(&shard->traffic.server_assignment_count, 1);
	counter_add(&shard->traffic.wait_time, (uint64_t)waited);
	counter_add(&shard->worker->checkouts, 1);
	coarse_histogram_add(&shard->waits, (uint64_t)waited);
}

HOT void client_granted(struct client *client, struct server *server)
{
	take(client, server, worker_now() - client->waiter.since);
}

static void on_granted(struct waiter *waiter, struct pooled *pooled)
{
	struct client *client = container_of(waiter, struct client, waiter);

	client_granted(client, server_take(pooled));
	conn_schedule(&client->conn);
}

static void on_refused(struct waiter *waiter, const char *sqlstate, const char *message)
{
	client_fatal(container_of(waiter, struct client, waiter), sqlstate, "%s", message);
}

static bool suits(const struct waiter *waiter, const struct pooled *pooled)
{
	return link_events->server_suits(container_of(pooled, const struct server, pooled),
	                                 container_of(waiter, const struct client, waiter));
}

static usec_t cost(const struct waiter *waiter)
{
	const struct client *client = container_of(waiter, const struct client, waiter);

	return client->front.recognised && client->statement ? client->statement->typical : 0;
}

static const struct waiter_ops client_waiter_ops = {on_granted, on_refused, suits, cost, .is_client = true};

struct client *client_of_waiter(struct waiter *waiter)
{
	return waiter->ops == &client_waiter_ops ? container_of(waiter, struct client, waiter) : NULL;
}

HOT bool client_acquire(struct client *client)
{
	if (proxy_state.shutdown == PROXY_WAIT_FOR_SERVERS) {
		client_fatal(client, NULL, "server shutting down");
		return false;
	}
	client->waiter.ops = &client_waiter_ops;
	client->waiter.dedicated = client->replication;

	struct server *server = server_acquire(client->shard, &client->waiter);
	if (server)
		take(client, server, 0);
	else
		move(client, LINK_QUEUED, NULL);
	return server;
}

void client_leave_queue(struct client *client)
{
	if (client->link != LINK_QUEUED)
		return;
	counter_add(&client->shard->failed_waits, 1);
	coarse_histogram_add(&client->shard->waits, (uint64_t)(worker_now() - client->waiter.since));
	client_give_up_place(client);
}

void client_give_up_place(struct client *client)
{
	if (client->link != LINK_QUEUED)
		return;
	shard_leave(client->shard, &client->waiter);
	move(client, LINK_NONE, NULL);
}

void link_attach(struct client *client)
{
	move(client, LINK_ATTACHED, client->server);
}

void link_detach(struct client *client)
{
	if (client->link != LINK_TAKEN)
		move(client, LINK_TAKEN, client->server);
}

void link_join_batch(struct client *client, struct server *server)
{
	struct client *first = server->state == SERVER_SHARED ? server->client : client;

	shard_leave(client->shard, &client->waiter);
	client_granted(client, server);
	move(client, LINK_BATCHED, server);
	server_set_state(server, SERVER_SHARED);
	server->shared_at = worker_now();
	server->client = first;
}

void link_give_turn(struct server *server, struct client *client)
{
	assert(!client || (client->server == server && client->link == LINK_BATCHED));
	server->client = client;
}

void link_end_batch(struct server *server, struct client *last)
{
	link_give_turn(server, last);
	server_set_state(server, SERVER_ACTIVE);
	if (last)
		link_attach(last);
}

HOT void client_unlink(struct client *client)
{
	struct server *server = client->server;

	link_events->unlinking(client);
	if (server->client == client) {
		server->client = NULL;
		server->dropping = true;
		server_resume_reading(server);
	}
	move(client, LINK_NONE, NULL);
	client->waits &= (uint16_t) ~(WAIT_REPLIES | WAIT_CANCEL);
	client->request_time = worker_now();
	if (client->state == CLIENT_CLOSED)
		return;
	names_rest(&client->names);
	if (client->conn.in.data)
		conn_schedule(&client->conn);
}

HOT void client_release_server(struct client *client)
{
	struct server *server = client->server;

	server->needs_reset = client_is_attached(client) && (client->shard->settings.pool_mode == POOL_SESSION ||
	                                                     worker_settings()->server_reset_query_always);
	client_unlink(client);
	server_release(server);
}

void client_abandon_server(struct client *client)
{
	struct server *server = client->server;
	bool harmless = server->state == SERVER_ACTIVE && !client->replication && client->link == LINK_TAKEN &&
	                server->exchange.count;

	server->torn = client->passing && !client->dropping;
	client_unlink(client);
	if (harmless)
		server_release(server);
	else if (client->replication)
		server_close(server, NULL, "replication client was closed");
	else
		server_close(server, NULL, "client disconnect while server was not ready");
}

bool client_await_replies(struct client *client)
{
	struct server *server = client->server;

	if (!server || !server->exchange.count || server->exchange.copy_wanted)
		return false;
	if (server->exchange.unsynced)
		send_flush(server);
	client_wait(client, WAIT_REPLIES);
	return true;
}
