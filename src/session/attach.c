/* Gives a server the settings of the client that has just taken it. */
#include "base/hot.h"
#include "catalog/watch.h"
#include "session/restore.h"
#include "session/work.h"
#include "wire/build.h"

#include <stdio.h>
#include <stdlib.h>

/* None of these needs a privilege. */
const char WIPE_SQL[] = "RESET statement_timeout;SET SESSION AUTHORIZATION DEFAULT;RESET ROLE;RESET ALL;";

/* Under a shorter statement_timeout, a preface might be cancelled. */
#define RIDING_TIMEOUT_MIN (500 * USEC_PER_MSEC)

/* Each is tried when the one before has failed. */
enum restore_attempt {
	ATTEMPT_DIFFERENCE,
	ATTEMPT_FROM_SCRATCH, /* a failure now is not the last client's doing */
	ATTEMPT_AS_ROLE,      /* the client may have changed a setting with the privileges of its role */
};

struct restore {
	struct errand errand;
	const struct params *target;
	enum restore_attempt attempt;
	bool borrowed;
	bool rides; /* its client's request has been sent behind it */
	char sqlstate[6];
	char message[256];
};

/* Discards the replies: what counts is the ParameterStatus. */
static struct errand naming = {.kind = ERRAND_RESTORE};

static bool is_surprised(const struct server *server)
{
	return server->session->surprises != catalog_surprises(server->shard->pool->database);
}

HOT bool session_matches(const struct server *server, const struct client *client)
{
	const struct client_session *session = client->session;

	return server->session->params == session->params && !server->session->tainted && !is_surprised(server) &&
	       strcmp(server->session->application_name, session->application_name) == 0;
}

static bool send_sql(struct server *server, struct buf *sql, struct errand *errand, bool as_preface)
{
	const char *text = buf_string(sql);

	if (!text)
		session_out_of_memory(server);
	else if (as_preface)
		send_preface(server, text, errand);
	else
		send_query(server, text, errand);
	buf_free(sql);
	return text != NULL;
}

static void server_rename(struct server *server, const char *name, bool as_preface)
{
	struct buf sql = {0};

	buf_add_text(&sql, "SET application_name=");
	put_sql_literal(&sql, name);
	buf_add_text(&sql, ";");
	send_sql(server, &sql, as_preface ? NULL : &naming, as_preface);
}

static void restore_free(struct restore *restore)
{
	params_assign(&restore->target, NULL);
	free(restore);
}

