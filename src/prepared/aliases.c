#include "prepared/aliases.h"

#include "prepared/copies.h"
#include "prepared/errors.h"
#include "wire/build.h"

#include <ctype.h>

/* In owed->marks of a Describe: the copy is the one that the client made, so it is right and the definition wrong. */
enum { ORIGINAL = 1 };

bool name_is_reserved(const char *name)
{
	return strncmp(name, STATEMENT_PREFIX, strlen(STATEMENT_PREFIX)) == 0 || strcmp(name, WITNESS_NAME) == 0;
}

struct alias *alias_find(const struct server *server, const char *name)
{
	struct alias *alias;

	HASH_FIND(hh, server->prepared->aliases, name, strnlen(name, NAME_SIGNIFICANT), alias);
	return alias;
}

static void disown(struct alias *alias)
{
	statement_drop(alias->text);
	alias->text = NULL;
	alias->user = 0;
	alias->closing = alias->shared = alias->undescribed = false;
	alias->signature = (struct signature){0};
}

/* Its unanswered requests came later, and decide what becomes of it. */
void alias_forget(struct server *server, struct alias *alias)
{
	if (!alias || alias->pending)
		return;
	HASH_DEL(server->prepared->aliases, alias); // NOLINT(clang-analyzer-unix.Malloc): it moves the head on
	statement_drop(alias->text);
	buf_free(&alias->error);
	free(alias);
}

void aliases_forget_all(struct server *server)
{
	for (struct alias *alias = server->prepared->aliases, *next; alias; alias = next) {
		next = alias->hh.next;
		alias_forget(server, alias);
	}
}

static void on_error(struct alias *alias, struct server *server, struct owed *owed, const struct message *error)
{
	const char *sqlstate = error_field(message_body(error), 'C');

	if (owed->marks == ORIGINAL) {
		struct definition *definition = owed->definition;

		/* Where its context was unknown, the change may only be that of a search_path that has ended. */
		if (strcmp(sqlstate, "0A000") == 0 && !definition->signature.columns && definition->statement->interned)
			definition->signature.columns = COLUMNS_CHANGED;
	} else if (alias->errors == ERRORS_RELAYED) {
		errand_relay(server, owed, error);
	} else if (alias->errors == ERRORS_KEPT && strcmp(sqlstate, SQLSTATE_CANCELED) != 0) {
		buf_clear(&alias->error);
		buf_add(&alias->error, error->start, error->size);
	} else {
		refuse_waiting_request(server, error);
		if (alias->errors == ERRORS_REFUSE)
			send_sync(server, &errand_ignored);
	}
}

static void on_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct alias *alias = container_of(errand, struct alias, errand);

	if (message->type == 'E')
		on_error(alias, server, owed, message);
	else if (owed->definition && !definition_learn(owed->definition, &alias->signature, message))
		out_of_memory(server);
}

static void judge(struct alias *alias, struct server *server, const struct owed *owed)
{
	if (definition_matches(owed->definition, alias->signature)) {
		owed->definition->presumed = false;
	} else if (owed->marks == ORIGINAL) {
		/* Code has made it anew from the same text. */
		definition_forget_signature(owed->definition);
		alias->undescribed = server->prepared->undescribed = true;
	} else {
		alias->user = 0;
		buf_clear(&alias->error);
		build_changed_error(&alias->error);
	}
}

static void on_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct alias *alias = container_of(errand, struct alias, errand);

	alias->pending--;
	if (owed_succeeded(owed) && owed->definition)
		judge(alias, server, owed);
	else if (!owed_succeeded(owed) && owed->marks != ORIGINAL)
		disown(alias);
	else if (alias->closing)
		alias_forget(server, alias);
}

struct alias *alias_get(struct server *server, const char *name)
{
	struct alias *alias = alias_find(server, name);
	size_t len = strnlen(name, NAME_SIGNIFICANT);

	if (alias)
		return alias;
	alias = calloc(1, sizeof *alias + len + 1);
	if (alias) {
		alias->errand = (struct errand){.reply = on_reply, .finished = on_finished};
		memcpy(alias->name, name, len);
		HASH_ADD_KEYPTR(hh, server->prepared->aliases, alias->name, len, alias);
		if (alias->hh.tbl)
			return alias;
	}
	free(alias);
	out_of_memory(server);
	return NULL;
}

static struct statement *text_of(const struct definition *definition)
{
	return definition->prepare ? definition->prepare : definition->statement;
}

static bool same_body(const struct statement *a, const struct statement *b)
{
	return a == b || (a->len == b->len && memcmp(a->body, b->body, a->len) == 0);
}

