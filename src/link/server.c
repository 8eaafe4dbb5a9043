#include "link/server.h"

#include <stdio.h>
#include <unistd.h>

#include "base/hot.h"
#include "link/link.h"
#include "link/send.h"
#include "link/server_vacancy.h"
#include "pool/growth.h"
#include "pool/host.h"
#include "pool/slots.h"
#include "pool/workers.h"
#include "wire/build.h"

/* A backend that sends this much after it was told to go is made to notice, by closing the socket. */
enum { CLOSING_BYTES_MAX = 1024 * 1024 };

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

HOT void server_set_state(struct server *server, enum server_state state)
{
	if (server->state == SERVER_IDLE)
		shard_take_idle(server->shard, &server->pooled);
	server->shard->coming -= is_coming(server);
	server->state = state;
	if (state == SERVER_BEING_CANCELED || state == SERVER_CLOSING)
		pooled_set_aside(server->shard, &server->pooled);
	server->shard->coming += is_coming(server);
}

struct server *server_take(struct pooled *pooled)
{
	struct server *server = server_of_pooled(pooled);

	server->state = SERVER_ACTIVE;
	return server;
}

HOT struct server *server_acquire(struct shard *shard, struct waiter *waiter)
{
	struct pooled *pooled = shard_acquire(shard, waiter);

	return pooled ? server_take(pooled) : NULL;
}

void server_resume_reading(struct server *server)
{
	if (server->conn.paused) {
		conn_unpause(&server->conn);
		conn_schedule(&server->conn);
	}
}

static void server_free(struct task *task)
{
	struct server *server = container_of(task, struct server, conn.again);

	link_events->server_freeing(server);
	exchange_free(&server->exchange);
	conn_destroy(&server->conn);
	host_drop(server->full_host);
	pool_drop(server->shard->pool);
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

void server_outwait_cancels(struct server *server)
{
	conn_cork(&server->conn, true);
}

void server_cancel_done(struct server *server)
{
	if (!--server->cancels)
		conn_cork(&server->conn, false);
	server_drop(server);
	if (!server->cancels && server->client && (server->client->waits & WAIT_CANCEL || server->client->canceled))
		client_resume(server->client, WAIT_CANCEL);
	if (!server->cancels && server->state == SERVER_BEING_CANCELED)
		server_release(server);
}

void server_finish_closing(struct server *server)
{
	conn_close(&server->conn);
	server_set_state(server, SERVER_CLOSED);
	shard_close(server->shard, &server->pooled);
	free_if_unheld(server);
}

static void closing_input(struct conn *conn)
{
	struct server *server = server_of(conn);

	server->streamed += buf_len(&conn->in);
	buf_consume(&conn->in, buf_len(&conn->in));
	if (server->streamed > CLOSING_BYTES_MAX)
		server_finish_closing(server);
}

static void closing_closed(struct conn *conn, const char *why)
{
	(void)why;
	server_finish_closing(server_of(conn));
}

static const struct conn_ops closing_ops = {.input = closing_input, .closed = closing_closed};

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
	server->streamed = 0;
	server->pooled.last_used = worker_now();
	server->abandoned = running && !server->said_fatal;
	if (server->abandoned && !this_worker->closing)
		link_events->server_abandoned(server);
}

static void count_working(struct server *server, int change)
{
	struct host *host = slots_host(&server->pooled);

	server->shard->pool->working += change;
	if (host)
		host->working += change;
}

static void close_quietly(struct server *server, const char *client_error)
{
	bool logging_in = server->state == SERVER_LOGIN;
	bool running = server->exchange.count, shared = server->state == SERVER_SHARED;

	if (logging_in)
		link_events->login_aborted(server);
	else
		count_working(server, -1);
	server->retired = true;
	server_end_vacancies(server);
	server_set_state(server, SERVER_CLOSING);
	server->torn |= logging_in;
	link_events->server_closing(server, shared, client_error ? client_error : crashed);
	say_goodbye(server, running && !logging_in);
	shard_schedule(server->shard);
}

