/* Decides which statements must go around a client's own, so that it acts as on the client's own connection. */
#include <stdio.h>

#include "prepared/cache.h"
#include "prepared/splice.h"
#include "wire/build.h"

enum { SERVER_STATEMENTS_MAX = 256 };

/* Whether SQL PREPARE is followed, as opposed to being left to the server. */
static bool follows_statements(const struct client *client)
{
	return client->shard->settings.session_state != SESSION_STATE_IGNORE &&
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

static void add_deallocate(struct splice *splice, const struct sql_effect *effect, const char *name)
{
	buf_add_text(&splice->sql, "DEALLOCATE ");
	put_name(&splice->sql, name, params_dialect(splice->settings));
	put_u8(&splice->sql, ';');
	splice_add(splice, effect, PLACE_BEFORE, OUTCOME_DEALLOCATED, name, NULL);
}

static void add_stand_in(struct splice *splice, const struct sql_effect *effect, const char *query)
{
	buf_add_text(&splice->sql, "PREPARE ");
	put_name(&splice->sql, effect->name, params_dialect(splice->settings));
	buf_printf(&splice->sql, " AS %s\n;", query);
	splice_add(splice, effect, PLACE_BEFORE, OUTCOME_PREPARED, effect->name, NULL);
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

static void add_definition(struct splice *splice, const struct sql_effect *effect, const struct sql_statement *own)
{
	if (!reads_the_same(own, splice->settings))
		splice->refusal =
			"the statement was prepared under another client_encoding or standard_conforming_strings, "
			"and must be prepared again";
	buf_add(&splice->sql, own->definition->body, own->definition->len);
	put_u8(&splice->sql, ';');
	splice_add(splice, effect, PLACE_BEFORE, OUTCOME_PREPARED, own->name, own->definition);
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

static void touch(struct splice *splice, const char *name, struct statement *definition)
{
	splice->failed |= !sql_statement_put(&splice->touched, name, definition, NULL);
}

/* Makes the name mean on the server what it means to the client. For PREPARE and DEALLOCATE it need only exist. */
static void align(struct splice *splice, struct client *client, const struct sql_effect *effect)
{
	if (splice->all_touched || sql_statement_find(splice->touched, effect->name))
		return;

	const struct sql_statement *own = sql_statement_find(client->sql_statements, effect->name);
	const struct sql_statement *there =
		sql_statement_find(splice->evicted, effect->name)
			? NULL
			: sql_statement_find(client->server->prepared->sql_statements, effect->name);
	const struct definition *parsed = own ? NULL : names_lookup(&client->names, effect->name);
	const struct statement *renamed = parsed ? parsed->statement : NULL;
	bool executes = effect->action == SQL_EXECUTE;

	touch(splice, effect->name, own ? own->definition : NULL);
	if (there && (executes ? own && there->definition == own->definition : own || renamed))
		return;
	if (there)
		add_deallocate(splice, effect, effect->name);
	if (!executes && (own || renamed))
		add_stand_in(splice, effect, "SELECT");
	else if (own)
		add_definition(splice, effect, own);
	else if (renamed && untyped_text(renamed))
		add_stand_in(splice, effect, untyped_text(renamed));
}

/* Statements of clients that have gone would otherwise pile up. */
static void make_room(struct splice *splice, struct client *client, const struct sql_effect *effect)
{
	struct sql_statement *oldest = client->server->prepared->sql_statements;

	if (splice->all_touched || HASH_COUNT(oldest) < SERVER_STATEMENTS_MAX)
		return;
	while (oldest &&
	       (sql_statement_find(splice->touched, oldest->name) || sql_statement_find(splice->evicted, oldest->name)))
		oldest = oldest->hh.next;
	if (oldest) {
		add_deallocate(splice, effect, oldest->name);
		splice->failed |= !sql_statement_put(&splice->evicted, oldest->name, NULL, NULL);
	}
}

static void plan_prepare(struct splice *splice, struct client *client, const struct sql_effect *effect)
{
	struct statement *definition = statement_private(effect->start, (size_t)(effect->end - effect->start), false);

	splice->failed |= !definition;
	align(splice, client, effect);
	make_room(splice, client, effect);
	splice_add(splice, effect, PLACE_OWN, OUTCOME_PREPARED, effect->name, definition);
	touch(splice, effect->name, definition);
	statement_drop(definition);
}

static void plan_execute(struct splice *splice, struct client *client, const struct sql_effect *effect)
{
	uint32_t added = splice->added;

	align(splice, client, effect);
	if (splice->added != added)
		make_room(splice, client, effect);
}

static void plan_deallocate(struct splice *splice, struct client *client, const struct sql_effect *effect)
{
	align(splice, client, effect);
	splice_add(splice, effect, PLACE_OWN, OUTCOME_DEALLOCATED, effect->name, NULL);
	touch(splice, effect->name, NULL);
}

static void plan_deallocate_all(struct splice *splice, const struct sql_effect *effect)
{
	splice_add(splice, effect, PLACE_OWN, OUTCOME_ALL_DEALLOCATED, NULL, NULL);
	sql_statements_clear(&splice->touched);
	splice->all_touched = true;
}

void plan_effect(struct splice *splice, struct client *client, const struct sql_effect *effect, bool acts)
{
	bool follows = follows_statements(client);

	if (effect->action == SQL_PREPARE || effect->action == SQL_EXECUTE || effect->action == SQL_DEALLOCATE) {
		const struct statement_name *parsed = names_find(&client->names, effect->name);

		splice->premature |= parsed && parsed->pending;
	}
	if (effect->action == SQL_EXECUTE && follows && splice->request->message.type != 'E')
		plan_execute(splice, client, effect);
	if (!acts)
		return;
	switch (effect->action) {
	case SQL_PREPARE:
		if (follows)
			plan_prepare(splice, client, effect);
		break;
	case SQL_DEALLOCATE:
		if (follows || names_lookup(&client->names, effect->name))
			plan_deallocate(splice, client, effect);
		break;
	case SQL_DEALLOCATE_ALL:
	case SQL_DISCARD_ALL:
		plan_deallocate_all(splice, effect);
		break;
	default:
		break;
	}
}

void plan_close(struct splice *splice, const char *name)
{
	splice_add(splice, &(struct sql_effect){0}, PLACE_OWN, OUTCOME_DEALLOCATED, name, NULL);
}

const struct statement *plan_definition(const struct splice *splice, const struct client *client, const char *name)
{
	const struct sql_statement *entry = sql_statement_find(splice->touched, name);

	if (!entry && !splice->all_touched)
		entry = sql_statement_find(client->sql_statements, name);
	if (entry && entry->definition)
		return entry->definition;

	const struct definition *parsed = names_lookup(&client->names, name);
	return parsed ? parsed->statement : NULL;
}

bool prepared_names_sql_statement(const struct client *client, const struct request *request)
{
	return request_uses_statement(request) && *request->name && !names_lookup(&client->names, request->name) &&
	       (sql_statement_find(client->sql_statements, request->name) ||
	        sql_statement_find(client->server->prepared->sql_statements, request->name) ||
	        splice_is_running(client->server));
}

bool prepared_refuses_name(struct client *client, const struct request *request, bool by_name)
{
	uint8_t type = request->message.type;

	if (type != 'P' && (!by_name || type == 'C'))
		return false;

	bool own = sql_statement_find(client->sql_statements, request->name);
	if (type == 'P' ? !own : own || !sql_statement_find(client->server->prepared->sql_statements, request->name))
		return false;

	char text[SQL_NAME_SIZE * 2];
	(void)snprintf(text, sizeof(text), "prepared statement \"%s\" %s", request->name,
	               own ? "already exists" : "does not exist");
	request_refuse(client, request, own ? "42P05" : "26000", text);
	return true;
}
