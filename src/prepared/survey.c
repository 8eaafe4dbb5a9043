/* Asks a server about the statements that a client has made on it in SQL: what their signatures are, and, after code
 * that may have made or dropped some, which there are. */
#include "prepared/aliases.h"
#include "prepared/changes.h"

enum { ALIASES_KEPT = 256 };

static const char LIST_SQL[] = "SELECT name, CASE WHEN from_sql THEN statement END "
			       "FROM pg_catalog.pg_prepared_statements "
			       "WHERE from_sql OR NOT pg_catalog.starts_with(name, '" STATEMENT_PREFIX "')";

struct search {
	const char *name;
	struct sql_effect found;
	bool taken; /* so that another PREPARE of the name would fail */
};

static void find_prepare(void *context, const struct sql_effect *effect)
{
	struct search *search = context;
	bool named = effect->name && strcmp(effect->name, search->name) == 0;

	if (effect->action == SQL_DEALLOCATE_ALL || (effect->action == SQL_DEALLOCATE && named))
		search->taken = false;
	if (effect->action == SQL_PREPARE && named && !search->taken) {
		search->found = *effect;
		search->found.name = search->name;
		search->taken = true;
	}
}

/* The server gives the whole text that the PREPARE was part of. NULL if it is not found there, or without memory. */
static struct definition *read_prepare(struct server *server, const char *name, struct reader text)
{
	struct request within = {
		.text = (const char *)text.pos, .text_len = text.left, .settings = server->prepared->code_settings};
	struct search search = {.name = name};
	uint32_t statements = sql_effects_visit(within.text, within.text_len, params_dialect(within.settings),
	                                        &(struct sql_visitor){.visit = find_prepare, .context = &search});

	return search.found.name ? define_from_sql(server->client, &within, statements, &search.found) : NULL;
}

static bool has_same_prepare(const struct definition *old, const struct definition *new)
{
	return old && old->prepare && strcmp((const char *)old->prepare->body, (const char *)new->prepare->body) == 0;
}

/* The server has this name from a PREPARE, and it is the client's. */
static void adopt(struct server *server, struct alias *alias, struct reader text)
{
	struct statement_names *names = &server->client->names;
	struct definition *old = names_lookup(names, alias->name), *made = read_prepare(server, alias->name, text);

	if (made && has_same_prepare(old, made)) {
		alias->undescribed = server->prepared->undescribed = true;
	} else if (made && (old || names_count(names) < NAMES_MAX) && names_define(names, alias->name, made)) {
		alias_record(server, alias->name, made);
	} else {
		alias->shared = false;
		names_forget(names, alias->name);
	}
	definition_drop(made);
}

static bool is_connect_query(const struct server *server, struct reader text)
{
	const struct config_database *entry =
		config_find_database(this_worker->config, server->shard->pool->database->name);
	const char *sql = entry ? entry->connect_query : NULL;

	return sql && strlen(sql) == text.left && memcmp(sql, text.pos, text.left) == 0;
}

static void on_row(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct reader row = message_body(message);
	char name[SQL_NAME_SIZE] = "";

	(void)errand, (void)owed;
	if (message->type != 'D' || !server->client)
		return;
	read_u16(&row);

	struct reader name_column = read_column(&row), text = read_column(&row);
	if (!name_column.left || name_column.left >= sizeof name)
		return;
	memcpy(name, name_column.pos, name_column.left);

	struct alias *alias = alias_find(server, name);
	const struct definition *known = names_lookup(&server->client->names, name);
	/* A name that is nobody's is another client's, whose Close was skipped after an error. */
	bool own = alias ? alias_stands_for(alias, known) : !known && !name_is_reserved(name);
	if (text.pos && own && !is_connect_query(server, text) && (alias = alias_get(server, name)))
		adopt(server, alias, text);
	if (alias)
		alias->listed = true;
}

