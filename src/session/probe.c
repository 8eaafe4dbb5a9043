/* Asks a server, between transactions, for the settings and the held state that its client may have changed.
 * Every name in the SQL is qualified, since the client's search_path is in force. Text comes back as hexadecimal in
 * the server's encoding. A row of two columns is a setting, and a row of one is an answer about held state. */
#include "link/input.h"
#include "link/send.h"
#include "session/restore.h"
#include "session/work.h"
#include "sql/transaction.h"

#include <stdio.h>
#include <stdlib.h>

#define EQUALS " OPERATOR(pg_catalog.=) "
#define HEX(text) "pg_catalog.encode(pg_catalog.convert_to(" text ",pg_catalog.getdatabaseencoding()),'hex')"

/* In place of the value of a setting that pg_settings hides from the client's role, or that does not exist. */
#define UNSEEN "00"

enum { PROBE_TRIES = 2, CANCELED_PROBE_TRIES = 16 };

static const struct {
	uint16_t held;
	const char *from;
} holdings[] = {
	{SQL_EFFECT_TEMP,
         "pg_catalog.pg_depend WHERE refclassid" EQUALS "'pg_catalog.pg_namespace'::pg_catalog.regclass "
         "AND refobjid" EQUALS "pg_catalog.pg_my_temp_schema()"},
	{SQL_EFFECT_LISTEN, "pg_catalog.pg_listening_channels()"},
	{SQL_EFFECT_LOCK,
         "pg_catalog.pg_locks WHERE locktype" EQUALS "'advisory' AND pid" EQUALS "pg_catalog.pg_backend_pid()"},
	{SQL_EFFECT_CURSOR, "pg_catalog.pg_cursors WHERE is_holdable"},
};

struct probe {
	struct errand errand;
	uint16_t held;
	bool shows_timeout; /* the first row is statement_timeout, which is then switched off */
	bool timeout_shown;
	bool canceled;
};

/* Whether pg_settings says if the session has changed it. Custom settings and the role are not listed there. */
static bool is_listed(const char *name)
{
	return !strchr(name, '.') && strcmp(name, "role") != 0 && strcmp(name, "session_authorization") != 0;
}

static bool is_wanted(const struct server *server, const struct candidate *candidate)
{
	if (candidate->kind == CANDIDATE_LOCAL || work_knows(server->session->work, candidate))
		return false;
	if (candidate->forced || !params_get(server->session->reported, candidate->name))
		return true;
	/* ParameterStatus has given the value, but not that it is now the default. */
	return candidate->kind == CANDIDATE_RESET && is_listed(candidate->name) &&
	       params_get(server->session->params, candidate->name);
}

/* pg_settings is slow, so it is read only where a setting may be at its default. Taking such a value for the client's
 * own would make later restores set what the client may have no right to set. */
static void ask_for_settings(struct buf *sql, const struct server *server)
{
	const struct session_work *work = server->session->work;
	bool careful = work->unsure || work->builtin;
	struct buf names = {0};

	for (const struct candidate *candidate = work->candidates; candidate; candidate = candidate->hh.next) {
		if (!is_wanted(server, candidate))
			continue;
		careful |= candidate->kind != CANDIDATE_SET && is_listed(candidate->name);
		buf_add_text(&names, buf_len(&names) ? "," : "");
		restore_text(&names, candidate->name, "pg_catalog.pg_client_encoding()");
	}
	sql->failed |= names.failed;
	if (buf_len(&names)) {
		buf_add_text(sql, "SELECT " HEX("n") ",");
		buf_add_text(sql, careful ? "CASE WHEN name IS NULL AND n OPERATOR(pg_catalog.!~) "
		                            "'[.]|^role$|^session_authorization$' THEN '" UNSEEN "' "
		                            "WHEN name IS NULL OR source" EQUALS "'session' THEN "
		                          : "");
		buf_add_text(sql, HEX("pg_catalog.current_setting(n,true)"));
		buf_add_text(sql, careful ? " END" : "");
		buf_add_text(sql, " FROM pg_catalog.unnest(ARRAY[");
		buf_add(sql, buf_bytes(&names), buf_len(&names));
		buf_add_text(sql, "]) n");
		buf_add_text(sql,
		             careful ? " LEFT JOIN pg_catalog.pg_settings ON pg_catalog.lower(name)" EQUALS "n;" : ";");
	}
	if (work->builtin)
		buf_add_text(
			sql,
			"SELECT " HEX("name") "," HEX(
				"pg_catalog.current_setting(name)") " FROM pg_catalog.pg_settings WHERE source" EQUALS
								    "'session';");
	buf_free(&names);
}

