/* Forwards the protocol's messages about statements, and follows what they do to the client's names. */
#include "link/input.h"
#include "link/link.h"
#include "prepared/aliases.h"
#include "prepared/cache.h"
#include "prepared/changes.h"
#include "prepared/copies.h"
#include "prepared/errors.h"
#include "query/portals.h"
#include "wire/build.h"

enum { LOCAL_PARSE_MAX = 16 * 1024 }; /* bytes; see prepared_answer_locally */

bool prepared_server_init(struct server *server)
{
	server->prepared = calloc(1, sizeof *server->prepared);
	if (server->prepared)
		statement_cache_init(&server->prepared->cache);
	return server->prepared;
}

void prepared_server_free(struct server *server)
{
	struct server_prepared *prepared = server->prepared;

	if (!prepared)
		return;
	statement_cache_clear(&prepared->cache);
	aliases_forget_all(server);
	buf_free(&prepared->refusal);
	params_assign(&prepared->code_settings, NULL);
	free(prepared);
}

void prepared_server_emptied(struct server *server)
{
	prepared_server_lost_all(server);
	aliases_forget_all(server);
}

static struct definition *define(const struct client *client, const struct request *parse)
{
	size_t len = (size_t)(parse->message.start + parse->message.size - (const uint8_t *)parse->text);
	bool follows = *parse->name ? follows_parse(client)
	                            : client->shard->settings.pool_mode != POOL_SESSION && !client->replication;

	return copies_define(client, parse, parse->text, len, follows);
}

void prepared_note_unnamed(struct client *client, const struct request *parse)
{
	struct definition *definition = define(client, parse);

	if (definition)
		definition->bound = true;
	if (!definition || !names_define(&client->names, "", definition))
		client_output(client)->failed = true;
	definition_drop(definition);
}

static bool define_as_accepted(struct client *client, const struct request *parse)
{
	struct definition *definition = define(client, parse);

	if (!definition)
		return false;
	definition->presumed = true;
	definition->signature.columns = definition->statement->accepted_columns;
	definition->signature.parameters = definition->statement->accepted_parameters;

	bool defined = definition->signature.columns && names_define(&client->names, parse->name, definition);
	definition_drop(definition);
	return defined;
}

bool prepared_answer_locally(struct client *client, const struct request *parse)
{
	const struct shard *shard = client->shard;
	struct lookahead ahead;

	if (shard->idle_count > shard->waiter_count || !*parse->name || shard_paused(shard) || !follows_parse(client) ||
	    parse->message.size > LOCAL_PARSE_MAX || client_look_ahead(client, &ahead) != AHEAD_ONE_STATEMENT ||
	    ahead.describes_statement || ahead.executes || names_find(&client->names, parse->name) ||
	    names_count(&client->names) >= NAMES_MAX || !define_as_accepted(client, parse))
		return false;
	counter_add(&client->shard->traffic.client_parse_count, 1);
	build_empty(client_output(client), '1');
	return request_drop(client, &parse->message);
}

/* Makes the outcome of `owed` decide whether the name comes to stand for `definition`, which may be NULL. */
static void change_name(struct owed *owed, struct statement_name *name, struct definition *definition, uint32_t batch)
{
	if (!owed->request)
		return;
	owed->flags |= OWED_DEFINES;
	owed_hold_name(owed, name);
	owed_hold_definition(owed, definition);
	name_expect_change(name, definition, batch);
}

void prepared_on_query(struct client *client, struct owed *owed)
{
	struct statement_name *unnamed = client->names.unnamed;

	if (unnamed && (unnamed->latest || unnamed->pending))
		change_name(owed, unnamed, NULL, client->server->exchange.batch - 1);
}

static void end_change(struct server *server, const struct owed *owed)
{
	struct statement_name *name = owed->name;
	enum change_outcome failure = owed->flags & OWED_SKIPPED ? CHANGE_SKIPPED : CHANGE_FAILED;

	name_end_change(name, owed->definition, owed_succeeded(owed) ? CHANGE_SUCCEEDED : failure);
	if (!owed_succeeded(owed) && !*name->text)
		server->prepared->unnamed.made_for = 0;
	if (owed_succeeded(owed) && owed->flags & OWED_MAKES_ALIAS)
		alias_record(server, name->text, owed->definition);
}