/* Code has run DEALLOCATE ALL. The statements that the client has made since are aliases. */
static void lose_shared(struct server *server)
{
	struct statement_names *names = &server->client->names;

	prepared_server_lost_all(server);
	for (struct statement_name *name = names->table, *next; name; name = next) {
		next = name->hh.next;
		if (followed(name) && !alias_stands_for(alias_find(server, name->text), name->latest))
			names_forget(names, name->text);
	}
}

static void on_listed(struct errand *errand, struct server *server, const struct owed *owed)
{
	bool emptied = false;

	(void)errand;
	server->prepared->surveying = false;
	if (!owed_succeeded(owed) || !server->client) {
		server_retire(server);
		return;
	}
	for (struct alias *alias = server->prepared->aliases, *next; alias; alias = next) {
		next = alias->hh.next;
		if (alias->listed)
			continue;
		emptied |= alias->user == WITNESS_USER;
		if (alias_stands_for(alias, names_lookup(&server->client->names, alias->name)))
			names_forget(&server->client->names, alias->name);
		alias_forget(server, alias);
	}
	if (emptied)
		lose_shared(server);
}

static void list_names(struct server *server)
{
	static struct errand errand = {on_row, on_listed, ERRAND_RESTORE};

	for (struct alias *alias = server->prepared->aliases; alias; alias = alias->hh.next)
		alias->listed = false;
	server->prepared->code_ran = false;
	server->prepared->surveying = true;
	send_query(server, LIST_SQL, &errand);
}

/* As NO_WAIT_SQL, which outside a transaction block would log a warning. It lasts until the Sync. */
static void stop_waiting_for_locks(struct server *server)
{
	static const char sql[] = "SELECT pg_catalog.set_config('lock_timeout','1',true)";

	send_hidden(server, sql, sizeof sql - 1, &errand_ignored);
}

/* A Describe fails if the statement's tables have changed since, and that must not fail the client's transaction. */
static void describe_new(struct client *client)
{
	struct server *server = client->server;
	bool in_transaction = server->exchange.status != 'I';

	server->prepared->undescribed = false;
	for (struct alias *alias = server->prepared->aliases; alias; alias = alias->hh.next) {
		struct definition *definition = alias->undescribed ? names_lookup(&client->names, alias->name) : NULL;

		alias->undescribed = false;
		if (!alias_stands_for(alias, definition))
			continue;

		/* With known columns, the question is only whether code has made it anew. */
		bool guesses = definition->signature.columns;
		if (in_transaction)
			send_query(server, guesses ? SAVEPOINT_SQL ";" NO_WAIT_SQL : SAVEPOINT_SQL, &errand_ignored);
		else if (guesses)
			stop_waiting_for_locks(server);
		alias_describe(server, alias, definition);
		send_sync(server, &errand_ignored);
		if (in_transaction)
			send_query(server, SAVEPOINT_UNDO_SQL, &errand_ignored);
	}
}

/* Those of clients that have gone would otherwise pile up. */
static void close_oldest(struct server *server)
{
	struct alias *alias = server->prepared->aliases;

	for (unsigned count = HASH_COUNT(alias); count > ALIASES_KEPT; count--, alias = alias->hh.next)
		alias_close(server, alias);
	send_sync(server, &errand_ignored);
}

void prepared_review(struct client *client, const struct request *request)
{
	struct server_prepared *prepared = client->server->prepared;

	if (!follows_prepare(client))
		return;
	prepared->code_ran = true;
	params_assign(&prepared->code_settings, request->settings);
}

bool prepared_is_surveyed(const struct server *server)
{
	const struct server_prepared *prepared = server->prepared;

	return !server->client || !follows_prepare(server->client) ||
	       !(prepared->code_ran || prepared->undescribed || prepared->surveying);
}

bool prepared_survey(struct client *client)
{
	struct server *server = client->server;
	const struct server_prepared *prepared = server->prepared;
	uint8_t status = server->exchange.status;

	if (prepared->code_ran && status == 'I')
		list_names(server);
	else if (prepared->undescribed && status != 'E')
		describe_new(client);
	if (!server->exchange.count && status == 'I' && HASH_COUNT(prepared->aliases) > ALIASES_KEPT)
		close_oldest(server);
	return server->exchange.count;
}
