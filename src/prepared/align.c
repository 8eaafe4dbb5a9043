/* Before a request whose SQL uses statements by name, makes those names mean on the server what they mean to the
 * client. The request is looked at again after each round of requests that it has to wait for. */
#include "catalog/watch.h"
#include "prepared/aliases.h"
#include "prepared/cache.h"
#include "prepared/changes.h"
#include "prepared/errors.h"

enum { ATTEMPTS_MAX = 2 };

struct alignment {
	struct client *client;
	struct server *server;
	struct request request; /* its context counts the settings that its own text changes */
	bool acts;              /* it is a Query or an Execute */
	bool in_batch;          /* the client's batch is open, so the pooler can send no Sync or Query */
	bool at_rest;           /* neither that, nor was any reply owed */
	bool waits;
	bool runs_code; /* that may make, drop or run statements by names that the text does not give */
	bool needs_all; /* it shows a sign of that, or lists the statements */
	bool lists;
	bool unseen;                 /* the catalog's snapshot may not show all the code that it runs */
	bool guesses;                /* the copies that are now being made are for that code alone */
	bool rolled_back;            /* the pooler has ended a failed transaction, and must fail it again */
	struct buf paths;            /* the statements so far that change where tables are looked for */
	long names;                  /* how many the client has, at this point of the text */
	char refused[SQL_NAME_SIZE]; /* a name that is reserved, or one too many */
};

static void note_cancel(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	(void)errand, (void)owed;
	if (message->type == 'E' && strcmp(error_field(message_body(message), 'C'), SQLSTATE_CANCELED) == 0)
		refuse_waiting_request(server, message);
}

/* The client is not told of settings that change during a trial, since they change back. */
static struct errand trial = {.reply = note_cancel, .kind = ERRAND_RESTORE};
static struct errand early_rollback = {.reply = note_cancel};

/* Whether the request is a Query that begins by ending a failed transaction, or a failed part of one. */
static bool recovers(const struct request *request)
{
	enum sql_kind kind = request->shape->class.kind;

	return request->message.type == 'Q' &&
	       (kind == SQL_KIND_COMMIT || kind == SQL_KIND_ROLLBACK || kind == SQL_KIND_ROLLBACK_TO);
}

/* Nothing can be prepared in a failed transaction. So this rolls back as far as the request is about to, and stays in
 * a transaction. Once that has been failed again, the request finds what it expects. */
static void roll_back_early(struct alignment *alignment)
{
	const struct request *request = &alignment->request;
	struct sql_lexer lexer = sql_lexer_start(request->text, request->text_len, params_dialect(request->settings));
	struct buf sql = {0};

	if (request->shape->class.kind == SQL_KIND_ROLLBACK_TO) {
		while (sql_take(&lexer, ";"))
			;
		for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END && !sql_token_is(token, ";");)
			buf_printf(&sql, "%.*s ", (int)token.len, token.text);
	} else {
		buf_add_text(&sql, "ROLLBACK AND CHAIN");
	}
	if (buf_string(&sql))
		send_query(alignment->server, buf_string(&sql), &early_rollback);
	else
		out_of_memory(alignment->server);
	buf_free(&sql);
	alignment->rolled_back = true;
}

/* Makes a copy in a way that leaves the client's transaction as it is, even if it fails, and under the search_path
 * that the request sets for itself. A second attempt is made with the types that the client was told. */
static void try_copy(struct alignment *alignment, struct alias *alias, struct definition *definition)
{
	struct server *server = alignment->server;
	bool first = !alias->attempts, in_transaction = server->exchange.status != 'I';
	const char *paths = buf_string(&alignment->paths);
	const char *limit = alignment->guesses ? NO_WAIT_SQL : "";
	struct buf begin = {0};

	if (server->exchange.status == 'E' && !alignment->rolled_back)
		roll_back_early(alignment);
	buf_printf(&begin, "%s;%s%s", in_transaction ? SAVEPOINT_SQL : "BEGIN", limit, paths ? paths : "");

	bool enclosed = (in_transaction || *limit || (paths && *paths)) && buf_string(&begin);
	if (!paths || begin.failed)
		out_of_memory(server);
	if (enclosed)
		send_query(server, buf_string(&begin), &trial);
	alias_copy(alias, definition, alignment->client, &alignment->request, first, ERRORS_KEPT);
	send_sync(server, &trial);
	if (enclosed)
		send_query(server, in_transaction ? SAVEPOINT_UNDO_SQL : "ROLLBACK", &trial);
	buf_free(&begin);
}

