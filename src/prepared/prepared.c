/* A client's statement names, and the messages that use them. */
#include "prepared/prepared.h"

#include "link/input.h"
#include "link/link.h"
#include "link/output.h"
#include "link/send.h"
#include "prepared/cache.h"
#include "prepared/sql_statements.h"
#include "query/portals.h"
#include "wire/build.h"

enum {
	NAMES_MAX = 100000,
	LOCAL_PARSE_MAX = 16 * 1024, /* bytes; see prepared_answer_locally */
};

static const char prefix[] = STATEMENT_PREFIX;

void prepared_client_free(struct client *client)
{
	sql_statements_clear(&client->sql_statements);
}

bool prepared_has_sql_statements(const struct client *client)
{
	return client->sql_statements || client->server->prepared->sql_statements;
}

static bool tracks_names(const struct client *client)
{
	return client->shard->settings.pool_mode != POOL_SESSION && worker_settings()->max_prepared_statements > 0 &&
	       !client->replication;
}

/* What a Parse would make of its name. The caller drops the statement. False without memory. */
static bool read_definition(const struct client *client, const struct request *parse, struct definition *definition)
{
	size_t len = (size_t)(parse->message.start + parse->message.size - (const uint8_t *)parse->text);

	*definition = (struct definition){NULL, parse->shape, parse->text_len, worker_now()};
	if (*parse->name && !tracks_names(client))
		return true;
	if (*parse->name && !parse->reads_clock && parse->context_known)
		definition->statement = statement_intern(parse->context, parse->text, len);
	else
		definition->statement = statement_private(parse->text, len, *parse->name);
	return definition->statement;
}

static bool define_at_once(struct client *client, const struct request *parse, bool only_if_accepted)
{
	struct definition definition;
	struct statement_name *name = NULL;

	if (read_definition(client, parse, &definition) &&
	    (!only_if_accepted || (definition.statement && definition.statement->accepted)))
		name = names_get(&client->names, parse->name);
	if (name) {
		name->bound = !*parse->name;
		name_define(name, &definition);
	}
	statement_drop(definition.statement);
	return name;
}

void prepared_note_unnamed(struct client *client, const struct request *parse)
{
	if (client->server)
		client->server->prepared->unnamed.client_id = 0;
	if (!define_at_once(client, parse, false))
		client_output(client)->failed = true;
}

bool prepared_answer_locally(struct client *client, const struct request *parse)
{
	const struct shard *shard = client->shard;
	struct lookahead ahead;

	if (shard->idle_count || shard_paused(shard) || !tracks_names(client) || !*parse->name ||
	    parse->message.size > LOCAL_PARSE_MAX || client_look_ahead(client, &ahead) != AHEAD_ONE_STATEMENT ||
	    ahead.describes_statement || ahead.executes || names_find(&client->names, parse->name) ||
	    names_count(&client->names) >= NAMES_MAX || !define_at_once(client, parse, true))
		return false;
	counter_add(&client->shard->traffic.client_parse_count, 1);
	build_empty(client_output(client), '1');
	return request_drop(client, &parse->message);
}

static void attach_name(struct owed *owed, struct statement_name *name)
{
	if (!owed->request)
		return;
	owed->name = name;
	name->holds++;
}

/* Makes the outcome of `owed` decide whether the name comes to stand for `definition`, which may be NULL. */
static void change_name(struct owed *owed, struct statement_name *name, const struct definition *definition,
                        uint32_t batch)
{
	if (!owed->request)
		return;
	attach_name(owed, name);
	owed->flags |= OWED_DEFINES;
	if (definition && !owed->statement)
		owed->statement = statement_hold(definition->statement);
	definition_set(&name->latest, definition);
	name->pending++;
	name->batch = batch;
	name->bound = false;
}

void prepared_on_query(struct client *client, struct owed *owed)
{
	struct statement_name *unnamed = client->names.unnamed;

	if (unnamed && (unnamed->latest.parsed || unnamed->pending))
		change_name(owed, unnamed, NULL, client->server->exchange.batch - 1);
}

static void settle_name(struct server *server, const struct owed *owed)
{
	struct statement_name *name = owed->name;
	bool succeeded = !(owed->flags & (OWED_FAILED | OWED_SKIPPED));

	if (owed->request == 'P' && succeeded) {
		size_t len = owed->statement ? strlen((const char *)owed->statement->body) : 0;

		definition_set(&name->confirmed, &(struct definition){owed->statement, owed->shape, len, owed->sent});
	} else if (succeeded || (!*name->text && !(owed->flags & OWED_SKIPPED))) {
		/* The server drops the old unnamed statement before it reads the new one. */
		definition_set(&name->confirmed, NULL);
	}
	if (!succeeded && !*name->text)
		server->prepared->unnamed.client_id = 0;
	if (--name->pending == 0)
		definition_set(&name->latest, &name->confirmed);
}