static void restore_send(struct restore *restore, struct server *server)
{
	const struct server_session *session = server->session;
	const char *name = server->client ? server->client->session->application_name : session->application_name;
	bool wipes = session->tainted || restore->attempt != ATTEMPT_DIFFERENCE;
	struct buf sql = {0};

	/* A serializable snapshot can be refused or have to wait. */
	if (wipes || params_get(session->params, "default_transaction_isolation"))
		buf_add_text(&sql, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;");
	if (wipes)
		buf_add_text(&sql, WIPE_SQL);
	if (wipes || strcmp(name, session->application_name) != 0)
		restore_one(&sql, APPLICATION_NAME, name, 0);
	restore_difference(&sql, wipes ? NULL : session->params, restore->target,
	                   (restore->attempt == ATTEMPT_AS_ROLE ? RESTORE_AS_ROLE : 0) |
	                           (session->lacks_set_config ? RESTORE_BY_SET : 0));
	session_count(restores);
	if (!send_sql(server, &sql, &restore->errand, restore->rides))
		restore_free(restore);
}

static void restore_reply(struct errand *errand, struct server *server, struct owed *owed,
                          const struct message *message)
{
	struct restore *restore = container_of(errand, struct restore, errand);

	(void)server;
	(void)owed;
	if (message->type != 'E')
		return;

	const char *sqlstate = error_field(message_body(message), 'C');
	const char *text = error_field(message_body(message), 'M');
	(void)snprintf(restore->sqlstate, sizeof(restore->sqlstate), "%s", sqlstate ? sqlstate : SQLSTATE_POOLER);
	(void)snprintf(restore->message, sizeof(restore->message), "%s", text ? text : "");
}

static uint64_t hash_names(const struct params *set)
{
	uint64_t hash = 1;

	for (struct param p = {0}; params_next(set, &p);)
		hash = XXH3_64bits_withSeed(p.name, strlen(p.name), hash);
	return hash;
}

/* The client's sets take the server's spelling, or they would differ from its set at every checkout. */
static void restore_succeeded(const struct restore *restore, struct server *server)
{
	struct server_session *session = server->session;
	struct client *client = restore->borrowed ? NULL : server->client;

	params_assign(&session->params, restore->target);
	session->tainted &= restore->rides;
	if (!params_respell(&session->params, session->reported)) {
		session_out_of_memory(server);
		return;
	}
	if (!client)
		return;
	if (client->session->login == restore->target && restore->target != session->params) {
		pool_learn_spelling(server->shard->pool, restore->target, session->params);
		params_assign(&client->session->login, session->params);
	}
	params_assign(&client->session->params, session->params);
	if (!restore->rides) {
		client->session->proven_names =
			restore->attempt == ATTEMPT_DIFFERENCE ? hash_names(restore->target) : 0;
		return;
	}
	client_tell(client, session->reported);
	if (session->work) {
		params_assign(&session->work->params_before, session->params);
		params_assign(&session->work->reported_before, session->reported);
	}
}

static bool is_worth_repeating(const struct restore *restore)
{
	return restore->attempt == ATTEMPT_DIFFERENCE ||
	       (restore->attempt == ATTEMPT_FROM_SCRATCH && strcmp(restore->sqlstate, "42501") == 0);
}

/* Whether an earlier client may be to blame: its statement_timeout is too short even to be undone, or it has used a
 * temporary table, after which nothing can change temp_buffers. */
static bool is_spoilt(const struct server *server, const struct restore *restore)
{
	return server->session->used &&
	       (strcmp(restore->sqlstate, SQLSTATE_CANCELED) == 0 || params_get(restore->target, "temp_buffers"));
}

static void restore_failed(const struct restore *restore, struct server *server)
{
	if (restore->borrowed) {
		server_close(server, NULL, "could not restore settings: %s", restore->message);
	} else if (server->client && !client_is_attached(server->client) && is_spoilt(server, restore)) {
		server->session->spoilt = true;
	} else if (server->client) {
		client_fatal(server->client, restore->sqlstate, "%s", restore->message);
	}
}

static bool lacks_set_config(const struct restore *restore, const struct server *server)
{
	return !server->session->lacks_set_config && strcmp(restore->sqlstate, "42501") == 0 &&
	       strstr(restore->message, "set_config");
}

static void restore_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct restore *restore = container_of(errand, struct restore, errand);
	bool may_retry = !restore->rides && !restore->borrowed && server->client;

	if (owed->flags & OWED_SKIPPED) {
		server->session->tainted = true;
	} else if (!(owed->flags & OWED_FAILED)) {
		restore_succeeded(restore, server);
	} else if (may_retry && lacks_set_config(restore, server)) {
		server->session->lacks_set_config = true;
		restore_send(restore, server);
		return;
	} else if (may_retry && is_worth_repeating(restore)) {
		restore->attempt++;
		restore_send(restore, server);
		return;
	} else {
		restore_failed(restore, server);
	}
	restore_free(restore);
}

static void restore_start(struct server *server, const struct params *target, bool borrowed, bool rides)
{
	struct restore *restore = calloc(1, sizeof(*restore));

	if (!restore) {
		session_out_of_memory(server);
		return;
	}
	restore->errand = (struct errand){.reply = restore_reply, .finished = restore_finished, .kind = ERRAND_RESTORE};
	restore->borrowed = borrowed;
	restore->rides = rides;
	/* There is no second try, since the borrower's requests follow at once. */
	if (borrowed && server->session->used)
		restore->attempt = ATTEMPT_FROM_SCRATCH;
	params_assign(&restore->target, target);
	restore_send(restore, server);
}