void server_close(struct server *server, const char *client_error, const char *format, ...)
{
	char reason[1024];
	va_list args;

	if (!server_is_open(server))
		return;
	va_start(args, format);
	vsnprintf(reason, sizeof reason, format, args);
	va_end(args);
	if (worker_settings()->log_disconnections)
		server_log(server, LEVEL_LOG, "closing because: %s (age=%llds)", reason,
		           (long long)((worker_now() - server->connect_time) / USEC_PER_SEC));
	close_quietly(server, client_error);
}

void server_lost(struct server *server, const char *why)
{
	server_close(server, NULL, why ? "%s (%s)" : "%s", crashed, why);
}

static struct server *server_new(struct shard *shard)
{
	struct server *server = calloc(1, sizeof *server);

	if (!server)
		return NULL;
	conn_init(&server->conn, link_events->server_ops);
	server->shard = shard;
	server->id = ++ids_given;
	server->connect_time = server->pooled.last_used = worker_now();
	server->generation = pool_hold(shard->pool)->database->generation;
	server->jitter = (uint16_t)XXH3_64bits_withSeed(&server->id, sizeof server->id, (uint64_t)worker_now());
	server->exchange.status = 'I';
	return server;
}

void pooled_open(struct shard *shard, struct waiter *dedicated)
{
	struct client *replicator = dedicated ? client_of_waiter(dedicated) : NULL;
	struct server *server = server_new(shard);

	if (!server) {
		slots_give_back(shard);
		if (replicator)
			client_fatal(replicator, NULL, "out of memory");
		shard_refuse(shard, 0, INT64_MAX, SQLSTATE_POOLER, "out of memory");
		return;
	}
	server->retired = replicator != NULL;
	shard_add(shard, &server->pooled);
	if (replicator) {
		server->replication = replicator->replication;
		client_granted(replicator, server);
		client_wait(replicator, WAIT_DIAL);
	}
	shard->coming += is_coming(server);
	if (link_events->server_made(server))
		link_events->server_wanted(server);
	else
		server_login_failed(server, NULL, "out of memory");
}

struct server *server_adopt_socket(struct shard *shard, struct host *host, int fd)
{
	struct server *server = server_new(shard);

	if (!server) {
		close(fd);
		return NULL;
	}
	shard_adopt(shard, &server->pooled, host);
	shard->coming += is_coming(server);
	if (!conn_open(&server->conn, fd) || !link_events->server_made(server)) {
		server_close(server, NULL, "out of memory");
		return NULL;
	}
	server->pooled.ready_at = worker_now();
	server_set_state(server, SERVER_ACTIVE);
	count_working(server, 1);
	shard->pool->ever_worked = true;
	return server;
}

void server_depart(struct server *server)
{
	close_quietly(server, NULL);
}

void server_logged_in(struct server *server)
{
	struct pool *pool = server->shard->pool;
	struct host *host = slots_host(&server->pooled);

	if (host)
		host->failing = false;
	host_drop(server->full_host);
	server->full_host = NULL;
	server->conn.ops = link_events->server_ops;
	server->pooled.ready_at = server->pooled.last_used = worker_now();
	server_set_state(server, SERVER_ACTIVE);
	count_working(server, 1);
	pool->ever_worked = true;
	link_events->server_ready(server);
	if (buf_len(&server->conn.in))
		conn_schedule(&server->conn);
	if (server->client) {
		client_resume(server->client, WAIT_DIAL);
		return;
	}
	pool->failures = 0;
	shard_schedule(server->shard);
	server_release(server);
}

void server_login_failed(struct server *server, const char *sqlstate, const char *message)
{
	if (server->full_host && !server->client) {
		growth_note_full_host(server->shard, host_hold(server->full_host));
		close_quietly(server, NULL);
		return;
	}
	if (server->full_host && !sqlstate)
		message = "no more connections allowed (max_host_connections)";
	if (sqlstate)
		log_warning("server login failed: FATAL %s", message);
	/* What a replication connection is refused says nothing about the pool's ordinary ones. */
	if (server->client)
		client_fatal(server->client, sqlstate, "%s", message);
	else
		growth_note_failure(server->shard, server->generation, server->connect_time, sqlstate, message);
	server_close(server, NULL, "%s", message);
}

