#include "query/names.h"

#include "query/portals.h"
#include "query/shape.h"

enum { UNNAMED_KEPT_MAX = 64 * 1024 }; /* bytes of text; see names_rest */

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
	if (name->holds || (name->owner && (name->latest || !*name->text)))
		return;
	disown(name);
	definition_drop(name->confirmed);
	definition_drop(name->latest);
	free(name);
}

void name_drop(struct statement_name *name)
{
	name->holds--;
	free_if_unused(name);
}

void name_expect_change(struct statement_name *name, struct definition *definition, uint32_t batch)
{
	definition_assign(&name->latest, definition);
	name->pending++;
	name->batch = batch;
}

void name_end_change(struct statement_name *name, struct definition *definition, enum change_outcome outcome)
{
	if (outcome == CHANGE_SUCCEEDED)
		definition_assign(&name->confirmed, definition);
	else if (outcome == CHANGE_FAILED && !*name->text)
		definition_assign(&name->confirmed, NULL); /* the server drops the old one before it reads the new */
	if (--name->pending == 0)
		definition_assign(&name->latest, name->confirmed);
}

static void confirm(struct statement_name *name, struct definition *definition)
{
	definition_assign(&name->confirmed, definition);
	if (!name->pending)
		definition_assign(&name->latest, definition);
	free_if_unused(name);
}

bool names_define(struct statement_names *names, const char *text, struct definition *definition)
{
	struct statement_name *name = names_get(names, text);

	if (!name)
		return false;
	confirm(name, definition);
	return true;
}

void names_forget(struct statement_names *names, const char *text)
{
	struct statement_name *name = names_find(names, text);

	if (name)
		confirm(name, NULL);
}

void names_clear(struct statement_names *names)
{
	for (struct statement_name *name = names->table, *next; name; name = next) {
		next = name->hh.next;
		confirm(name, NULL);
	}
}

struct definition *names_lookup(const struct statement_names *names, const char *text)
{
	const struct statement_name *name = names_find(names, text);

	return name ? name->latest : NULL;
}

void names_identify(const struct statement_names *names, struct request *request)
{
	struct definition *definition = NULL;

	if (request->message.type == 'E')
		definition = names_portal(names, request->portal);
	else if (request->message.type == 'B')
		definition = names_lookup(names, request->name);
	if (!definition)
		return;
	request->shape = definition->shape;
	request->memo = &definition->reach;
	request->text = (const char *)definition->statement->body;
	request->text_len = definition->text_len;
}

/* The EXECUTE has just ended, so the requests that are still unanswered came after it. */
struct shape *names_executed(const struct statement_names *names, struct shape *execute)
{
	char text[SQL_NAME_SIZE];

	sql_outline_second_name(shape_outline(execute), text);

	const struct statement_name *name = *text ? names_find(names, text) : NULL;
	return name && name->confirmed && name->confirmed->shape ? name->confirmed->shape : execute;
}

unsigned names_count(const struct statement_names *names)
{
	return HASH_COUNT(names->table);
}

void names_rest(struct statement_names *names)
{
	struct statement_name *unnamed = names->unnamed;

	if (names->unnamed_portal || names->portals)
		names_close_portals(names);
	if (unnamed && unnamed->latest && unnamed->latest->bound && unnamed->latest->text_len > UNNAMED_KEPT_MAX)
		confirm(unnamed, NULL);
}

static void discard(struct statement_name *name)
{
	disown(name);
	free_if_unused(name);
}

void names_free(struct statement_names *names)
{
	names_close_portals(names);
	for (struct statement_name *name = names->table, *next; name; name = next) {
		next = name->hh.next;
		discard(name);
	}
	if (names->unnamed)
		discard(names->unnamed);
}
