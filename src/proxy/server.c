#include "proxy/server.h"

#include <stdio.h>

#include "proxy/batch.h"
#include "proxy/errand.h"
#include "proxy/proxy.h"
#include "proxy/reply.h"
#include "proxy/slots.h"
#include "proxy/supply.h"
#include "proxy/worker.h"
#include "wire/build.h"

/* A backend that sends this much after it was told to go is made to notice, by closing the socket. */
enum { CLOSING_BYTES_MAX = 1024 * 1024 };
/* How long a check counts for, where server_check_delay is shorter. */
#define CHECK_VALID USEC_PER_SEC

static const char crashed[] = "server conn crashed?";
static _Atomic uint64_t ids_given;

void server_log(const struct server *server, enum log_level level, const char *format, ...)
{
	const struct pool *pool = server->shard->pool;
	char subject[320], host[ADDRESS_TEXT];
	va_list args;

	if (!log_enabled(level))
		return;
	snprintf(subject, sizeof subject,
	         server->address.any.sa_family == AF_INET6 ? "S-%p: %s/%s@[%s]:%d" : "S-%p: %s/%s@%s:%d",
	         (const void *)server, pool->database->name, pool->user->name, address_host(&server->address, host),
	         address_port(&server->address));
	va_start(args, format);
	log_vwrite(level, subject, format, args);
	va_end(args);
}

static bool is_coming(const struct server *server)
{
	return (server->state == SERVER_LOGIN && !server->replication) || server->state == SERVER_TESTED;
}

void server_set_state(struct server *server, enum server_state state)
{
	if (server->state == SERVER_IDLE)
		shard_take_idle(server->shard, server);
	server->shard->coming -= is_coming(server);
	server->state = state;
	server->shard->coming += is_coming(server);
}

static void server_free(struct task *task)
{
	struct server *server = container_of(task, struct server, conn.again);

	rewrite_server_free(server);
	session_server_free(server);
	dial_server_free(server);
	statement_cache_clear(&server->statements);
	exchange_free(&server->exchange);
	conn_destroy(&server->conn);
	pool_drop(server->shard->pool);
	free(server->batch);
	free(server);
}

static void server_hold(struct server *server)
{
	if (!server->holds++ && server->state == SERVER_CLOSED)
		list_remove(&server->conn.again.link);
}

static void free_if_unheld(struct server *server)
{
	if (server->holds || server->state != SERVER_CLOSED)
		return;
	server->conn.again.run = server_free;
	loop_defer_last(this_loop, &server->conn.again);
}

static void server_drop(struct server *server)
{
	server->holds--;
	free_if_unheld(server);
}

void server_cancel_begin(struct server *server)
{
	server_hold(server);
	server->cancels++;
}

void server_cancel_done(struct server *server)
{
	server->cancels--;
	server_drop(server);
	if (!server->cancels && server->state == SERVER_BEING_CANCELED)
		server_release(server);
}

void server_finish_closing(struct server *server)
{
	struct shard *shard = server->shard;

	conn_close(&server->conn);
	server_set_state(server, SERVER_CLOSED);
	list_remove(&server->link);
	shard->shown.servers = --shard->server_count;
	slots_return(shard);
	free_if_unheld(server);
}

static struct server *server_of(struct conn *conn)
{
	return container_of(conn, struct server, conn);
}

static void closing_input(struct conn *conn)
{
	struct server *server = server_of(conn);

	server->reply_bytes += buf_len(&conn->in);
	buf_consume(&conn->in, buf_len(&conn->in));
	if (server->reply_bytes > CLOSING_BYTES_MAX)
		server_finish_closing(server);
}

static void closing_closed(struct conn *conn, const char *why)
{
	(void)why;
	server_finish_closing(server_of(conn));
}

static const struct conn_ops closing_ops = {.input = closing_input, .closed = closing_closed};

static void close_clients(struct server *server, const char *error)
{
	if (server->batched)
		batch_fail(server, error);
	else if (server->client && server->said_fatal)
		client_close(server->client, "%s", error);
	else if (server->client)
		client_fatal(server->client, NULL, "%s", error);
}

