#include "link/client.h"

#include <stdio.h>
#include <unistd.h>

#include "base/hot.h"
#include "link/link.h"
#include "net/socket.h"
#include "pool/workers.h"
#include "query/lookahead.h"
#include "wire/build.h"

enum { REASON_MAX = 1024 };

_Atomic uint64_t client_last_id;

void client_log(const struct client *client, enum log_level level, const char *format, ...)
{
	char subject[320], host[ADDRESS_TEXT];
	va_list args;

	if (!log_enabled(level))
		return;
	address_host(&client->address, host);
	if (address_is_unix(&client->address))
		snprintf(host, sizeof host, "unix(%d)", (int)client->address.local.pid);
	snprintf(subject, sizeof subject,
	         client->address.any.sa_family == AF_INET6 ? "C-%p: %s/%s@[%s]:%d" : "C-%p: %s/%s@%s:%d",
	         (const void *)client, client->database ? client->database->name : link_events->asked_database(client),
	         client->user ? client->user->name : link_events->asked_user(client), host,
	         address_is_unix(&client->address) ? worker_settings()->listen_port : address_port(&client->address));
	va_start(args, format);
	log_vwrite(level, subject, format, args);
	va_end(args);
}

static void uncount_socket(void)
{
	this_worker->clients--;
	proxy_state.clients--;
}

static void client_free(struct task *task)
{
	struct client *client = container_of(task, struct client, conn.again);

	link_events->client_freeing(client);
	names_free(&client->names);
	shape_drop(client->statement);
	conn_destroy(&client->conn);
	if (client->shard)
		pool_drop(client->shard->pool);
	database_drop(client->database);
	user_drop(client->user);
	free(client);
}

void client_hold(struct client *client)
{
	/* Calls off the freeing of a client that was closed earlier in this pass. */
	if (!client->holds++)
		list_remove(&client->conn.again.link);
}

/* An open socket counts as one hold. */
void client_drop(struct client *client)
{
	if (--client->holds)
		return;
	client->conn.again.run = client_free;
	loop_defer_last(this_loop, &client->conn.again);
}

void client_stop_lingering(struct client *client)
{
	list_remove(&client->node);
	conn_close(&client->conn);
	if (client->is_console && client->shard)
		proxy_state.consoles--;
	uncount_socket();
	client_drop(client);
}

static void ignore_input(struct conn *conn)
{
	(void)conn;
}

static void linger_drained(struct conn *conn)
{
	client_stop_lingering(client_of(conn));
}

static void linger_closed(struct conn *conn, const char *why)
{
	(void)why;
	linger_drained(conn);
}

static const struct conn_ops lingering_ops = {
	.input = ignore_input, .closed = linger_closed, .drained = linger_drained};

static bool has_unsent_request(const struct client *client)
{
	return client->state == CLIENT_READY && !client_is_attached(client) &&
	       (client->link == LINK_QUEUED || client->front.recognised);
}

void client_depart(struct client *client)
{
	client->state = CLIENT_CLOSED;
	list_remove(&client->node);
	link_events->client_closing(client);
	if (client->shard)
		client->shard->pool->clients--;
	if (client->counted) {
		client->database->clients--;
		client->user->clients--;
	}
	if (client->conn.handshaking || conn_written(&client->conn)) {
		client_stop_lingering(client);
		return;
	}
	client->conn.ops = &lingering_ops;
	client->request_time = worker_now();
	conn_pause(&client->conn);
	conn_output(&client->conn);
	list_append(&this_worker->lingering, &client->node);
}

static void close_because(struct client *client, const char *sqlstate, const char *reason)
{
	if (has_unsent_request(client))
		link_events->request_refused(client, client->statement, sqlstate);
	if (worker_settings()->log_disconnections && !client->is_probe)
		client_log(client, LEVEL_LOG, "closing because: %s (age=%llds)", reason,
		           (long long)((worker_now() - client->connect_time) / USEC_PER_SEC));
	client_depart(client);
}

void client_close(struct client *client, const char *format, ...)
{
	char reason[REASON_MAX];
	va_list args;

	if (client->state == CLIENT_CLOSED)
		return;
	va_start(args, format);
	vsnprintf(reason, sizeof reason, format, args);
	va_end(args);
	close_because(client, SQLSTATE_CONNECTION_LOST, reason);
}

