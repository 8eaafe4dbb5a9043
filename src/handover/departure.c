#include "handover/departure.h"

#include "console/console.h"
#include "handover/connections.h"
#include "handover/state.h"
#include "link/link.h"
#include "pool/workers.h"
#include "prepared/prepared.h"
#include "relay/proxy.h"
#include "relay/request.h"
#include "rules/rules.h"
#include "session/transfer.h"

static void (*sender)(struct record *record); /* control thread; the latest that there was */
static atomic_bool has_successor;

static void on_mail(struct mail *mail)
{
	sender(container_of(mail, struct record, mail));
}

static void post(struct record *record)
{
	record->mail.run = on_mail;
	loop_post(proxy_control_loop(), &record->mail);
}

static bool is_sound(const struct conn *conn)
{
	return !conn->broken && !conn->in.failed && !conn->out.failed;
}

static bool server_is_at_rest(const struct server *server)
{
	return exchange_idle(&server->exchange) && !server->passing && !server->holds && is_sound(&server->conn) &&
	       session_is_settled(server) && prepared_is_surveyed(server);
}

static bool client_is_at_rest(const struct client *client)
{
	if (client->waits & ~WAIT_RULE || client->passing || !is_sound(&client->conn) ||
	    (client->rules && rules_owe_refusal(client)))
		return false;
	if (client->is_console)
		return console_is_at_rest(client);
	if (!client->server)
		return client->begin != BEGIN_SENT;
	return client->link == LINK_ATTACHED && !client->replication && !client->begin && !client->front.under_way &&
	       server_is_at_rest(client->server);
}

/* A login may have given the pool what its servers log in with. */
static bool describe(struct pool *pool)
{
	struct record *record = pool->described ? NULL : state_of_pool(pool);

	if (record) {
		post(record);
		pool->described = true;
	}
	return pool->described;
}

/* The record is posted first: whoever finds the connection gone may then count on its being on its way. */
static bool send_client(struct client *client)
{
	struct server *server = client->server;

	if (!client_is_at_rest(client))
		return false;
	if (!has_successor) {
		client_fatal(client, "57P01", "pooler is shutting down");
		return true;
	}

	struct record *record = describe(client->shard->pool) ? client_pack(client) : NULL;
	if (!record)
		return false;
	post(record);
	client_give_up_place(client);
	if (server) {
		client_unlink(client);
		server_depart(server);
	}
	client_depart(client);
	return true;
}

/* A client that always has several requests under way would never be at rest. */
static bool offer_client(struct client *client)
{
	const struct server *server = client->server;
	const struct buf *in = &client->conn.in;

	if (send_client(client))
		return true;
	if (client->link == LINK_ATTACHED && !client->waits && !client->passing && !client->replication &&
	    !server->exchange.unsynced && buf_len(in) && *buf_bytes(in) && strchr("QPB", *buf_bytes(in)))
		client_await_replies(client);
	return false;
}

/* An encrypted one would keep this process running for as long as it lasts. */
static void send_idle_server(struct server *server)
{
	bool passes = has_successor && !server->conn.ssl && !server_expired(server) && server_is_at_rest(server);
	struct record *record = passes ? server_pack(server) : NULL;

	if (record) {
		post(record);
		server_depart(server);
	} else {
		server_close(server, NULL, "pooler is being replaced");
	}
}

static void send_waiters(struct list *queue)
{
	list_each_safe(link, queue) {
		struct client *client = client_of_waiter(container_of(link, struct waiter, link));

		if (client)
			send_client(client);
	}
}

static void sweep(struct worker *worker, void *idle_clients)
{
	unsigned left = *(unsigned *)idle_clients;

	list_each(link, &worker->shards) {
		struct shard *shard = container_of(link, struct shard, link);

		send_waiters(&shard->waiters);
		send_waiters(&shard->dedicated);
		while (shard->idle_count && !shard->waiter_count)
			send_idle_server(server_of_pooled(container_of(shard->idle.next, struct pooled, idle_node)));
		list_each_safe(node, &shard->clients) {
			if (!left)
				break;
			left -= send_client(container_of(node, struct client, node));
		}
	}
}

void departure_sweep(unsigned idle_clients)
{
	workers_run(sweep, &idle_clients);
}

void departure_start(void (*send)(struct record *record))
{
	sender = send ? send : sender;
	has_successor = send;
	if (!request_departure)
		request_departure = offer_client;
	proxy_state.handover = HANDOVER_LEAVING;
}

static void wake_clients(struct worker *worker, void *arg)
{
	(void)arg;
	list_each(link, &worker->shards) {
		list_each(node, &container_of(link, struct shard, link)->clients) {
			struct client *client = container_of(node, struct client, node);

			if (client->state == CLIENT_GREETING || buf_len(&client->conn.in))
				conn_schedule(&client->conn);
		}
	}
}

void departure_stop(void)
{
	proxy_state.handover = HANDOVER_NONE;
	workers_run(wake_clients, NULL);
	proxy_review();
}