static void ask_for_holdings(struct buf *sql, uint16_t suspected)
{
	for (size_t i = 0; i < lengthof(holdings); i++)
		if (suspected & holdings[i].held)
			buf_printf(sql, "SELECT %u FROM %s LIMIT 1;", holdings[i].held, holdings[i].from);
}

/* Reads a column into `out` as a string. NULL if it is null, or memory ran out. */
static const char *read_text(struct reader *row, struct buf *out, bool hex)
{
	struct reader column = read_column(row);
	const uint8_t *bytes = column.pos;
	size_t len = column.left;

	if (!bytes)
		return NULL;
	if (!hex)
		buf_add(out, bytes, len);
	for (size_t i = 0; hex && i + 1 < len; i += 2) {
		uint8_t byte = (uint8_t)strtoul((char[]){(char)bytes[i], (char)bytes[i + 1], 0}, NULL, 16);

		buf_add(out, &byte, 1);
	}
	return buf_string(out);
}

/* The server shows a real number with six digits, which would not set it to the same value again. */
static bool is_rounded_from(const char *shown, const char *exact)
{
	char rounded[2 * SQL_VALUE_SIZE], *unit;

	if (!shown || !exact || !strchr(exact, '.') || strlen(exact) <= strlen(shown))
		return false;

	double number = strtod(exact, &unit);
	(void)snprintf(rounded, sizeof rounded, "%g%s", number, unit);
	return strcmp(rounded, shown) == 0 && strtod(shown, NULL) != number;
}

static bool record_setting(struct server *server, const char *name, const char *value)
{
	const struct session_work *work = server->session->work;
	const struct candidate *candidate = work_find(work, name);

	/* The seed cannot be read, and the rest end with the transaction. */
	if (setting_is_fixed(name) || strcmp(name, APPLICATION_NAME) == 0 ||
	    name_list_has("seed transaction_isolation transaction_read_only transaction_deferrable", name))
		return true;
	/* Unlisted settings have no source to show, but this is what a RESET leaves of them. */
	if (candidate && candidate->kind == CANDIDATE_RESET && !work->unsure && !is_listed(name) &&
	    same_text(value, strcmp(name, "role") == 0 ? "none" : "") &&
	    !(server->client && params_get(server->client->session->login, name)))
		value = NULL;
	if (candidate && is_rounded_from(value, candidate->given))
		value = candidate->given;
	else if ((!candidate || !*candidate->given || work->unsure) &&
	         is_rounded_from(value, params_get(server->session->params, name)))
		return true;
	return params_set(&server->session->params, name, value);
}

static bool read_row(struct probe *probe, struct server *server, struct reader row)
{
	struct buf first = {0};
	struct buf second = {0};
	bool is_setting = read_u16(&row) == 2;
	const char *text = read_text(&row, &first, is_setting);
	const char *value = is_setting ? read_text(&row, &second, true) : NULL;
	bool ok = text && !second.failed && read_done(&row);

	if (ok && is_setting) {
		char name[SQL_SETTING_NAME_SIZE];

		setting_fold(name, text);
		if (buf_len(&second) && !*value)
			server->session->tainted = true;
		else if (!probe->shows_timeout || strcmp(name, "statement_timeout") != 0)
			ok = record_setting(server, name, value);
	} else if (ok && probe->shows_timeout && !probe->timeout_shown) {
		probe->timeout_shown = true;
		ok = record_setting(server, "statement_timeout", text);
	} else if (ok) {
		probe->held |= (uint16_t)strtoul(text, NULL, 10);
	}
	buf_free(&first);
	buf_free(&second);
	return ok;
}