static bool is_worth_an_attempt(const struct alignment *alignment, const struct alias *alias,
                                const struct definition *definition)
{
	if (alignment->at_rest && alignment->server->exchange.status == 'E' && !recovers(&alignment->request))
		return false;
	return !alias->attempts || (alias->attempts < ATTEMPTS_MAX && definition->prepare && definition->types);
}

static void attempt_copy(struct alignment *alignment, struct alias *alias, struct definition *definition)
{
	alignment->waits = true;
	if (!alignment->in_batch && !alignment->at_rest)
		return;
	if (definition->presumed)
		definition_forget_signature(definition); /* SQL gives its arguments their types itself */
	if (alignment->at_rest)
		try_copy(alignment, alias, definition);
	else
		alias_copy(alias, definition, alignment->client, &alignment->request, !alias->attempts,
		           request_stands_alone(&alignment->request) ? ERRORS_REFUSE : ERRORS_RELAYED);
	alias->attempts++;
}

static void provide(struct alignment *alignment, struct alias *alias, struct definition *definition, bool runs)
{
	struct reader types = definition_types(definition);

	if (runs ? alias_claim(alias, definition, alignment->client, &alignment->request)
	         : alias_stands_for(alias, definition))
		return;
	if (runs && !definition_reads_the_same(definition, alignment->request.settings)) {
		buf_clear(&alias->error);
		build_misread_error(&alias->error);
	} else if (runs && is_worth_an_attempt(alignment, alias, definition)) {
		attempt_copy(alignment, alias, definition);
		return;
	}
	if (!alias_stands_for(alias, definition))
		alias_occupy(alignment->server, alias, definition->id, read_u16(&types));
}

/* Unless the request `runs` the statement, the name need only exist, or not exist. A name's first use in the text is
 * the one that counts: after that, the server itself has kept it right. */
static void align_name(struct alignment *alignment, const char *text, bool runs)
{
	struct server *server = alignment->server;
	struct server_prepared *prepared = server->prepared;
	struct statement_name *name = names_find(&alignment->client->names, text);
	struct definition *definition = followed(name);
	struct alias *alias = definition ? alias_get(server, text) : alias_find(server, text);

	if (alias && alias->look == prepared->look)
		return;
	if (name_is_unsettled(server, name) || alias_is_unsettled(server, alias)) {
		alignment->waits = true;
		return;
	}
	if (!alias)
		return;
	if (prepared->look - alias->look > prepared->look - prepared->first_look ||
	    (definition && definition->id != alias->wanted) || (alias->guessed && !alignment->guesses))
		alias->attempts = 0;
	alias->guessed = alignment->guesses;
	alias->wanted = definition ? definition->id : 0;
	alias->look = prepared->look;
	if (definition)
		provide(alignment, alias, definition, runs);
	else
		alias_close(server, alias);
}

static void refuse_later(struct alignment *alignment, const char *name)
{
	if (!*alignment->refused)
		memcpy(alignment->refused, name, strnlen(name, sizeof alignment->refused - 1));
}

static void note_setting(struct alignment *alignment, const struct sql_effect *effect)
{
	alignment->request.context_known = false;
	if (effect->certain && effect->name && name_list_has("search_path role session_authorization", effect->name))
		buf_printf(&alignment->paths, "%.*s;", (int)(effect->end - effect->start), effect->start);
}

static void note_code(void *context, const struct sql_effect *effect)
{
	struct alignment *alignment = context;
	bool uses = effect->action == SQL_CODE_USES_STATEMENT, lists = effect->action == SQL_LIST_STATEMENTS;

	if (effect->remote)
		return;
	alignment->runs_code |= uses || (effect->action == SQL_DYNAMIC && !effect->quoted);
	alignment->needs_all |= uses || lists;
	alignment->lists |= lists;
}

/* Code that cannot be seen gets the statements that were made in SQL: it cannot know the names that a driver chose. */
static bool is_needed(const struct alignment *alignment, const struct statement_name *name)
{
	const struct definition *definition = followed(name);

	return definition && (alignment->needs_all || (alignment->unseen && definition->prepare));
}

