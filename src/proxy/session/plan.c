/* Decides which statements must go around a client's own, so that it acts as on the client's own connection. */
#include "proxy/session/restore.h"
#include "proxy/session/step.h"
#include "wire/build.h"

enum { SERVER_STATEMENTS_MAX = 256 };

/* Whether SQL PREPARE is followed, as opposed to being left to the server. */
static bool follows_statements(const struct client *client)
{
	return session_mode(client->server) != SESSION_STATE_IGNORE &&
	       client->shard->settings.pool_mode != POOL_SESSION;
}

static void put_name(struct buf *sql, const char *name, struct sql_dialect dialect)
{
	put_u8(sql, '"');
	for (size_t len = strlen(name), step; len; name += step, len -= step) {
		step = sql_char_length(dialect, name, len);
		buf_add(sql, name, step);
		if (*name == '"')
			put_u8(sql, '"');
	}
	put_u8(sql, '"');
}

static void add_deallocate(struct step *step, const struct client *client, const struct sql_effect *effect,
                           const char *name)
{
	buf_add_text(&step->sql, "DEALLOCATE ");
	put_name(&step->sql, name, params_dialect(client->session.params));
	put_u8(&step->sql, ';');
	step_add(step, effect, PLACE_BEFORE, OUTCOME_DEALLOCATED, name, NULL);
}

static void add_stand_in(struct step *step, const struct client *client, const struct sql_effect *effect,
                         const char *query)
{
	buf_add_text(&step->sql, "PREPARE ");
	put_name(&step->sql, effect->name, params_dialect(client->session.params));
	buf_printf(&step->sql, " AS %s\n;", query);
	step_add(step, effect, PLACE_BEFORE, OUTCOME_PREPARED, effect->name, NULL);
}

static bool reads_the_same(const struct sql_statement *statement, const struct params *now)
{
	const struct statement *text = statement->definition;
	bool encoding =
		same_text(params_get(statement->settings, "client_encoding"), params_get(now, "client_encoding"));
	bool escapes = params_dialect(statement->settings).backslash_escapes == params_dialect(now).backslash_escapes;

	for (size_t i = 0; i < text->len; i++)
		if ((text->body[i] > 127 && !encoding) || (text->body[i] == '\\' && !escapes))
			return false;
	return true;
}

static void add_definition(struct step *step, const struct client *client, const struct sql_effect *effect,
                           const struct sql_statement *own)
{
	if (!reads_the_same(own, client->session.params))
		step->refusal =
			"the statement was prepared under another client_encoding or standard_conforming_strings, "
			"and must be prepared again";
	buf_add(&step->sql, own->definition->body, own->definition->len);
	put_u8(&step->sql, ';');
	step_add(step, effect, PLACE_BEFORE, OUTCOME_PREPARED, own->name, own->definition);
}

/* The text of a protocol-level statement, if PREPARE can stand for it: it declares no parameter's type. */
static const char *untyped_text(const struct statement *statement)
{
	struct reader body = {statement->body, statement->len, false};
	const char *text = read_string(&body);

	for (uint16_t count = read_u16(&body); count; count--)
		if (read_u32(&body))
			return NULL;
	return text;
}

static void touch(struct step *step, const char *name, struct statement *definition)
{
	step->failed |= !sql_statement_put(&step->touched, name, definition, NULL);
}

/* Makes the name mean on the server what it means to the client. For PREPARE and DEALLOCATE it need only exist. */
static void align(struct step *step, struct client *client, const struct sql_effect *effect)
{
	if (step->all_touched || sql_statement_find(step->touched, effect->name))
		return;

	const struct sql_statement *own = sql_statement_find(client->session.statements, effect->name);
	const struct sql_statement *there =
		sql_statement_find(step->evicted, effect->name)
			? NULL
			: sql_statement_find(client->server->session.statements, effect->name);
	const struct definition *parsed = own ? NULL : prepared_lookup(client, effect->name);
	const struct statement *renamed = parsed ? parsed->statement : NULL;
	bool executes = effect->action == SQL_EXECUTE;

	touch(step, effect->name, own ? own->definition : NULL);
	if (there && (executes ? own && there->definition == own->definition : own || renamed))
		return;
	if (there)
		add_deallocate(step, client, effect, effect->name);
	if (!executes && (own || renamed))
		add_stand_in(step, client, effect, "SELECT");
	else if (own)
		add_definition(step, client, effect, own);
	else if (renamed && untyped_text(renamed))
		add_stand_in(step, client, effect, untyped_text(renamed));
}

/* Statements of clients that have gone would otherwise pile up. */
static void make_room(struct step *step, struct client *client, const struct sql_effect *effect)
{
	struct sql_statement *oldest = client->server->session.statements;

	if (step->all_touched || HASH_COUNT(oldest) < SERVER_STATEMENTS_MAX)
		return;
	while (oldest &&
	       (sql_statement_find(step->touched, oldest->name) || sql_statement_find(step->evicted, oldest->name)))
		oldest = oldest->hh.next;
	if (oldest) {
		add_deallocate(step, client, effect, oldest->name);
		step->failed |= !sql_statement_put(&step->evicted, oldest->name, NULL, NULL);
	}
}