void prepared_finished(struct server *server, const struct owed *owed)
{
	if (owed->flags & (OWED_PREPARES | OWED_EVICTS))
		cache_finished(server, owed);
	if (owed->flags & OWED_DEFINES)
		end_change(server, owed);
	if (owed->flags & OWED_CHANGES_NAMES)
		changes_end(server);
}

void prepared_release(const struct owed *owed)
{
	if (owed->name)
		name_drop(owed->name);
	statement_drop(owed->statement);
	definition_drop(owed->definition);
}

void prepared_abandon_unnamed(struct client *client)
{
	struct server *server = client->server;

	for (uint32_t i = 0; i < server->exchange.count; i++) {
		struct owed *owed = exchange_at(&server->exchange, i);

		if (owed->flags & OWED_DEFINES && owed->name == client->names.unnamed) {
			end_change(server, &(struct owed){.name = owed->name, .flags = OWED_FAILED});
			owed->flags &= (uint16_t)~OWED_DEFINES;
		}
	}
}

bool prepared_is_settled(const struct client *client, const struct server *server, const struct request *bind)
{
	const struct statement_name *name = names_find(&client->names, bind->name);

	return followed(name) && !name->pending && copies_ready(client, server, bind, name->latest);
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

static bool declares_all(struct reader types, uint16_t parameters)
{
	uint16_t count = read_u16(&types);

	for (uint16_t i = 0; i < count; i++)
		if (!read_u32(&types))
			return false;
	return count == parameters;
}

/* Whether the client's own Describe, behind its Parse of the unnamed statement, will tell all that it could misread.
 * Most drivers send one, so the pooler seldom needs to add its own to a statement that is used once. */
static bool describes_unnamed(const struct client *client, const struct definition *definition)
{
	struct lookahead ahead;

	if (client_look_ahead(client, &ahead) != AHEAD_ONE_STATEMENT)
		return false;
	if (ahead.describes_statement || !ahead.describes_portal)
		return ahead.describes_statement;

	struct bind_formats formats = bind_formats(&ahead.bind);
	return !formats.binary_parameters || declares_all(definition_types(definition), formats.parameters);
}

static void parse_unnamed(struct client *client, const struct request *request, struct statement_name *name,
                          struct definition *definition)
{
	struct server *server = client->server;
	bool describe = definition->follows && !describes_unnamed(client, definition);

	change_name(request_expect(client, request), name, definition, server->exchange.batch);
	server->prepared->unnamed =
		(struct unnamed_copy){.made_for = definition->id, .changes = server->unnamed_changes};
	request_pass(client, &request->message, 0);
	if (describe)
		copies_describe(server, definition);
}

static void parse_shared(struct client *client, const struct request *request, struct statement_name *name,
                         struct definition *definition)
{
	struct server *server = client->server;
	struct cached_statement *entry = cache_make_place(server, definition->statement, NULL);
	struct owed *owed = request_expect(client, request);

	cache_note_parse(server, owed, entry, definition->id);
	change_name(owed, name, definition, server->exchange.batch);
	pass_renamed(client, request, definition->statement->name);
	copies_describe(server, definition);
}

/* Whether code may have made a statement of this name that the pooler has yet to learn of. */
static bool code_may_have_made(const struct server *server, const char *name)
{
	return server->prepared->code_ran && !name_is_reserved(name);
}

/* The server decides whether the name is free, and raises its own error at the proper moment. */
static void parse_as_named(struct client *client, const struct request *request, struct statement_name *name,
                           struct definition *definition)
{
	struct server *server = client->server;
	const struct definition *old = followed(name);
	struct alias *alias = old ? alias_get(server, name->text) : alias_find(server, name->text);

	if (alias && !old)
		alias_close(server, alias);
	else if (alias && !alias_stands_for(alias, old))
		alias_occupy(server, alias, old->id, 0);
	/* The name is about to exist again, so a Close that follows must be sent. */
	if (alias && definition->follows)
		alias->closing = false;

	struct owed *owed = request_expect(client, request);
	change_name(owed, name, definition, server->exchange.batch);
	if (definition->follows && owed->request)
		owed->flags |= OWED_MAKES_ALIAS;
	request_pass(client, &request->message, 0);
}

static void forward_parse(struct client *client, const struct request *request, struct statement_name *name)
{
	bool named = *request->name, taken = named && followed(name);

	if (named && !name && names_count(&client->names) >= NAMES_MAX) {
		refuse_one_too_many(client, request, request->name);
		return;
	}
	if (taken && name_is_reserved(request->name)) {
		refuse_name(client, request, request->name, "42P05", "already exists");
		return;
	}

	struct definition *definition = define(client, request);
	if (!definition || (!name && !(name = names_get(&client->names, request->name)))) {
		definition_drop(definition);
		client_fatal(client, NULL, "out of memory");
		return;
	}
	counter_add(&client->shard->traffic.client_parse_count, named && definition->follows);
	if (!named)
		parse_unnamed(client, request, name, definition);
	else if (taken || !definition->follows || code_may_have_made(client->server, name->text))
		parse_as_named(client, request, name, definition);
	else
		parse_shared(client, request, name, definition);
	definition_drop(definition);
}

/* Closing a name that does not exist is no error, and puts CloseComplete exactly where it belongs. */
static void forward_close(struct client *client, const struct request *request, struct statement_name *name,
                          struct alias *alias)
{
	struct server *server = client->server;
	bool elsewhere =
		*request->name && (followed(name) || (name_is_reserved(request->name) && follows_parse(client)));

	/* The name has no alias yet while parse_as_named awaits its answer. */
	if (!alias && elsewhere && name && name->pending && code_may_have_made(server, name->text))
		alias = alias_get(server, name->text);
	if (alias)
		alias_close(server, alias);
	if (!*request->name)
		server->prepared->unnamed.made_for = 0;

	struct owed *owed = request_expect(client, request);
	if (name)
		change_name(owed, name, NULL, server->exchange.batch);
	if (elsewhere)
		pass_renamed(client, request, STATEMENT_PREFIX);
	else
		request_pass(client, &request->message, 0);
}

/* Passes a Bind or a Describe on. `copy` is the name that it is to use on the server, or NULL for its own. */
static void pass_use(struct client *client, struct request *request, struct statement_name *name, const char *copy)
{
	struct definition *definition = name ? name->latest : NULL;
	bool binds = request->message.type == 'B';

	if (binds && definition) {
		request->text = (const char *)definition->statement->body;
		definition->bound = true;
		counter_add(&client->shard->traffic.bind_count, *name->text && definition->follows);
	}
	if (binds && !names_bind(&client->names, request->portal, definition))
		out_of_memory(client->server);

	struct owed *owed = request_expect(client, request);
	if (!binds && followed(name) && !definition->signature.columns)
		owed_hold_definition(owed, definition);
	if (copy && *copy) {
		owed_hold_name(owed, name);
		pass_renamed(client, request, copy);
	} else {
		request_pass(client, &request->message, 0);
	}
}

static void relay_parameters(struct errand *errand, struct server *server, struct owed *owed,
                             const struct message *message)
{
	(void)errand;
	if (message->type == 't' || message->type == 'E')
		errand_relay(server, owed, message);
}

/* Answers a Describe from an empty statement that has the definition's parameters: in whole, or if the request is then
 * refused, as far as the parameters. */
static void describe_blank(struct client *client, struct request *request, struct statement_name *name, bool whole)
{
	static struct errand only_parameters = {.reply = relay_parameters};
	struct server *server = client->server;

	send_close(server, 'S', STATEMENT_PREFIX, NULL);
	send_blank_parse(server, STATEMENT_PREFIX, definition_types(name->latest), NULL);
	if (whole)
		pass_use(client, request, name, STATEMENT_PREFIX);
	else
		send_describe(server, 'S', STATEMENT_PREFIX, &only_parameters);
	send_close(server, 'S', STATEMENT_PREFIX, NULL);
}

static void bind_substitute(struct client *client, struct request *request, struct statement_name *name)
{
	struct server *server = client->server;

	send_close(server, 'S', STATEMENT_PREFIX, NULL);
	send_parse_with_types(server, STATEMENT_PREFIX, request->substitute, strlen(request->substitute),
	                      definition_types(name->latest), NULL);
	pass_use(client, request, name, STATEMENT_PREFIX);
	send_close(server, 'S', STATEMENT_PREFIX, NULL);
}

static enum verdict use_copy(struct client *client, struct request *request, struct statement_name *name)
{
	enum copy_state state = copies_provide(client, request, name);
	struct buf error = {0};

	switch (state) {
	case COPY_READY:
		if (request->substitute)
			bind_substitute(client, request, name);
		else
			pass_use(client, request, name, name->latest->statement->name);
		return REQUEST_TAKEN;
	case COPY_BLANK:
		describe_blank(client, request, name, true);
		return REQUEST_TAKEN;
	case COPY_AWAITED:
		return await_replies(client, request);
	case COPY_CHANGED:
		build_changed_error(&error);
		break;
	case COPY_MISREAD:
		build_misread_error(&error);
		break;
	}
	if (request->message.type == 'D')
		describe_blank(client, request, name, false);
	request_refuse_with(client, request, &error);
	return REQUEST_TAKEN;
}

/* Bind and Describe. */
static enum verdict forward_use(struct client *client, struct request *request, struct statement_name *name,
                                struct alias *alias)
{
	struct definition *definition = *request->name ? followed(name) : name ? name->latest : NULL;

	if (definition && !(alias && !request->substitute && alias_claim(alias, definition, client, request)))
		return use_copy(client, request, name);
	if (!*request->name) {
		send_close(client->server, 'S', "", NULL);
	} else if (!definition && name_is_reserved(request->name) && follows_parse(client)) {
		refuse_name(client, request, request->name, "26000", "does not exist");
		return REQUEST_TAKEN;
	} else if (!definition && alias) {
		alias_close(client->server, alias);
	}
	pass_use(client, request, name, NULL);
	return REQUEST_TAKEN;
}

/* The description of a parsed EXECUTE comes from the statement that it names. */
static enum verdict align_described(struct client *client, const struct request *describe,
                                    const struct definition *definition)
{
	struct request request = *describe;

	request.shape = definition->shape;
	request.text = (const char *)definition->statement->body;
	request.text_len = definition->text_len;
	return prepared_concerns(&request) ? prepared_align(client, &request) : REQUEST_FORWARD;
}

static void forward_for_portal(struct client *client, const struct request *request)
{
	struct definition *definition = names_portal(&client->names, request->name);
	struct owed *owed = request_expect(client, request);

	if (request->message.type == 'C')
		names_bind(&client->names, request->name, NULL);
	else if (definition && definition->follows && !definition->signature.columns)
		owed_hold_definition(owed, definition);
	request_pass(client, &request->message, 0);
}

/* Rule 1. The unnamed statement is replaced whatever it was, and names that pass through are the server's business. */
static bool must_wait(const struct client *client, const struct request *request, const struct statement_name *name,
                      const struct alias *alias)
{
	const struct server *server = client->server;
	uint8_t type = request->message.type;

	if (!*request->name)
		return (type == 'B' || type == 'D') && name_is_unsettled(server, name);
	return names_are_changing(server) || alias_is_unsettled(server, alias) ||
	       (name_is_unsettled(server, name) && (follows_parse(client) || follows_prepare(client)));
}

enum verdict prepared_request(struct client *client, struct request *request)
{
	uint8_t type = request->message.type;

	if (type != 'P' && !request_uses_statement(request)) {
		forward_for_portal(client, request);
		return REQUEST_TAKEN;
	}

	struct statement_name *name = names_find(&client->names, request->name);
	if (type == 'D' && name && name->latest && !name_is_unsettled(client->server, name)) {
		enum verdict verdict = align_described(client, request, name->latest);

		if (verdict != REQUEST_FORWARD)
			return verdict;
	}

	bool may_be_alias = client->server->prepared->aliases && *request->name && !name_is_reserved(request->name);
	struct alias *alias = may_be_alias ? alias_find(client->server, request->name) : NULL;
	if (client->server->exchange.count && must_wait(client, request, name, alias))
		return await_replies(client, request);
	if (type == 'P')
		forward_parse(client, request, name);
	else if (type == 'C')
		forward_close(client, request, name, alias);
	else
		return forward_use(client, request, name, alias);
	return REQUEST_TAKEN;
}