static void probe_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct probe *probe = container_of(errand, struct probe, errand);

	(void)owed;
	if (message->type == 'E')
		probe->canceled = same_text(error_field(message_body(message), 'C'), SQLSTATE_CANCELED);
	if (message->type == 'D' && server->session->work->asked && !read_row(probe, server, message_body(message)))
		server->session->work->lost = true;
}

static void probe_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct probe *probe = container_of(errand, struct probe, errand);
	struct session_work *work = server->session->work;
	uint16_t held = probe->held;
	int tries = probe->canceled ? CANCELED_PROBE_TRIES : PROBE_TRIES;

	free(probe);
	if (owed->flags & OWED_SKIPPED || !work->asked)
		return;
	if (owed->flags & OWED_FAILED) {
		/* A setting that the client's role may not read is left out of pg_settings, but may have changed. */
		work->unsure = server->session->tainted = true;
		if (++work->failed_probes < tries && probe_start(server))
			return;
		work->lost = true;
		held = work->suspected;
	}
	work_settle(server, held);
}

bool probe_start(struct server *server)
{
	struct session_work *work = server->session->work;
	struct buf questions = {0};
	struct buf sql = {0};

	ask_for_settings(&questions, server);
	ask_for_holdings(&questions, work->suspected);
	if (!buf_len(&questions) && !questions.failed)
		return false;

	/* A serializable snapshot can be refused or have to wait, and the client's timeout may be too short. */
	buf_add_text(&sql, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;");
	if (work->failed_probes)
		buf_add_text(&sql, "SHOW statement_timeout;SET LOCAL statement_timeout=0;");
	buf_add(&sql, buf_bytes(&questions), buf_len(&questions));

	const char *text = buf_string(&sql);
	struct probe *probe = text && !questions.failed ? calloc(1, sizeof(*probe)) : NULL;
	if (probe) {
		probe->errand = (struct errand){.reply = probe_reply, .finished = probe_finished, .kind = ERRAND_PROBE};
		work->asked = true;
		probe->shows_timeout = work->failed_probes;
		session_count(probes);
		send_query(server, text, &probe->errand);
	} else {
		session_out_of_memory(server);
	}
	buf_free(&questions);
	buf_free(&sql);
	return true;
}

static bool stays_outside_transactions(const struct shape *shape)
{
	return shape && shape->class.statements == 1 && shape->class.kind >= SQL_KIND_SELECT &&
	       shape->class.kind <= SQL_KIND_SHOW;
}

/* Whether the server will be outside a transaction once it has answered, whatever the answers are. */
static bool is_about_to_rest(const struct client *client, const struct request *last)
{
	const struct exchange *x = &client->server->exchange;

	if (client->begin || x->unsynced)
		return false;
	if (last->message.type == 'Q' && x->status != 'I') {
		enum sql_boundary boundary =
			sql_boundary_of(last->text, last->text_len, params_dialect(session_settings(client)));

		return x->count == 1 && (boundary == SQL_COMMIT || boundary == SQL_ROLLBACK);
	}
	for (uint32_t i = 0; i < x->count; i++) {
		const struct owed *owed = exchange_at(x, i);

		if (owed->errand ? owed->errand->kind != ERRAND_RESTORE && owed->request != 'D'
		                 : strchr("QEF", owed->request) && !stays_outside_transactions(owed->shape))
			return false;
	}
	return x->status == 'I' && !client->answered;
}

void session_sent(struct client *client, const struct request *request)
{
	struct session_work *work = client->server->session->work;

	if (!work || !shares_server(client) || client->session->renaming || client->link != LINK_ATTACHED ||
	    buf_len(&client->conn.in) || !is_about_to_rest(client, request))
		return;
	work->unsure |= request->shape && request->shape->class.kind == SQL_KIND_ROLLBACK;
	if (probe_start(client->server))
		client_await_replies(client);
}
