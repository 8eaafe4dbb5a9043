#include "proxy/names.h"

#include "proxy/tally.h"

enum { NAME_SIGNIFICANT = 63 };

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

void names_free(struct statement_names *names)
{
	for (struct statement_name *name = names->table, *next; name; name = next) {
		next = name->hh.next;
		discard(name);
	}
	if (names->unnamed)
		discard(names->unnamed);
}