void client_fatal_detail(struct client *client, const char *sqlstate, const char *text, const char *detail)
{
	const struct server *server = client->server;

	if (client->state == CLIENT_CLOSED)
		return;
	/* In the middle of a row, the error would be read as part of it. */
	if (!server || server->client != client || !server->passing || server->dropping)
		build_detailed_error(client_output(client), "FATAL", sqlstate ? sqlstate : SQLSTATE_POOLER, text,
		                     detail);
	if (worker_settings()->log_pooler_errors)
		client_log(client, LEVEL_WARNING, "pooler error: %s", text);
	close_because(client, sqlstate ? sqlstate : SQLSTATE_POOLER, text);
}

void client_fatal(struct client *client, const char *sqlstate, const char *format, ...)
{
	char text[REASON_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	client_fatal_detail(client, sqlstate, text, NULL);
}

void client_lost(struct client *client, const char *why)
{
	const struct conn *conn = &client->conn;
	size_t len = buf_len(&conn->in);

	/* Requests that were sent before a proper goodbye run, as they would on a direct connection. */
	if (!why && (client->link != LINK_NONE || client->waits & WAIT_SCAN) && len > client->passing &&
	    lookahead_finds_terminate(buf_bytes(&conn->in) + client->passing, len - client->passing))
		client->hung_up = true;
	else if (why && !conn->broken)
		client_fatal(client, "53200", "%s after %zu bytes of a message", why, len);
	else if (why)
		client_close(client, "client connection failed: %s", why);
	else
		client_close(client, "client unexpected eof");
}

/* For a socket that has been counted. NULL if it was closed. */
static struct client *client_new(int fd, uint64_t id)
{
	struct client *client = this_worker->closing ? NULL : calloc(1, sizeof *client);

	if (!client) {
		close(fd);
		uncount_socket();
		return NULL;
	}
	conn_init(&client->conn, link_events->client_ops);
	list_init(&client->waiter.link);
	list_append(&this_worker->logins, &client->node);
	client->holds = 1;
	client->id = id;
	client->connect_time = client->request_time = worker_now();
	if (conn_open(&client->conn, fd) && link_events->client_made(client))
		return client;
	client_close(client, "could not set up the socket: %m");
	return NULL;
}

void client_accept(int fd)
{
	struct client *client = client_new(fd, ++client_last_id);

	if (!client)
		return;
	if (address_of_peer(&client->address, fd) && socket_tune(fd, client->address.any.sa_family, worker_settings()))
		link_events->client_accepted(client);
	else
		client_close(client, "could not set up the socket: %m");
}

struct client *client_adopt_socket(int fd, uint64_t id)
{
	this_worker->clients++;
	proxy_state.clients++;
	return client_new(fd, id);
}

void client_become_ready(struct client *client)
{
	build_ready(client_output(client), 'I');
	client->state = CLIENT_READY;
	client->query_start = client->xact_start = 0;
	client->request_time = worker_now();
}

static void enter_pool(struct client *client, struct pool *pool, enum client_state state)
{
	client->shard = shard_get(pool);
	client->state = state;
	client->conn.ops = link_events->client_ops;
	list_remove(&client->node);
	list_append(&client->shard->clients, &client->node);
	pool->clients++;
	if (client->is_console)
		proxy_state.consoles++;
}

void client_admit(struct client *client, struct pool *pool)
{
	enter_pool(client, pool, CLIENT_GREETING);
	link_events->client_admitted(client);
	conn_schedule(&client->conn);
}

void client_readmit(struct client *client, struct pool *pool)
{
	enter_pool(client, pool, CLIENT_READY);
	conn_schedule(&client->conn);
}

void client_resume(struct client *client, enum client_wait reason)
{
	client->waits &= (uint16_t)~reason;
	if (!client->waits && client->state != CLIENT_CLOSED)
		conn_schedule(&client->conn);
}

HOT void client_check_shutdown(struct client *client)
{
	const struct server *server = client->server;

	if (proxy_state.shutdown != PROXY_DRAIN || client->is_console || client->state != CLIENT_READY ||
	    client->query_start || client->begin || client->replication || client->link == LINK_QUEUED ||
	    (server && !exchange_idle(&server->exchange)))
		return;
	if (!buf_len(&client->conn.in))
		client_fatal(client, "57P01", "pooler is shutting down");
}
