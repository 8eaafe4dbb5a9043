#include "query/names.h"

#include "query/portals.h"
#include "query/shape.h"

enum {
	NAME_SIGNIFICANT = 63,
	UNNAMED_KEPT_MAX = 64 * 1024, /* bytes of text; see names_rest */
};

struct statement_name *names_find(const struct statement_names *names, const char *text)
{
	struct statement_name *name = names->unnamed;

	if (*text)
		HASH_FIND(hh, names->table, text, strnlen(text, NAME_SIGNIFICANT), name);
	return name;
}

struct statement_name *names_get(struct statement_names *names, const char *text)
{
	struct statement_name *name = names_find(names, text);
	size_t len = strlen(text);

	if (name)
		return name;
	name = calloc(1, sizeof *name + len + 1);
	if (!name)
		return NULL;
	memcpy(name->text, text, len + 1);
	name->owner = names;
	if (!len)
		return names->unnamed = name;
	HASH_ADD_KEYPTR(hh, names->table, name->text, strnlen(text, NAME_SIGNIFICANT), name);
	if (name->hh.tbl)
		return name;
	free(name);
	return NULL;
}

void definition_set(struct definition *to, const struct definition *from)
{
	struct definition old = *to;

	*to = from ? *from : (struct definition){0};
	if (to->statement != old.statement) {
		statement_hold(to->statement);
		statement_drop(old.statement);
	}
	shape_hold(to->shape);
	shape_drop(old.shape);
}

static void disown(struct statement_name *name)
{
	struct statement_names *names = name->owner;

	if (names && name == names->unnamed)
		names->unnamed = NULL;
	else if (names)
		HASH_DELETE(hh, names->table, name);
	name->owner = NULL;
}

/* The unnamed statement keeps its entry, since it is defined again and again. */
static void free_if_unused(struct statement_name *name)
{
	if (name->holds || (name->owner && (name->latest.parsed || !*name->text)))
		return;
	disown(name);
	definition_set(&name->confirmed, NULL);
	definition_set(&name->latest, NULL);
	free(name);
}

void name_define(struct statement_name *name, const struct definition *definition)
{
	definition_set(&name->confirmed, definition);
	definition_set(&name->latest, definition);
	free_if_unused(name);
}

void name_drop(struct statement_name *name)
{
	name->holds--;
	free_if_unused(name);
}

static void discard(struct statement_name *name)
{
	disown(name);
	free_if_unused(name);
}

void names_clear(struct statement_names *names)
{
	for (struct statement_name *name = names->table, *next; name; name = next) {
		next = name->hh.next;
		if (name->pending)
			definition_set(&name->confirmed, NULL);
		else
			discard(name);
	}
}

const struct definition *names_lookup(const struct statement_names *names, const char *text)
{
	const struct statement_name *found = names_find(names, text);

	return found && found->latest.parsed ? &found->latest : NULL;
}

void names_identify(const struct statement_names *names, struct request *request)
{
	if (request->message.type == 'E') {
		request->shape = names_portal(names, request->portal);
	} else if (request->message.type == 'B') {
		const struct definition *definition = names_lookup(names, request->name);

		request->shape = definition ? definition->shape : NULL;
		if (definition && definition->statement) {
			request->text = (const char *)definition->statement->body;
			request->text_len = definition->text_len;
		}
	}
}

unsigned names_count(const struct statement_names *names)
{
	return HASH_COUNT(names->table);
}

void names_forget(struct statement_names *names, const char *text)
{
	struct statement_name *found = names_find(names, text);

	if (found)
		name_define(found, NULL);
}

void names_rest(struct statement_names *names)
{
	struct statement_name *unnamed = names->unnamed;

	if (names->unnamed_portal || names->portals)
		names_close_portals(names);
	if (unnamed && unnamed->bound && unnamed->latest.text_len > UNNAMED_KEPT_MAX && !unnamed->pending)
		name_define(unnamed, NULL);
}

void names_free(struct statement_names *names)
{
	names_close_portals(names);
	names_forget_executable(names);
	for (struct statement_name *name = names->table, *next; name; name = next) {
		next = name->hh.next;
		discard(name);
	}
	if (names->unnamed)
		discard(names->unnamed);
}
