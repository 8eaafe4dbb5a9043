/* Gives a server the settings of the client that has just taken it. */
#include "session/restore.h"
#include "session/work.h"
#include "wire/build.h"

#include <stdio.h>
#include <stdlib.h>

/* None of these needs a privilege. */
const char WIPE_SQL[] = "RESET statement_timeout;SET SESSION AUTHORIZATION DEFAULT;RESET ROLE;RESET ALL;";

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
	char sqlstate[6];
	char message[256];
};

/* Discards the replies: what counts is the ParameterStatus. */
static struct errand naming = {.kind = ERRAND_RESTORE};

bool session_matches(const struct server *server, const struct client *client)
{
	const struct client_session *session = client->session;

	return server->session->params == session->params && !server->session->tainted &&
	       strcmp(server->session->application_name, session->application_name) == 0;
}

static bool send_sql(struct server *server, struct buf *sql, struct errand *errand)
{
	const char *text = buf_string(sql);

	if (text)
		send_query(server, text, errand);
	else
		session_out_of_memory(server);
	buf_free(sql);
	return text != NULL;
}

static void server_rename(struct server *server, const char *name)
{
	struct buf sql = {0};

	buf_add_text(&sql, "SET application_name=");
	put_sql_literal(&sql, name);
	send_sql(server, &sql, &naming);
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
		restore_one(&sql, APPLICATION_NAME, name);
	restore_difference(&sql, wipes ? NULL : session->params, restore->target, restore->attempt == ATTEMPT_AS_ROLE);
	session_count(restores);
	if (!send_sql(server, &sql, &restore->errand))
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

/* The client's sets take the server's spelling, or they would differ from its set at every checkout. */
static void restore_succeeded(const struct restore *restore, struct server *server)
{
	struct server_session *session = server->session;
	struct client *client = restore->borrowed ? NULL : server->client;

	params_assign(&session->params, restore->target);
	session->tainted = false;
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
		server_retire(server);
	} else if (server->client) {
		client_fatal(server->client, restore->sqlstate, "%s", restore->message);
	}
}

static void restore_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct restore *restore = container_of(errand, struct restore, errand);

	if (owed->flags & OWED_SKIPPED) {
		server->session->tainted = true;
	} else if (!(owed->flags & OWED_FAILED)) {
		restore_succeeded(restore, server);
	} else if (!restore->borrowed && server->client && is_worth_repeating(restore)) {
		restore->attempt++;
		restore_send(restore, server);
		return;
	} else {
		restore_failed(restore, server);
	}
	restore_free(restore);
}

static void restore_start(struct server *server, const struct params *target, bool borrowed)
{
	struct restore *restore = calloc(1, sizeof(*restore));

	if (!restore) {
		session_out_of_memory(server);
		return;
	}
	restore->errand = (struct errand){.reply = restore_reply, .finished = restore_finished, .kind = ERRAND_RESTORE};
	restore->borrowed = borrowed;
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
		restore_start(server, target, true);
}

void client_restore(struct client *client)
{
	restore_start(client->server, client->session->params, false);
	client_await_replies(client);
}

bool session_attach(struct client *client, const struct request *first)
{
	struct client_session *session = client->session;
	struct server *server = client->server;

	if (!session->adopted && !client_adopt(client))
		return false;
	if (server->replication)
		return true;
	if (server->session->spoilt) {
		client_release_server(client);
		conn_schedule(&client->conn);
		return false;
	}
	if (server->session->params != session->params || server->session->tainted) {
		client_restore(client);
		return false;
	}
	server->session->used = true;
	if (server->session->reported != session->reported)
		client_tell(client, server->session->reported);
	if (strcmp(server->session->application_name, session->application_name) == 0)
		return true;
	if (first && first->message.type == 'Q' && shape_effects(first->shape) == SQL_EFFECT_RENAME) {
		session->renaming = session->watching = true;
		session->renamed = false;
	} else {
		server_rename(server, session->application_name);
	}
	return client->server;
}