bool server_close_needed(const struct server *server)
{
	return server->close_needed || server->generation != server->shard->pool->database->generation;
}

/* A reload may have lowered a limit. */
static bool is_surplus_on_host(const struct server *server)
{
	int limit = worker_settings()->max_host_connections;
	const struct host *host = limit ? slots_host(&server->pooled) : NULL;

	return host && host->working > limit;
}

const char *server_expired(const struct server *server)
{
	const struct shard *shard = server->shard;
	const struct pool_settings *settings = &shard->settings;
	usec_t lifetime = settings->server_lifetime - (settings->server_lifetime / 10 * (server->jitter >> 8) >> 8);

	if (shard_paused(shard))
		return "pause mode";
	if (server_close_needed(server))
		return "close_needed";
	if (server->conn.tunnelled)
		return "its encryption is with an earlier process";
	if (proxy_state.shutdown == PROXY_WAIT_FOR_SERVERS)
		return "server shutting down";
	if (worker_now() - server->connect_time >= lifetime && (server->pooled.used || lifetime > USEC_PER_SEC / 2))
		return "server lifetime over";
	if (settings->pool_size && shard->pool->working > settings->pool_size + settings->reserve_pool_size)
		return "too many servers in the pool";
	if (is_surplus_on_host(server))
		return "too many servers on the host";
	if (database_is_vacated(shard->pool->database) && !shard_first_waiter(shard))
		return "database is being dropped, renamed or copied";
	return NULL;
}

void server_retire(struct server *server)
{
	server->close_needed = true;
	server->retired = true;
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

void pooled_check(struct pooled *pooled)
{
	struct server *server = server_of_pooled(pooled);
	const char *query = worker_settings()->server_check_query;

	server_set_state(server, SERVER_TESTED);
	send_query(server, strcmp(query, "<empty>") == 0 ? "" : query, &upkeep);
}

void server_release(struct server *server)
{
	const char *expired;

	if (!server_is_open(server))
		return;
	server_end_vacancies(server);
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
		send_query(server, worker_settings()->server_reset_query, &upkeep);
		link_events->server_reset(server);
	} else {
		server_set_state(server, SERVER_IDLE);
		shard_put_idle(server->shard, &server->pooled);
	}
}

void pooled_close(struct pooled *pooled, const char *reason)
{
	server_close(server_of_pooled(pooled), NULL, "%s", reason);
}

void pooled_review(struct pooled *pooled)
{
	const char *expired = server_expired(server_of_pooled(pooled));

	if (expired)
		pooled_close(pooled, expired);
}

bool pooled_is_reusable(const struct pooled *pooled)
{
	const struct server *server = container_of(pooled, const struct server, pooled);
	const struct pool *pool = container_of(pooled->slot.quotas[QUOTA_POOL], const struct pool, quota);

	return !server->retired && server->generation == pool->database->generation;
}

/* Nothing on this thread may still point to it, or have left a write half done. */
bool pooled_can_move(const struct pooled *pooled)
{
	const struct server *server = container_of(pooled, const struct server, pooled);

	return !server->holds && !buf_len(&server->conn.out) && !server->conn.blocked;
}

static void arrive(struct mail *mail)
{
	struct server *server = container_of(mail, struct server, move);

	shard_receive(shard_get(server->shard->pool), &server->pooled);
	if (conn_attach(&server->conn))
		server_release(server);
	else
		server_close(server, NULL, "out of memory");
}

void pooled_move(struct pooled *pooled, struct shard *to)
{
	struct server *server = server_take(pooled);

	conn_detach(&server->conn);
	server->shard = to;
	server->move.run = arrive;
	loop_post(&to->worker->loop, &server->move);
}