void prepared_finished(struct server *server, const struct owed *owed)
{
	if (owed->flags & (OWED_PREPARES | OWED_EVICTS))
		cache_finished(server, owed);
	if (owed->flags & OWED_DEFINES)
		settle_name(server, owed);
	else if (owed->name && !*owed->name->text && owed->request == 'P' && owed->flags & (OWED_FAILED | OWED_SKIPPED))
		server->prepared->unnamed.client_id = 0;
	if (owed->name)
		name_drop(owed->name);
	statement_drop(owed->statement);
}

void prepared_abandon_unnamed(struct client *client)
{
	struct server *server = client->server;

	for (uint32_t i = 0; i < server->exchange.count; i++) {
		struct owed *owed = exchange_at(&server->exchange, i);

		if (owed->flags & OWED_DEFINES && owed->name == client->names.unnamed) {
			settle_name(server, &(struct owed){.name = owed->name, .flags = OWED_FAILED});
			owed->flags &= (uint16_t)~OWED_DEFINES;
		}
	}
}

bool prepared_is_settled(const struct client *client, const struct server *server, const char *name)
{
	const struct statement_name *found = names_find(&client->names, name);

	return found && !found->pending && found->latest.statement &&
	       prepared_ready(server, found->latest.statement, found->latest.parsed);
}

/* A statement is parsed again under the client's present settings, so it must not pass for one read under its old. */
static void ensure_for(struct client *client, struct request *request, struct statement_name *name)
{
	struct definition definition = name->latest;
	struct statement *statement = definition.statement;
	uint64_t context = request->context;

	if (statement->interned && !prepared_ready(client->server, statement, definition.parsed)) {
		bool known = request->context_known;

		if (!known || context != statement->context) {
			definition.statement = known ? statement_intern(context, statement->body, statement->len)
			                             : statement_private(statement->body, statement->len, true);
			if (!definition.statement)
				server_output(client->server)->failed = true;
			else if (name->pending)
				definition_set(&name->latest, &definition);
			else
				name_define(name, &definition);
			statement_drop(definition.statement);
			names_identify(&client->names, request); /* a Bind's text was in the old statement */
		}
	}
	prepared_ensure(client->server, name->latest.statement, name->latest.parsed, NULL);
}

/* Leaves the server with this client's unnamed statement, or with none if the client has none. */
static void ensure_unnamed(struct client *client, struct statement_name *name)
{
	struct server *server = client->server;
	struct unnamed_owner *owner = &server->prepared->unnamed;

	if (!name || !name->latest.parsed) {
		send_close(server, 'S', "", NULL);
		return;
	}
	if (owner->client_id == client->id && owner->changes == server->unnamed_changes &&
	    owner->parsed == name->latest.parsed &&
	    (!owner->restoring || owner->batch == server->exchange.batch || !server->exchange.count))
		return;
	attach_name(send_parse(server, "", name->latest.statement->body, name->latest.statement->len, NULL), name);
	*owner = (struct unnamed_owner){client->id, server->unnamed_changes, name->latest.parsed,
	                                server->exchange.batch, true};
}

/* Forwards the message with another statement name in it. */
static void pass_renamed(struct client *client, const struct request *request, const char *name)
{
	const struct message *message = &request->message;
	const uint8_t *old = (const uint8_t *)request->name;
	size_t old_len = strlen(request->name), new_len = strlen(name);
	struct buf *out = server_output(client->server);

	put_u8(out, message->type);
	put_u32(out, (uint32_t)(message->size - 1 - old_len + new_len));
	buf_add(out, message->start + MESSAGE_HEADER, (size_t)(old - message->start) - MESSAGE_HEADER);
	buf_add(out, name, new_len);
	request_pass(client, message, (size_t)(old - message->start) + old_len);
}

static void refuse(struct client *client, const struct request *request, const char *sqlstate, const char *problem)
{
	struct buf text = {0};

	buf_printf(&text, "prepared statement \"%s\" %s", request->name, problem);
	request_refuse(client, request, sqlstate, buf_string(&text) ? buf_string(&text) : problem);
	buf_free(&text);
}

