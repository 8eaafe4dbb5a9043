/* How a client comes by a server, and how it parts with one. */
#include "proxy/batch.h"
#include "proxy/console.h"
#include "proxy/proxy.h"
#include "proxy/server.h"
#include "proxy/worker.h"
#include "wire/build.h"

static void link_after(struct client *client, struct server *server, usec_t waited)
{
	struct shard *shard = client->shard;

	client->server = server;
	client->state = CLIENT_ACTIVE;
	client->waited = waited;
	client->answered = client->notified = false;
	server->client = client;
	counter_add(&shard->traffic.server_assignment_count, 1);
	counter_add(&shard->traffic.wait_time, (uint64_t)waited);
	counter_add(&shard->worker->checkouts, 1);
	tally_waited(shard, waited);
}

void client_granted(struct client *client, struct server *server)
{
	link_after(client, server, worker_now() - client->waiter.since);
}

static void on_granted(struct waiter *waiter, struct server *server)
{
	struct client *client = container_of(waiter, struct client, waiter);

	client_granted(client, server);
	conn_schedule(&client->conn);
}

static void on_refused(struct waiter *waiter, const char *sqlstate, const char *message)
{
	client_fatal(container_of(waiter, struct client, waiter), sqlstate, "%s", message);
}

static const struct waiter_ops client_waiter_ops = {on_granted, on_refused};

struct client *client_of_waiter(struct waiter *waiter)
{
	return waiter->ops == &client_waiter_ops ? container_of(waiter, struct client, waiter) : NULL;
}

bool client_acquire(struct client *client)
{
	struct server *server = NULL;

	if (proxy_state.shutdown == PROXY_WAIT_FOR_SERVERS) {
		client_fatal(client, NULL, "server shutting down");
		return false;
	}
	client->waiter.ops = &client_waiter_ops;
	client->state = CLIENT_WAITING;
	if (client->replication)
		shard_acquire_dedicated(client->shard, &client->waiter);
	else
		server = shard_acquire(client->shard, &client->waiter, &client->session);
	if (server)
		link_after(client, server, 0);
	return server;
}

void client_unlink(struct client *client)
{
	struct server *server = client->server;

	if (server->client == client)
		tally_unlink(client, server);
	rewrite_unlink(client);
	if (server->client == client) {
		server->client = NULL;
		server->dropping = true;
		list_remove(&server->resume.link);
		if (server->conn.paused) {
			conn_unpause(&server->conn);
			conn_schedule(&server->conn);
		}
	}
	client->server = NULL;
	client->attached = client->awaiting = client->riding = false;
	client->request_time = worker_now();
	if (client->state == CLIENT_CLOSED)
		return;
	client->state = CLIENT_IDLE;
	prepared_on_release(client);
	if (client->conn.in.data)
		conn_schedule(&client->conn);
}

static bool resets_after(const struct client *client)
{
	return client->greeted && client->attached &&
	       (client->shard->settings.pool_mode == POOL_SESSION || worker_settings()->server_reset_query_always);
}

void client_release_server(struct client *client)
{
	struct server *server = client->server;

	server->needs_reset = resets_after(client);
	client_unlink(client);
	server_release(server);
}

void client_withdraw(struct client *client)
{
	struct server *server = client->server;

	if (!server) {
		if (client->shard)
			shard_leave(client->shard, &client->waiter);
		if (client->state == CLIENT_WAITING)
			client->state = CLIENT_IDLE;
		return;
	}
	if (client->riding) {
		batch_leave(client);
		return;
	}

	bool half_sent = client->passing && !client->dropping;
	if (server->state == SERVER_ACTIVE && !client->replication && !half_sent &&
	    (exchange_idle(&server->exchange) || rewrite_only_proving(server)) && session_abandon(client)) {
		client_release_server(client);
		return;
	}
	/* Until the client's first request, only the pooler's own queries run there, and they may as well finish. */
	bool harmless =
		server->state == SERVER_ACTIVE && !client->replication && !client->attached && server->exchange.count;
	server->torn = half_sent;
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
		build_empty(server_output(server), 'H');
	client->awaiting = true;
	return true;
}

struct server *client_cancel(struct client *client)
{
	if (client->is_console)
		console_interrupt(client, false);
	if (client->is_console || !client->greeted || !client->query_start)
		return NULL;
	if (client->riding) {
		/* Once part of the reply has come, the query is as good as done. */
		if (!client->answered) {
			batch_leave(client);
			request_answer_canceled(client, true);
		}
		return NULL;
	}
	if (client->attached)
		return client->server;
	if (client->state == CLIENT_WAITING)
		client_withdraw(client);
	client->canceled = true;
	conn_schedule(&client->conn);
	return NULL;
}