/* Leaves the server with no name of another client's and, where the request needs them, all of this one's. */
static void align_all(struct alignment *alignment)
{
	struct server *server = alignment->server;
	struct statement_names *names = &alignment->client->names;
	bool watches = alignment->runs_code && follows_prepare(alignment->client);
	/* A list would show the witness, and needs none: every statement is there under its own name. */
	bool needs_witness = watches && !alignment->lists;
	/* A copy that fails takes an open batch with it, which is too much for a request that shows no need of one. */
	bool copies = alignment->needs_all || !alignment->in_batch;

	alignment->guesses = !alignment->needs_all;
	for (struct alias *alias = server->prepared->aliases, *next; alias; alias = next) {
		next = alias->hh.next;
		if (alias->user == WITNESS_USER ? !needs_witness
		                                : !is_needed(alignment, names_find(names, alias->name)))
			align_name(alignment, alias->name, false);
	}
	for (struct statement_name *name = names->table; name && (alignment->needs_all || alignment->unseen);
	     name = name->hh.next)
		if (is_needed(alignment, name) && !name_is_reserved(name->text))
			align_name(alignment, name->text, copies);
	if (alignment->lists) {
		cache_close_all(server);
		send_close(server, 'S', HIDDEN_NAME, NULL);
	}
	if (!watches)
		return;

	struct alias *witness = needs_witness ? alias_get(server, WITNESS_NAME) : NULL;
	if (witness && witness->user != WITNESS_USER)
		alias_occupy(server, witness, WITNESS_USER, 0);
	if (alignment->request.message.type != 'P' && !alignment->waits)
		prepared_review(alignment->client, &alignment->request);
}

static void align_effect(void *context, const struct sql_effect *effect)
{
	struct alignment *alignment = context;
	enum sql_action action = effect->action;

	note_code(alignment, effect);
	if (effect_changes_settings(effect))
		note_setting(alignment, effect);
	if (action == SQL_DEALLOCATE_ALL)
		alignment->names = 0;
	if (action != SQL_EXECUTE && (!alignment->acts || (action != SQL_PREPARE && action != SQL_DEALLOCATE)))
		return;
	alignment->names += (action == SQL_PREPARE) - (action == SQL_DEALLOCATE);
	if ((name_is_reserved(effect->name) && follows_parse(alignment->client)) || alignment->names > NAMES_MAX)
		refuse_later(alignment, effect->name);
	else
		align_name(alignment, effect->name, action == SQL_EXECUTE);
}

static enum verdict conclude(struct alignment *alignment, const struct request *request)
{
	struct server *server = alignment->server;

	if (alignment->rolled_back)
		send_query(server, "the transaction stays failed until its client ends it", &early_rollback);
	if (!alignment->in_batch && server->exchange.unsynced) {
		alignment->waits |= server_owes_preface(server);
		send_sync(server, &errand_ignored);
	}
	server->prepared->look_batch = server->exchange.batch;
	if (alignment->waits)
		return await_replies(alignment->client, request);
	if (!*alignment->refused)
		return REQUEST_FORWARD;
	if (name_is_reserved(alignment->refused))
		refuse_name(alignment->client, request, alignment->refused, "42939", "has a name that the pooler uses");
	else
		refuse_one_too_many(alignment->client, request, alignment->refused);
	return REQUEST_TAKEN;
}

bool prepared_could_mislead(const struct client *client)
{
	for (const struct statement_name *name = client->names.table; name; name = name->hh.next)
		if (followed(name) && followed(name)->prepare)
			return true;
	for (const struct alias *alias = client->server->prepared->aliases; alias; alias = alias->hh.next)
		if (alias->user != WITNESS_USER)
			return true;
	return false;
}

enum verdict prepared_align(struct client *client, const struct request *request)
{
	struct server *server = client->server;
	struct server_prepared *prepared = server->prepared;
	const struct exchange *x = &server->exchange;

	if (names_are_changing(server))
		return await_replies(client, request);
	if (client->front.refused) {
		request_refuse_with(client, request, &prepared->refusal);
		return REQUEST_TAKEN;
	}

	struct alignment alignment = {.client = client,
	                              .server = server,
	                              .request = *request,
	                              .acts = request->message.type == 'Q' || request->message.type == 'E',
	                              .in_batch = x->unsynced,
	                              .at_rest = !x->unsynced && !x->count,
	                              .names = names_count(&client->names)};
	prepared->look++;
	if (prepared->look_batch != x->batch || !prepared->first_look)
		prepared->first_look = prepared->look;
	sql_effects_visit(request->text, request->text_len, params_dialect(request->settings),
	                  &(struct sql_visitor){.visit = align_effect, .context = &alignment});
	if (request->reach & (SQL_EFFECT_PREPARED | SQL_EFFECT_LISTS | CATALOG_DYNAMIC))
		catalog_visit(client, request, &(struct sql_visitor){.visit = note_code, .context = &alignment});
	alignment.lists |= (request->reach & SQL_EFFECT_LISTS) && !(request->reach & CATALOG_DYNAMIC);
	alignment.needs_all |= alignment.lists;
	alignment.unseen = request->reach & CATALOG_UNVERIFIED;
	alignment.runs_code |= alignment.unseen;
	if ((alignment.runs_code || alignment.needs_all) && request->message.type != 'E')
		align_all(&alignment);
	buf_free(&alignment.paths);
	return conclude(&alignment, request);
}