/* The slot is kept until the backend has closed its end, so that the server never sees more than the limit. */
static void say_goodbye(struct server *server, bool running)
{
	struct conn *conn = &server->conn;

	if (conn->fd < 0 || conn->ended || conn->broken || conn->connecting || conn->handshaking) {
		server_finish_closing(server);
		return;
	}
	if (!running && !server->torn)
		build_empty(conn_output(conn), 'X');
	conn->ops = &closing_ops;
	conn_unpause(conn);
	conn_finish(conn);
	server->reply_bytes = 0;
	server->request_time = worker_now();
	server->abandoned = running && !server->said_fatal;
	if (server->abandoned && !this_worker->closing)
		cancel_server(server);
}

void server_close(struct server *server, const char *client_error, const char *format, ...)
{
	bool logging_in = server->state == SERVER_LOGIN;
	bool running = server->exchange.count;
	char reason[1024];
	va_list args;

	if (server->state >= SERVER_CLOSING)
		return;
	va_start(args, format);
	vsnprintf(reason, sizeof reason, format, args);
	va_end(args);
	if (worker_settings()->log_disconnections)
		server_log(server, LEVEL_LOG, "closing because: %s (age=%llds)", reason,
		           (long long)((worker_now() - server->connect_time) / USEC_PER_SEC));
	if (logging_in)
		dial_abort(server);
	else
		server->shard->pool->working--;
	server_set_state(server, SERVER_CLOSING);
	server->torn |= logging_in;
	close_clients(server, client_error ? client_error : crashed);
	reply_abandon_all(server);
	say_goodbye(server, running && !logging_in);
	shard_schedule(server->shard);
}

static void on_closed(struct conn *conn, const char *why)
{
	server_close(server_of(conn), NULL, why ? "%s (%s)" : "%s", crashed, why);
}

static void on_drained(struct conn *conn)
{
	struct client *client = server_of(conn)->client;

	if (client)
		conn_schedule(&client->conn);
}

static const struct conn_ops server_ops = {.input = reply_input, .closed = on_closed, .drained = on_drained};

void server_open(struct shard *shard, struct client *replicator)
{
	struct server *server = calloc(1, sizeof *server);

	if (!server) {
		slots_return(shard);
		if (replicator)
			client_fatal(replicator, NULL, "out of memory");
		shard_refuse(shard, 0, INT64_MAX, SQLSTATE_POOLER, "out of memory");
		return;
	}
	conn_init(&server->conn, &server_ops);
	statement_cache_init(&server->statements);
	list_init(&server->idle_link);
	list_init(&server->resume.link);
	list_append(&shard->servers, &server->link);
	shard->shown.servers = ++shard->server_count;
	server->shard = shard;
	server->id = ++ids_given;
	server->connect_time = server->request_time = worker_now();
	server->generation = pool_hold(shard->pool)->database->generation;
	server->jitter = (uint16_t)XXH3_64bits_withSeed(&server->id, sizeof server->id, (uint64_t)worker_now());
	server->exchange.status = 'I';
	if (replicator) {
		server->replication = replicator->replication;
		client_granted(replicator, server);
		client_block(replicator);
	}
	shard->coming += is_coming(server);
	dial_start(server);
}

void server_logged_in(struct server *server)
{
	struct pool *pool = server->shard->pool;

	server->conn.ops = &server_ops;
	server->request_time = worker_now();
	server_set_state(server, SERVER_ACTIVE);
	pool->working++;
	pool->ever_worked = true;
	session_server_ready(server);
	if (buf_len(&server->conn.in))
		conn_schedule(&server->conn);
	if (server->client) {
		client_unblock(server->client);
		return;
	}
	pool->failures = 0;
	shard_schedule(server->shard);
	server_release(server);
}

void server_login_failed(struct server *server, const char *sqlstate, const char *message)
{
	/* What a replication connection is refused says nothing about the pool's ordinary ones. */
	if (server->client)
		client_fatal(server->client, sqlstate, "%s", message);
	else
		supply_note_failure(server, sqlstate, message);
	server_close(server, NULL, "%s", message);
}

bool server_close_needed(const struct server *server)
{
	return server->close_needed || server->generation != server->shard->pool->database->generation;
}