static void plan_prepare(struct step *step, struct client *client, const struct sql_effect *effect)
{
	struct statement *definition = statement_private(effect->start, (size_t)(effect->end - effect->start), false);

	step->failed |= !definition;
	align(step, client, effect);
	make_room(step, client, effect);
	step_add(step, effect, PLACE_OWN, OUTCOME_PREPARED, effect->name, definition);
	touch(step, effect->name, definition);
	statement_drop(definition);
}

static void plan_execute(struct step *step, struct client *client, const struct sql_effect *effect)
{
	uint32_t added = step->added;

	align(step, client, effect);
	if (step->added != added)
		make_room(step, client, effect);
}

static void plan_deallocate(struct step *step, struct client *client, const struct sql_effect *effect)
{
	align(step, client, effect);
	step_add(step, effect, PLACE_OWN, OUTCOME_DEALLOCATED, effect->name, NULL);
	touch(step, effect->name, NULL);
}

static void add_after(struct step *step, const struct sql_effect *effect, const char *sql)
{
	buf_add_text(&step->sql, sql);
	step_add(step, effect, PLACE_AFTER, OUTCOME_NONE, NULL, NULL);
}

/* A RESET gives the server's default, where the client expects the value that it logged in with. */
static void add_login_value(struct step *step, const struct client *client, const struct sql_effect *effect,
                            struct param login)
{
	const struct server_session *server = &client->server->session;
	bool may_be_default = setting_is_fixed(login.name) || strcmp(login.name, APPLICATION_NAME) == 0;

	if (!login.value ||
	    (may_be_default && !server->customised && same_text(login.value, params_get(server->defaults, login.name))))
		return;
	/* DISCARD ALL commits at once, even in a batch, and so must what completes it. */
	if (effect->action == SQL_DISCARD_ALL && !step->added)
		add_after(step, effect, "BEGIN;");
	restore_scoped(&step->sql, login.name, login.value, effect->action == SQL_RESET_LOCAL);
	step_add(step, effect, PLACE_AFTER, OUTCOME_NONE, NULL, NULL);
}

static void plan_reset(struct step *step, const struct client *client, const struct sql_effect *effect,
                       const char *name)
{
	const char *value = strcmp(name, APPLICATION_NAME) == 0 ? client_login_name(client)
	                                                        : params_get(client->session.login, name);

	add_login_value(step, client, effect, (struct param){name, value});
}

static void plan_reset_all(struct step *step, const struct client *client, const struct sql_effect *effect)
{
	plan_reset(step, client, effect, APPLICATION_NAME);
	for (struct param p = {0}; params_next(client->session.login, &p);)
		if (!name_list_has("role session_authorization", p.name))
			add_login_value(step, client, effect, p);
}

static void plan_deallocate_all(struct step *step, const struct sql_effect *effect)
{
	step_add(step, effect, PLACE_OWN, OUTCOME_ALL_DEALLOCATED, NULL, NULL);
	sql_statements_clear(&step->touched);
	step->all_touched = true;
}

static void plan_discard(struct step *step, const struct client *client, const struct sql_effect *effect)
{
	plan_deallocate_all(step, effect);
	/* In a Query it fails unless it stands alone, so the settings are restored before the next request instead. */
	if (step->request->message.type == 'Q') {
		step->discards |= !effect->statement;
		return;
	}
	plan_reset_all(step, client, effect);
	plan_reset(step, client, effect, "session_authorization");
	plan_reset(step, client, effect, "role");
	if (step->added)
		add_after(step, effect, "COMMIT;");
}

void plan_effect(struct step *step, struct client *client, const struct sql_effect *effect, bool acts)
{
	bool follows = follows_statements(client);

	if (effect->action == SQL_PREPARE || effect->action == SQL_EXECUTE || effect->action == SQL_DEALLOCATE) {
		const struct statement_name *parsed = names_find(&client->names, effect->name);

		step->premature |= parsed && parsed->pending;
	}
	if (effect->action == SQL_EXECUTE && follows && step->request->message.type != 'E')
		plan_execute(step, client, effect);
	if (!acts)
		return;
	switch (effect->action) {
	case SQL_PREPARE:
		if (follows)
			plan_prepare(step, client, effect);
		break;
	case SQL_DEALLOCATE:
		if (follows || prepared_lookup(client, effect->name))
			plan_deallocate(step, client, effect);
		break;
	case SQL_DEALLOCATE_ALL:
		plan_deallocate_all(step, effect);
		break;
	case SQL_DISCARD_ALL:
		plan_discard(step, client, effect);
		break;
	case SQL_RESET:
	case SQL_RESET_LOCAL:
		plan_reset(step, client, effect, effect->name);
		break;
	case SQL_RESET_ALL:
		plan_reset_all(step, client, effect);
		break;
	default:
		break;
	}
}

void plan_close(struct step *step, const char *name)
{
	step_add(step, &(struct sql_effect){0}, PLACE_OWN, OUTCOME_DEALLOCATED, name, NULL);
}

const struct statement *plan_definition(const struct step *step, const struct client *client, const char *name)
{
	const struct sql_statement *entry = sql_statement_find(step->touched, name);

	if (!entry && !step->all_touched)
		entry = sql_statement_find(client->session.statements, name);
	if (entry && entry->definition)
		return entry->definition;

	const struct definition *parsed = prepared_lookup(client, name);
	return parsed ? parsed->statement : NULL;
}
