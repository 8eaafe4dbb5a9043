/* Each look visits waiters and servers. Idle clients are visited only where something can apply to them. */
#include "relay/timeouts.h"

#include "begin/begin.h"
#include "cancel/cancel.h"
#include "dial/dial.h"
#include "link/aim.h"
#include "link/input.h"
#include "link/link.h"
#include "pool/growth.h"
#include "pool/workers.h"
#include "relay/batch.h"
#include "relay/release.h"
#include "session/session.h"

#include <stdio.h>

/* How long the requests of a client that has said goodbye and gone are left to run. */
#define HUNG_UP_GRACE USEC_PER_SEC
/* How long a backend that was told to go keeps its slot, if it does not close the socket. */
#define CLOSING_GRACE (3 * USEC_PER_SEC)
/* While draining, a client idle for less than this is left to end at its next transaction. */
#define DRAIN_IDLE USEC_PER_SEC
/* How long a closed client may take to read its last bytes. */
#define LINGER_TIMEOUT (30 * USEC_PER_SEC)

static bool overdue(usec_t since, usec_t timeout)
{
	return since && timeout > 0 && worker_now() - since > timeout;
}

static usec_t later(usec_t a, usec_t b)
{
	return a > b ? a : b;
}

/* Timeouts follow the user who logged in, who need not be the pool's. */
static struct pool_settings settings_of(const struct client *client)
{
	struct pool_settings settings = client->shard->settings;

	if (client->user != client->shard->pool->user)
		config_resolve(this_worker->config, client->database->name, client->user->name, &settings);
	return settings;
}

static void fail_waiter(struct client *client)
{
	int pinned = client->shard->pool->pinned, servers = client->shard->pool->working;
	char detail[160];

	(void)snprintf(
		detail, sizeof detail,
		"%d of the pool's %d servers are pinned to clients with session state. SHOW ACTIVITY lists them.",
		pinned, servers);
	client_fatal_detail(client, NULL, "query_wait_timeout", 2 * pinned > servers ? detail : NULL);
}

static void review_waiting_client(struct client *client)
{
	struct pool_settings settings = settings_of(client);
	usec_t since = client->waiter.since;

	if (client->hung_up && overdue(client->request_time, HUNG_UP_GRACE)) {
		client_close(client, "client close request");
	} else if (client->state == CLIENT_GREETING &&
	           overdue(client->connect_time, worker_settings()->client_login_timeout)) {
		client_fatal(client, NULL, "client_login_timeout (server down)");
	} else if (overdue(since, settings.query_timeout)) {
		client_fatal(client, NULL, "query_timeout");
	} else if (overdue(since, settings.query_wait_timeout)) {
		fail_waiter(client);
	} else if (overdue(since, worker_settings()->query_wait_notify)) {
		client_notify_queued(client);
	}
}

static void review_waiters(struct shard *shard, struct list *queue)
{
	list_each_safe(link, queue) {
		struct waiter *waiter = container_of(link, struct waiter, link);
		struct client *client = client_of_waiter(waiter);

		/* The queue is in order of arrival, and the shortest timeout is longer than half a tick. */
		if (!overdue(waiter->since, WORKER_TICK / 2))
			break;
		if (client)
			review_waiting_client(client);
	}

	struct waiter *first = shard_first_waiter(shard);
	if (first && !client_of_waiter(first) && overdue(first->since, shard->settings.query_wait_timeout))
		shard_refuse(shard, 0, first->since, SQLSTATE_POOLER, "query_wait_timeout");
}

static void review_active_client(struct client *client)
{
	struct server *server = client->server;
	const struct owed *head = exchange_head(&server->exchange);
	struct pool_settings settings = settings_of(client);
	usec_t quiet_since = later(client->request_time, server->pooled.last_used);

	if (client->replication)
		return;
	if (client->hung_up && overdue(client->request_time, HUNG_UP_GRACE))
		client_close(client, "client close request");
	else if (head && overdue(later(client->query_start, head->sent), settings.query_timeout))
		client_fatal(client, NULL, "query timeout");
	else if (!head && !exchange_idle(&server->exchange) && overdue(quiet_since, settings.idle_transaction_timeout))
		client_fatal(client, NULL, "idle transaction timeout");
	else if (overdue(client->xact_start, settings.transaction_timeout))
		client_fatal(client, NULL, "transaction timeout");
	else if (head && client_cancel_is_pending(client, head) && !server->cancels && overdue(head->sent, WORKER_TICK))
		cancel_server(server);
	else if (!head && client->link != LINK_BATCHED)
		server_settle(server);
}

/* Its BEGIN is still with the pooler. */
static void review_unlinked_transaction(struct client *client)
{
	struct pool_settings settings = settings_of(client);

	if (!client->query_start && overdue(client->request_time, settings.idle_transaction_timeout))
		client_fatal(client, NULL, "idle transaction timeout");
	else if (overdue(client->xact_start, settings.transaction_timeout))
		client_fatal(client, NULL, "transaction timeout");
}

static void review_idle_server(struct server *server)
{
	struct shard *shard = server->shard;
	const char *expired = server_expired(server);

	if (expired)
		server_close(server, NULL, "%s", expired);
	else if (overdue(server->pooled.last_used, worker_settings()->server_idle_timeout) &&
	         shard->pool->working > shard->settings.min_pool_size)
		server_close(server, NULL, "server idle timeout");
}