void session_borrow(struct server *server, const struct params *params)
{
	const struct params *target = params ? params : server->session->login;

	if (server->session->params != target || server->session->tainted)
		restore_start(server, target, true, false);
}

void client_restore(struct client *client)
{
	restore_start(client->server, client->session->params, false, false);
	client_await_replies(client);
}

static bool has_short_timeout(const struct params *set)
{
	usec_t timeout = params_duration(set, "statement_timeout");

	return timeout && timeout < RIDING_TIMEOUT_MIN;
}

/* Whether a server might refuse these settings at first, and take them at another attempt. */
static bool may_need_attempts(const struct params *set)
{
	for (struct param p = {0}; params_next(set, &p);)
		if (name_list_has("role session_authorization", p.name) || restore_calls_function(p.name, p.value))
			return true;
	return false;
}

bool session_allows_preface(const struct client *client, const struct request *first)
{
	if (!first || !first->shape || client->begin == BEGIN_FAILED || !strchr("QPB", first->message.type))
		return false;

	enum sql_kind kind = first->shape->class.kind;
	return kind != SQL_KIND_EMPTY && kind != SQL_KIND_COMMIT && kind != SQL_KIND_ROLLBACK &&
	       kind != SQL_KIND_ROLLBACK_TO && kind != SQL_KIND_DISCARD &&
	       !has_short_timeout(client->server->session->params) && !has_short_timeout(client->session->params);
}

/* A restore that fails in front of a request cannot be tried again. Nor would the request be stopped if a cleaning in
 * front of the restore failed. */
static bool may_ride(const struct client *client, const struct request *first)
{
	const struct client_session *session = client->session;
	const struct params *from = client->server->session->params, *to = session->params;

	if (client->server->exchange.count || !session_allows_preface(client, first))
		return false;
	if (!session->accepted && session->login != client->server->session->login)
		return false;
	if (params_get(from, "temp_buffers") || params_get(to, "temp_buffers"))
		return false;
	return session->proven_names == hash_names(to) ||
	       (!may_need_attempts(to) && !params_get(from, "session_authorization"));
}

static bool restore_first(struct client *client, const struct request *first)
{
	struct server *server = client->server;

	if (!may_ride(client, first)) {
		client_restore(client);
		return false;
	}
	restore_start(server, client->session->params, false, true);
	server->session->used = true;
	server->session->tainted = false;
	return client->server;
}

static bool sets_temp_buffers(const struct request *request)
{
	return request && shape_effects(request->shape) & SQL_EFFECT_SETTING && request->text &&
	       request->text_len < LARGE_TEXT && strcasestr(request->text, "temp_buffers");
}

/* Whether the client must try another server. */
static bool is_unfit(struct server *server, const struct request *first)
{
	struct server_session *session = server->session;

	if (!session->used)
		session->surprises = catalog_surprises(server->shard->pool->database);
	return session->spoilt || (session->may_have_used_temp && sets_temp_buffers(first)) ||
	       (is_surprised(server) && !session->pinned && !server_clean(server));
}

HOT bool session_attach(struct client *client, const struct request *first)
{
	struct client_session *session = client->session;
	struct server *server = client->server;

	if (!session->adopted && !client_adopt(client))
		return false;
	if (server->replication)
		return true;
	if (is_unfit(server, first)) {
		server_retire(server);
		client_release_server(client);
		conn_schedule(&client->conn);
		return false;
	}
	if (server->session->params != session->params || server->session->tainted)
		return restore_first(client, first);
	server->session->used = session->accepted = true;
	if (server->session->reported != session->reported)
		client_tell(client, server->session->reported);
	if (strcmp(server->session->application_name, session->application_name) == 0)
		return true;
	if (first && first->message.type == 'Q' && shape_effects(first->shape) == SQL_EFFECT_RENAME) {
		session->renaming = session->watching = true;
		session->renamed = false;
	} else {
		server_rename(server, session->application_name, session_allows_preface(client, first));
	}
	return client->server;
}
