#include "prepared/changes.h"

#include "prepared/aliases.h"
#include "prepared/copies.h"

struct change {
	enum sql_action action;        /* SQL_PREPARE, SQL_DEALLOCATE or SQL_DEALLOCATE_ALL */
	uint32_t statement;            /* as in struct sql_effect */
	struct definition *definition; /* held; of a PREPARE */
	char name[SQL_NAME_SIZE];
};

/* The types that a PREPARE may declare have no AS in them. */
static const char *query_start(const struct sql_effect *prepare, struct sql_dialect dialect)
{
	struct sql_lexer lexer = sql_lexer_start(prepare->start, (size_t)(prepare->end - prepare->start), dialect);

	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END && !sql_token_is(token, "as");)
		;

	struct sql_token first = sql_next(&lexer);
	return first.kind == SQL_END ? prepare->end : first.text;
}

static struct statement *terminated(const char *text, size_t len)
{
	struct buf copy = {0};

	buf_add(&copy, text, len);

	struct statement *statement = buf_string(&copy) ? statement_private(buf_bytes(&copy), len + 1, false) : NULL;
	buf_free(&copy);
	return statement;
}

struct definition *define_from_sql(struct client *client, const struct request *within, uint32_t statements,
                                   const struct sql_effect *prepare)
{
	static const uint8_t end_and_no_types[3];
	struct sql_dialect dialect = params_dialect(within->settings);
	struct shape *root = shard_shapes(client->shard);
	struct request query = *within;
	struct buf body = {0};

	query.name = prepare->name;
	query.text = query_start(prepare, dialect);
	query.text_len = (size_t)(prepare->end - query.text);
	query.scan = NULL;
	query.reads_clock = sql_scan_reads_clock(request_scan(&query, dialect), query.text);
	query.shape = root ? shape_of_request(root, &query, dialect, NULL) : NULL;
	buf_add(&body, query.text, query.text_len);
	buf_add(&body, end_and_no_types, sizeof end_and_no_types);

	struct definition *definition =
		body.failed || !query.shape
			? NULL
			: copies_define(client, &query, buf_bytes(&body), buf_len(&body), follows_prepare(client));
	buf_free(&body);
	if (!definition)
		return NULL;
	/* pg_prepared_statements shows the whole text, with its comments and its semicolon. */
	definition->prepare = statements == 1 ? terminated(within->text, within->text_len)
	                                      : terminated(prepare->start, (size_t)(prepare->end - prepare->start));
	if (definition->prepare)
		return definition;
	definition_drop(definition);
	return NULL;
}

struct reading {
	struct client *client;
	struct request request;
	uint32_t statements;
};

static void add_change(void *context, const struct sql_effect *effect)
{
	struct reading *reading = context;
	struct server *server = reading->client->server;
	struct buf *changes = &server->prepared->changes;
	struct change change = {.action = effect->action == SQL_DISCARD_ALL ? SQL_DEALLOCATE_ALL : effect->action,
	                        .statement = effect->statement};

	if (effect_changes_settings(effect))
		reading->request.context_known = false;
	if (change.action != SQL_PREPARE && change.action != SQL_DEALLOCATE && change.action != SQL_DEALLOCATE_ALL)
		return;
	if (!buf_reserve(changes, sizeof change) ||
	    (change.action == SQL_PREPARE &&
	     !(change.definition = define_from_sql(reading->client, &reading->request, reading->statements, effect)))) {
		out_of_memory(server);
		return;
	}
	if (effect->name)
		memcpy(change.name, effect->name, strnlen(effect->name, sizeof change.name - 1));
	buf_add(changes, &change, sizeof change);
}

void prepared_sent(struct client *client, struct owed *owed, const struct request *request)
{
	struct server_prepared *prepared = client->server->prepared;
	struct reading reading = {client, *request, request->shape->truncated ? 0 : request->shape->class.statements};

	owed->flags |= OWED_USES_NAMES;
	if (owed->request != 'Q' && owed->request != 'E')
		return;
	prepared->completed = 0;
	prepared->statements = sql_effects_visit(request->text, request->text_len, params_dialect(request->settings),
	                                         &(struct sql_visitor){.visit = add_change, .context = &reading});
	if (buf_len(&prepared->changes))
		owed->flags |= OWED_CHANGES_NAMES;
}

/* NULL if the statement that the server is running is not one of the changes. */
static const struct change *running_change(const struct server_prepared *prepared)
{
	const struct change *next = buf_len(&prepared->changes) ? (void *)buf_bytes(&prepared->changes) : NULL;

	return next && next->statement == prepared->completed ? next : NULL;
}

static void drop_next(struct buf *changes)
{
	definition_drop(((struct change *)(void *)buf_bytes(changes))->definition);
	buf_consume(changes, sizeof(struct change));
}

static void apply(struct server *server, const struct change *change)
{
	struct statement_names *names = &server->client->names;

	if (change->action == SQL_DEALLOCATE_ALL) {
		names_clear(names);
		prepared_server_emptied(server);
	} else if (change->action == SQL_DEALLOCATE) {
		names_forget(names, change->name);
		alias_forget(server, alias_find(server, change->name));
	} else if (!names_define(names, change->name, change->definition)) {
		out_of_memory(server);
	} else if (change->definition->follows) {
		alias_record(server, change->name, change->definition);
	}
}

void prepared_completed(struct server *server)
{
	struct server_prepared *prepared = server->prepared;
	const struct change *change = running_change(prepared);

	if (change) {
		apply(server, change);
		drop_next(&prepared->changes);
	}
	prepared->completed++;
}

/* The last statement of a Query gets its tag only after the commit. If that fails, the statement has still run. */
void changes_failed(struct server *server, const struct message *error)
{
	struct server_prepared *prepared = server->prepared;
	const struct change *change = running_change(prepared);
	const char *sqlstate = error_field(message_body(error), 'C');

	/* Class 25 is about the transaction that the statement is in, so the statement itself has raised it. */
	if (!change || !change->statement || change->statement != prepared->statements - 1 ||
	    strncmp(sqlstate, "25", 2) == 0)
		return;
	if (change->action == SQL_PREPARE && change->definition->follows) {
		prepared->code_ran = true;
		params_assign(&prepared->code_settings, change->definition->settings);
	} else if (change->action != SQL_PREPARE && strcmp(sqlstate, SQLSTATE_CANCELED) != 0) {
		apply(server, change);
	}
}

void changes_end(struct server *server)
{
	struct buf *changes = &server->prepared->changes;

	while (buf_len(changes))
		drop_next(changes);
	buf_free(changes);
}
