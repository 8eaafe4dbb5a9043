#include "prepared/copies.h"

#include "prepared/cache.h"
#include "prepared/errors.h"

/* Why a new copy is described, in owed->marks. */
enum purpose {
	TO_LEARN,  /* it was parsed as the client wrote it */
	TO_RECORD, /* it cannot differ in any way that matters */
	TO_CHECK,  /* the client waits to hear whether it has changed */
	TO_ASSERT, /* the server has just checked an older copy, and the request has been sent */
};

struct definition *copies_define(const struct client *client, const struct request *parse, const void *body, size_t len,
                                 bool follows)
{
	bool shares = !follows || (parse->context_known && !parse->reads_clock);
	struct statement *statement = *parse->name && shares
	                                      ? statement_intern(sharing_context(client, parse), body, len)
	                                      : statement_private(body, len, *parse->name);
	struct definition *definition = definition_new(parse, statement, worker_now());

	if (definition)
		definition->follows = follows;
	return definition;
}

static bool read_formats(struct reader *body)
{
	bool binary = false;

	for (uint16_t count = read_u16(body); count; count--)
		binary |= read_u16(body) != 0;
	return binary || body->failed;
}

struct bind_formats bind_formats(const struct message *bind)
{
	struct reader body = message_body(bind);
	struct bind_formats formats;

	read_string(&body);
	read_string(&body);
	formats.binary_parameters = read_formats(&body);
	formats.parameters = read_u16(&body);
	for (uint16_t i = 0; i < formats.parameters; i++)
		read_column(&body);
	formats.binary_results = read_formats(&body);
	return formats;
}

static void put_typed(struct buf *body, const void *text, size_t len, struct reader types)
{
	buf_add(body, text, len);
	buf_add(body, "", 1);
	buf_add(body, types.pos, types.left);
}

struct owed *send_parse_with_types(struct server *server, const char *name, const void *text, size_t len,
                                   struct reader types, struct errand *errand)
{
	struct buf body = {0};

	put_typed(&body, text, len, types);
	if (body.failed)
		out_of_memory(server);

	struct owed *owed = send_parse(server, name, buf_bytes(&body), buf_len(&body), errand);
	buf_free(&body);
	return owed;
}

struct owed *send_typed_parse(struct server *server, const char *name, const struct definition *definition,
                              struct errand *errand)
{
	return send_parse_with_types(server, name, definition->statement->body, definition->text_len,
	                             definition_types(definition), errand);
}

void send_blank_parse(struct server *server, const char *name, struct reader types, struct errand *errand)
{
	send_parse_with_types(server, name, "", 0, types, errand);
}

static void on_description(struct errand *errand, struct server *server, struct owed *owed,
                           const struct message *message)
{
	(void)errand;
	if (message->type == 'E')
		errand_relay(server, owed, message);
	else
		prepared_described(server, owed, message);
}

void prepared_described(struct server *server, const struct owed *owed, const struct message *reply)
{
	if (!definition_learn(owed->definition, &server->prepared->described, reply))
		out_of_memory(server);
}

static void judge(struct server *server, const struct owed *owed)
{
	struct definition *definition = owed->definition;
	struct statement *statement = owed->statement;
	struct server_prepared *prepared = server->prepared;

	if (!definition_matches(definition, prepared->described)) {
		prepared->changed = definition->id;
		if (statement)
			statement->accepted_columns = 0;
		else
			prepared->unnamed.made_for = 0;
		if (owed->marks != TO_CHECK)
			server_close(server, CHANGED_TEXT, "a statement changed while it was being prepared again");
		return;
	}
	if (statement && (owed->marks == TO_LEARN || definition->presumed)) {
		statement->accepted_parameters = prepared->described.parameters;
		statement->accepted_columns = prepared->described.columns;
	}
	definition->presumed = false;
}

static void on_described(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct server_prepared *prepared = server->prepared;
	struct cached_statement *entry =
		owed->statement ? statement_cache_find(&prepared->cache, owed->statement) : NULL;

	(void)errand;
	if (!owed->definition)
		return;
	if (entry && !entry->pending && entry->made_for == owed->definition->id) {
		if (owed_succeeded(owed))
			entry->signature = prepared->described;
		else
			entry->parsed = 0;
	}
	if (owed_succeeded(owed))
		judge(server, owed);
	else if (!owed->statement)
		prepared->unnamed.made_for = 0;
}

static void describe(struct server *server, struct definition *definition, enum purpose purpose)
{
	static struct errand errand = {.reply = on_description, .finished = on_described};
	struct statement *statement = definition->statement;
	struct owed *owed = send_describe(server, 'S', statement->name, &errand);

	owed->marks = purpose;
	owed_hold_definition(owed, definition);
	if (*statement->name)
		owed->statement = statement_hold(statement);
}

void copies_describe(struct server *server, struct definition *definition)
{
	describe(server, definition, TO_LEARN);
}

/* Until a copy has been described, only the definition that it was made for can count on it. A Describe must also
 * give the very columns that it gave before, where running the statement need not. */
static bool fits(const struct cached_statement *entry, const struct definition *definition, uint8_t request)
{
	if (!entry || definition->presumed)
		return false;
	if (!entry->signature.columns)
		return entry->made_for == definition->id &&
		       (request != 'D' || definition->signature.columns != COLUMNS_NONE);
	return definition_matches(definition, entry->signature) &&
	       (request != 'D' || entry->signature.columns == definition->signature.columns);
}

static bool has_context(const struct client *client, const struct request *request, const struct statement *statement)
{
	return !statement->interned ||
	       (request->context_known && statement->context == sharing_context(client, request));
}