static void review_server(struct server *server)
{
	if (server->state >= SERVER_IDLE && server->state <= SERVER_TESTED)
		dial_review(server);

	const struct owed *head = exchange_head(&server->exchange);
	if (server->state == SERVER_IDLE) {
		review_idle_server(server);
	} else if (server->state == SERVER_LOGIN) {
		if (!server->client && (shard_paused(server->shard) || server_close_needed(server)))
			server_close(server, NULL, "%s", server_expired(server));
	} else if (server->state == SERVER_CLOSING) {
		if (overdue(server->pooled.last_used, CLOSING_GRACE))
			server_finish_closing(server);
		else if (server->abandoned && !server->cancels)
			cancel_server(server); /* an earlier cancel may have come before the query did */
	} else if (server->state == SERVER_SHARED) {
		batch_review(server, review_active_client);
	} else if (server->client) {
		review_active_client(server->client);
	} else if (head && overdue(head->sent, worker_settings()->server_connect_timeout)) {
		server_close(server, NULL, "test timeout");
	}
}

static void review_servers(struct shard *shard)
{
	/* Reviewing one server may close any other, so each is moved back to the shard's list before its turn. */
	struct list due;

	list_init(&due);
	list_append(&shard->servers, &due);
	list_remove(&shard->servers);
	for (struct list *link; (link = list_pop(&due));) {
		list_append(&shard->servers, link);
		review_server(container_of(link, struct server, pooled.node));
	}
}

static void review_client(struct client *client, bool resumed)
{
	if (resumed && (buf_len(&client->conn.in) || client->state == CLIENT_GREETING))
		conn_schedule(&client->conn);
	if (client->is_console)
		return;

	usec_t idle_since = client->link == LINK_NONE && !client->waits && !client->begin ? client->request_time : 0;
	if (overdue(idle_since, settings_of(client).client_idle_timeout))
		client_fatal(client, NULL, "client_idle_timeout");
	else if (overdue(idle_since, params_idle_timeout(session_settings(client))))
		client_fatal(client, "57P05", "terminating connection due to idle-session timeout");
	else if (overdue(client->request_time, DRAIN_IDLE))
		client_check_shutdown(client);
}

void shard_kill(struct shard *shard, const char *reason)
{
	while (!list_empty(&shard->clients))
		client_fatal(container_of(shard->clients.next, struct client, node), NULL, "%s", reason);
	shard_refuse(shard, 0, INT64_MAX, SQLSTATE_POOLER, reason);
	/* Closing one server can, through its errands, close others. */
	for (struct list *link = shard->servers.next; link != &shard->servers;) {
		struct server *server = container_of(link, struct server, pooled.node);

		if (server->state == SERVER_CLOSING) {
			link = link->next;
			continue;
		}
		server_close(server, reason, "%s", reason);
		link = shard->servers.next;
	}
}

static void shard_review(struct shard *shard)
{
	bool suspended = proxy_state.suspended;
	bool resumed = shard->was_suspended && !suspended;

	shard->was_suspended = suspended;
	shard_configure(shard);
	if (shard->removed)
		shard_kill(shard, "database removed");
	if (proxy_state.shutdown == PROXY_WAIT_FOR_SERVERS && shard_first_waiter(shard))
		shard_refuse(shard, 0, INT64_MAX, SQLSTATE_POOLER, "server shutting down");
	review_waiters(shard, &shard->waiters);
	review_waiters(shard, &shard->dedicated);
	review_servers(shard);
	if (resumed || ((shard->worker->idle_timeouts || shard->worker->idle_sessions) && !suspended) ||
	    proxy_state.shutdown == PROXY_DRAIN) {
		list_each_safe(link, &shard->clients)
			review_client(container_of(link, struct client, node), resumed);
	}
	if (!shard_paused(shard) && proxy_state.shutdown == PROXY_RUNNING)
		grow_to_minimum(shard);
	if (shard_first_waiter(shard) || shard->is_wanting)
		shard_schedule(shard);
}

static struct client *first_client(struct list *list)
{
	return list_empty(list) ? NULL : container_of(list->next, struct client, node);
}

void worker_review(struct worker *worker)
{
	usec_t now = loop_tick(&worker->loop);
	usec_t timeout = worker->config->settings.client_login_timeout;
	struct client *client;

	while (timeout > 0 && (client = first_client(&worker->logins)) && now - client->connect_time > timeout)
		client_fatal(client, NULL, "client_login_timeout");
	while ((client = first_client(&worker->lingering)) && now - client->request_time > LINGER_TIMEOUT)
		client_stop_lingering(client);
	begin_each_unlinked(review_unlinked_transaction);
	list_each(link, &worker->shards)
		shard_review(container_of(link, struct shard, link));
}

void worker_close_all(struct worker *worker)
{
	struct client *client;

	worker->closing = true;
	while ((client = first_client(&worker->logins)))
		client_close(client, "pooler is shutting down");
	list_each(link, &worker->shards) {
		struct shard *shard = container_of(link, struct shard, link);

		while ((client = first_client(&shard->clients)))
			client_close(client, "pooler is shutting down");
		shard_kill(shard, "pooler is shutting down");
		while (!list_empty(&shard->servers))
			server_finish_closing(container_of(shard->servers.next, struct server, pooled.node));
	}
	cancel_worker_stop();
	dial_worker_stop();
	while ((client = first_client(&worker->lingering)))
		client_stop_lingering(client);
}