static void forward_parse(struct client *client, struct request *request, struct statement_name *name)
{
	struct server *server = client->server;
	struct definition definition = {0};

	if (name && *name->text && name->latest.statement) {
		/* Parsing it again under a name that exists gets the server's own error, at its proper moment. */
		ensure_for(client, request, name);
		attach_name(request_expect(client, request), name);
		pass_renamed(client, request, name->latest.statement->name);
		return;
	}
	if (!name && names_count(&client->names) >= NAMES_MAX) {
		refuse(client, request, "54000", "is one too many: a client may have 100000");
		return;
	}
	if (!read_definition(client, request, &definition) || !(name = names_get(&client->names, request->name))) {
		statement_drop(definition.statement);
		client_fatal(client, NULL, "out of memory");
		return;
	}

	bool renamed = definition.statement && *request->name;
	struct cached_statement *entry = renamed ? cache_make_place(server, definition.statement, NULL) : NULL;
	struct owed *owed = request_expect(client, request);
	if (renamed) {
		counter_add(&client->shard->traffic.client_parse_count, 1);
		cache_note_parse(server, owed, entry);
	}
	change_name(owed, name, &definition, server->exchange.batch);
	if (!*request->name)
		server->prepared->unnamed = (struct unnamed_owner){
			.client_id = client->id, .changes = server->unnamed_changes, .parsed = definition.parsed};
	if (renamed)
		pass_renamed(client, request, definition.statement->name);
	else
		request_pass(client, &request->message, 0);
	statement_drop(definition.statement);
}

static bool is_reserved(const char *name)
{
	return strncmp(name, prefix, sizeof prefix - 1) == 0;
}

static void forward_close(struct client *client, const struct request *request, struct statement_name *name)
{
	struct server *server = client->server;
	bool shared = name && *name->text && name->latest.statement;
	struct owed *owed = request_expect(client, request);

	if (name)
		change_name(owed, name, NULL, server->exchange.batch);
	if (!*request->name)
		server->prepared->unnamed.client_id = 0;
	/* Closing a name that does not exist is no error, and puts CloseComplete exactly where it belongs. */
	if (shared || (is_reserved(request->name) && tracks_names(client)))
		pass_renamed(client, request, prefix);
	else
		request_pass(client, &request->message, 0);
}

/* Bind and Describe. */
static void forward_use(struct client *client, struct request *request, struct statement_name *name)
{
	bool shared = name && *name->text && name->latest.statement;

	if (shared) {
		ensure_for(client, request, name);
	} else if (!*request->name) {
		ensure_unnamed(client, name);
	} else if (is_reserved(request->name) && tracks_names(client)) {
		refuse(client, request, "26000", "does not exist");
		return;
	}

	struct owed *owed = request_expect(client, request);
	if (request->message.type == 'B') {
		names_bind(&client->names, request->portal, request->shape);
		counter_add(&client->shard->traffic.bind_count, shared);
		if (name)
			name->bound = true;
	}
	if (shared) {
		attach_name(owed, name);
		pass_renamed(client, request, name->latest.statement->name);
	} else {
		request_pass(client, &request->message, 0);
	}
}

enum verdict prepared_request(struct client *client, struct request *request)
{
	struct statement_name *name = names_find(&client->names, request->name);
	uint8_t type = request->message.type;
	bool relies_on_name = *request->name ? tracks_names(client) : type == 'B' || type == 'D';
	bool unsettled = name && name->pending && name->batch != client->server->exchange.batch && relies_on_name;
	/* What is still running may be a DEALLOCATE, after which the name is free. */
	bool seems_taken = type == 'P' && name && *name->text && name->latest.statement;

	if ((unsettled || seems_taken) && client_await_replies(client))
		return REQUEST_WAIT;
	if (type == 'P')
		forward_parse(client, request, name);
	else if (type == 'C')
		forward_close(client, request, name);
	else
		forward_use(client, request, name);
	return REQUEST_TAKEN;
}

static bool put_with_name(struct buf *out, uint8_t code, const char *text, const void *name)
{
	if (code != 'M')
		return false;
	put_u8(out, code);
	for (const char *found; (found = strstr(text, prefix));) {
		const char *end = found + sizeof prefix - 1;
		size_t digits = strspn(end, "0123456789");

		buf_add(out, text, (size_t)((digits ? found : end) - text));
		if (digits)
			buf_add_text(out, name);
		text = end + digits;
	}
	put_string(out, text);
	return true;
}

void prepared_relay_error(struct server *server, const struct owed *owed, const struct message *error)
{
	const char *sqlstate = error_field(message_body(error), 'C');
	bool lost = strcmp(sqlstate, "26000") == 0;
	struct buf edited = {0};

	if (lost)
		prepared_server_lost_all(server);
	/* Only these errors quote the statement's name. Any other may quote the client's data. */
	if (lost || strcmp(sqlstate, "42P05") == 0 || strcmp(sqlstate, "08P01") == 0)
		build_edited_error(&edited, error, put_with_name, owed->name->text);
	if (buf_len(&edited) && !edited.failed)
		reply_write(server, buf_bytes(&edited), buf_len(&edited));
	else
		reply_write(server, error->start, error->size);
	buf_free(&edited);
}