bool copies_ready(const struct client *client, const struct server *server, const struct request *request,
                  const struct definition *definition)
{
	return has_context(client, request, definition->statement) &&
	       fits(cache_usable(server, definition->statement, definition->parsed), definition, request->message.type);
}

/* Makes the definition use the copies of the request's context, or if that is unknown copies of its own. With `typed`,
 * they are shared only with statements that have the same parameter types. */
static void move(struct client *client, const struct request *request, struct definition *definition, bool typed)
{
	struct statement *old = definition->statement, *statement = NULL;
	struct buf body = {0};

	if (typed)
		put_typed(&body, old->body, definition->text_len, definition_types(definition));
	else
		buf_add(&body, old->body, old->len);
	if (!body.failed && request->context_known)
		statement = statement_intern(sharing_context(client, request), buf_bytes(&body), buf_len(&body));
	else if (!body.failed)
		statement = statement_private(buf_bytes(&body), buf_len(&body), true);
	buf_free(&body);
	if (!statement) {
		out_of_memory(client->server);
		return;
	}
	definition->statement = statement;
	statement_drop(old);
}

/* A client that has been told nothing about its statement cannot misread text. */
static void drop_harmless_presumption(struct definition *definition, const struct request *request)
{
	struct bind_formats formats =
		request->message.type == 'B' ? bind_formats(&request->message) : (struct bind_formats){0};

	if (!formats.binary_parameters && !formats.binary_results)
		definition_forget_signature(definition);
}

/* What can be said without a new copy, or COPY_READY if one is to be made. */
static enum copy_state rule_out(struct server *server, const struct request *request, struct definition *definition)
{
	if (server->prepared->changed == definition->id) {
		server->prepared->changed = 0;
		return COPY_CHANGED;
	}
	if (definition->presumed)
		drop_harmless_presumption(definition, request);
	if (request->message.type == 'D' && definition->signature.columns == COLUMNS_NONE &&
	    definition->signature.parameters)
		return COPY_BLANK;
	return definition_reads_the_same(definition, request->settings) ? COPY_READY : COPY_MISREAD;
}

static enum purpose purpose_of(const struct definition *definition)
{
	if (definition->presumed || definition_may_mismatch(definition))
		return TO_CHECK;
	return definition->signature.parameters ? TO_RECORD : TO_LEARN;
}

/* A copy that is only too old saves the wait for a new one's description: the server fails a Describe of it if the
 * columns have changed, and otherwise locks its tables until the request has run. */
static bool check_old_copy(struct server *server, const struct request *request, const struct definition *definition)
{
	if (request->message.type != 'B' || !fits(cache_usable(server, definition->statement, 0), definition, 'B'))
		return false;
	send_describe(server, 'S', definition->statement->name, NULL);
	return true;
}

static enum copy_state make_shared_copy(struct client *client, const struct request *request,
                                        struct definition *definition)
{
	struct server *server = client->server;
	enum purpose purpose = purpose_of(definition);

	if (purpose == TO_CHECK && check_old_copy(server, request, definition))
		purpose = TO_ASSERT;

	struct cached_statement *entry = cache_make_place(server, definition->statement, NULL);
	cache_note_parse(server, send_typed_parse(server, definition->statement->name, definition, NULL), entry,
	                 definition->id);
	describe(server, definition, purpose);
	return purpose == TO_CHECK ? COPY_AWAITED : COPY_READY;
}

static bool has_other_types(const struct cached_statement *entry, const struct definition *definition)
{
	return entry && entry->signature.columns && entry->signature.parameters != definition->signature.parameters &&
	       definition->types && definition->statement->interned;
}

static enum copy_state provide_shared(struct client *client, const struct request *request,
                                      struct definition *definition)
{
	struct server *server = client->server;
	bool foreign = !has_context(client, request, definition->statement);

	if (foreign && definition_reads_the_same(definition, request->settings)) {
		move(client, request, definition, false);
		foreign = false;
	}

	struct cached_statement *entry = cache_usable(server, definition->statement, definition->parsed);
	if (!foreign && has_other_types(entry, definition)) {
		move(client, request, definition, true);
		entry = cache_usable(server, definition->statement, definition->parsed);
	}
	if (!fits(entry, definition, request->message.type)) {
		enum copy_state state = rule_out(server, request, definition);

		return state == COPY_READY ? make_shared_copy(client, request, definition) : state;
	}
	/* Its text cannot be parsed again, so the client takes this copy out of sharing. */
	if (foreign) {
		entry->signature = (struct signature){0};
		entry->made_for = definition->id;
	}
	cache_note_use(server, entry);
	return COPY_READY;
}

static enum copy_state provide_unnamed(struct server *server, const struct request *request,
                                       struct definition *definition)
{
	struct unnamed_copy *copy = &server->prepared->unnamed;
	const struct exchange *x = &server->exchange;

	if (copy->made_for == definition->id && copy->changes == server->unnamed_changes &&
	    (!copy->restoring || ((copy->batch == x->batch || !x->count) &&
	                          (request->message.type == 'B' || definition->signature.columns != COLUMNS_NONE))))
		return COPY_READY;

	enum copy_state state = rule_out(server, request, definition);
	if (state != COPY_READY)
		return state;

	enum purpose purpose = purpose_of(definition);
	send_typed_parse(server, "", definition, NULL);
	describe(server, definition, purpose);
	*copy = (struct unnamed_copy){definition->id, server->unnamed_changes, x->batch, true};
	return purpose == TO_CHECK ? COPY_AWAITED : COPY_READY;
}

enum copy_state copies_provide(struct client *client, const struct request *request, struct statement_name *name)
{
	return *name->text ? provide_shared(client, request, name->latest)
	                   : provide_unnamed(client->server, request, name->latest);
}