const char *server_expired(const struct server *server)
{
	const struct shard *shard = server->shard;
	const struct pool_settings *settings = &shard->settings;
	usec_t lifetime = settings->server_lifetime - (settings->server_lifetime / 10 * (server->jitter >> 8) >> 8);

	if (shard_paused(shard))
		return "pause mode";
	if (server_close_needed(server))
		return "database configuration changed";
	if (proxy_state.shutdown == PROXY_WAIT_FOR_SERVERS)
		return "server shutting down";
	if (worker_now() - server->connect_time >= lifetime && (server->used || lifetime > USEC_PER_SEC / 2))
		return "server lifetime over";
	if (settings->pool_size && shard->pool->working > settings->pool_size + settings->reserve_pool_size)
		return "too many servers in the pool";
	return NULL;
}

void server_retire(struct server *server)
{
	server->close_needed = true;
	if (server->state == SERVER_IDLE)
		server_close(server, NULL, "%s", server_expired(server));
}

static void upkeep_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	const char *text = message->type == 'E' ? error_field(message_body(message), 'M') : NULL;

	(void)errand, (void)owed;
	if (message->type == 'E')
		server_close(server, NULL, "test query failed: %s", text ? text : "");
}

static struct errand upkeep = {.reply = upkeep_reply};

bool server_needs_check(const struct server *server)
{
	const struct settings *settings = worker_settings();
	usec_t idle = worker_now() - server->request_time;

	return idle >= settings->server_check_delay && *settings->server_check_query &&
	       !(server->checked && idle < CHECK_VALID) && (server->used || settings->server_check_delay > 0);
}

void server_check(struct server *server)
{
	const char *query = worker_settings()->server_check_query;

	server_set_state(server, SERVER_TESTED);
	server->checked = true;
	errand_query(server, strcmp(query, "<empty>") == 0 ? "" : query, &upkeep);
}

void server_release(struct server *server)
{
	const char *expired;

	if (server->state >= SERVER_CLOSING)
		return;
	if (server->exchange.count) {
		server_set_state(server, SERVER_TESTED);
	} else if (!exchange_idle(&server->exchange) || server->passing) {
		server_close(server, NULL, "unclean server");
	} else if ((expired = server_expired(server))) {
		server_close(server, NULL, "%s", expired);
	} else if (server->cancels) {
		server_set_state(server, SERVER_BEING_CANCELED);
	} else if (server->needs_reset && *worker_settings()->server_reset_query) {
		server->needs_reset = false;
		server_set_state(server, SERVER_TESTED);
		errand_query(server, worker_settings()->server_reset_query, &upkeep);
		session_server_reset(server);
	} else {
		shard_put_idle(server->shard, server);
	}
}

/* Finds out whether a failed COPY has left Syncs to be answered; see wire/exchange.h. */
static void send_fence(struct server *server)
{
	static struct errand discard;

	server_expect(server, 'C', &discard);
	build_target(server_output(server), 'C', 'S', STATEMENT_PREFIX);
	server_expect(server, 'S', &discard);
	build_empty(server_output(server), 'S');
}

/* Whether the greeting or the request that the server was taken for has yet to reach it. */
static bool is_about_to_attach(const struct client *client)
{
	return !client->attached && client->query_start && (!client->greeted || buf_len(&client->conn.in));
}

static void settle_client(struct server *server, struct client *client)
{
	const struct exchange *x = &server->exchange;

	if (client->awaiting) {
		client->awaiting = false;
		conn_schedule(&client->conn);
	}
	if ((client->passing && !client->dropping) || is_about_to_attach(client) || x->unsynced)
		return;
	if (x->spare) {
		send_fence(server);
		return;
	}
	if (!client->blocks && !buf_len(&client->conn.in))
		client->query_start = 0;
	if (x->status != 'I' || client->replication)
		return;
	client->xact_start = client->query_start;
	if (client->attached && client->shard->settings.pool_mode == POOL_SESSION) {
		if (worker_settings()->server_fast_close && server_close_needed(server))
			server_close(server, "database configuration changed", "database configuration changed");
	} else if (!client->attached || session_release(client)) {
		client_release_server(client);
	}
	if (client->answered)
		client_check_shutdown(client);
}

void server_settle(struct server *server)
{
	if (server->exchange.count || server->passing || server->batched)
		return;
	if (server->state == SERVER_TESTED)
		server_release(server);
	else if (server->client && server->state == SERVER_ACTIVE)
		settle_client(server, server->client);
}