/* For its last user a copy behaves as on a connection of its own, whatever the settings. */
bool alias_claim(struct alias *alias, const struct definition *definition, const struct client *client,
                 const struct request *request)
{
	if (!alias || !alias->text)
		return false;

	bool in_context = request->context_known && alias->context == sharing_context(client, request);
	if (alias_stands_for(alias, definition)) {
		alias->shared &= in_context;
		return true;
	}
	if (!alias->shared || !in_context || alias->parsed < definition->parsed || definition->presumed ||
	    !definition_matches(definition, alias->signature) || !same_body(alias->text, text_of(definition)) ||
	    !definition_reads_the_same(definition, request->settings))
		return false;
	alias->user = definition->id;
	return true;
}

static void become_copy(struct alias *alias, const struct definition *definition, bool shared, uint64_t context)
{
	alias->user = definition->id;
	alias->text = statement_hold(text_of(definition));
	alias->shared = shared && !definition->reads_clock;
	alias->context = context;
	alias->parsed = worker_now();
	buf_free(&alias->error);
}

void alias_record(struct server *server, const char *name, const struct definition *definition)
{
	struct alias *alias = alias_get(server, name);

	/* Requests that were sent since have replaced it. */
	if (!alias || alias->pending)
		return;
	disown(alias);
	become_copy(alias, definition, definition->statement->interned, definition->statement->context);
	alias->undescribed = server->prepared->undescribed = true;
}

/* Counts requests that are about to be sent, and returns their errand. */
static struct errand *expect(struct server *server, struct alias *alias, uint32_t count)
{
	alias->pending += count;
	alias->batch = server->exchange.batch;
	return &alias->errand;
}

static void free_name(struct server *server, struct alias *alias, enum alias_errors errors)
{
	disown(alias);
	alias->errors = errors;
	send_close(server, 'S', alias->name, expect(server, alias, 1));
}

void alias_close(struct server *server, struct alias *alias)
{
	if (alias->closing)
		return;
	free_name(server, alias, ERRORS_RELAYED);
	alias->closing = true;
}

/* It takes one parameter more than the real statement, of a type that no expression has. */
void alias_occupy(struct server *server, struct alias *alias, uint64_t user, uint16_t parameters)
{
	enum { INTERNAL_OID = 2281 };
	uint16_t count = parameters == UINT16_MAX ? 1 : parameters + 1;
	struct buf types = {0};

	put_u16(&types, count);
	while (count--)
		put_u32(&types, INTERNAL_OID);
	if (types.failed)
		out_of_memory(server);
	free_name(server, alias, ERRORS_RELAYED);
	alias->user = user;
	send_blank_parse(server, alias->name, (struct reader){buf_bytes(&types), buf_len(&types), false},
	                 expect(server, alias, 1));
	buf_free(&types);
}

static struct owed *describe(struct server *server, struct alias *alias, struct definition *definition)
{
	struct owed *owed = send_describe(server, 'S', alias->name, expect(server, alias, 1));

	owed_hold_definition(owed, definition);
	return owed;
}

void alias_copy(struct alias *alias, struct definition *definition, struct client *client,
                const struct request *request, bool as_written, enum alias_errors errors)
{
	struct server *server = client->server;
	const struct statement *prepare = definition->prepare;

	free_name(server, alias, errors);
	become_copy(alias, definition, request->context_known, sharing_context(client, request));
	counter_add(&server->shard->traffic.server_parse_count, 1);
	if (prepare && as_written)
		send_hidden(server, (const char *)prepare->body, prepare->len - 1,
		            expect(server, alias, HIDDEN_REQUESTS));
	else
		send_typed_parse(server, alias->name, definition, expect(server, alias, 1));
	describe(server, alias, definition);
}

void alias_describe(struct server *server, struct alias *alias, struct definition *definition)
{
	struct owed *owed = describe(server, alias, definition);

	alias->signature = (struct signature){0};
	owed->marks = ORIGINAL;
	owed->flags |= OWED_EXPENDABLE;
}

/* The message may be in any language, with any quotes. */
static bool mentions(const char *message, const char *name)
{
	size_t len = strlen(name);

	for (const char *at = message; (at = strstr(at, name)); at++)
		if (at > message && !isalnum((unsigned char)at[-1]) && at[-1] != '_' &&
		    !isalnum((unsigned char)at[len]) && at[len] != '_')
			return true;
	return false;
}

const struct buf *aliases_explain(const struct server *server, const struct message *error)
{
	const char *routine = error_field(message_body(error), 'R'), *message = error_field(message_body(error), 'M');

	if (!message || !same_text(routine, "EvaluateParams"))
		return NULL;
	for (const struct alias *alias = server->prepared->aliases; alias; alias = alias->hh.next)
		if (buf_len(&alias->error) && !alias->text &&
		    alias_stands_for(alias, names_lookup(&server->client->names, alias->name)) &&
		    mentions(message, alias->name))
			return &alias->error;
	return NULL;
}
