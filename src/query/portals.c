#include "query/portals.h"

#include "query/shape.h"

#include <stdlib.h>

enum { NAMES_MAX = 4096 }; /* of each kind; the oldest is then forgotten */

struct named_shape {
	UT_hash_handle hh;
	struct shape *shape; /* held */
	bool ran;
	char name[SQL_NAME_SIZE];
};

/* The server tells names apart by their first 63 bytes. */
static size_t name_length(const char *name)
{
	return strnlen(name, SQL_NAME_SIZE - 1);
}

static struct named_shape *find(struct named_shape *table, const char *name)
{
	struct named_shape *found = NULL;

	HASH_FIND(hh, table, name, name_length(name), found);
	return found;
}

static void forget(struct named_shape **table, struct named_shape *entry)
{
	if (!entry)
		return;
	HASH_DEL(*table, entry);
	shape_drop(entry->shape);
	free(entry);
}

static void forget_all(struct named_shape **table)
{
	while (*table)
		forget(table, *table); // NOLINT(clang-analyzer-unix.Malloc): HASH_DEL moves the head on
}

/* A NULL shape only forgets the name. */
static void define(struct named_shape **table, const char *name, struct shape *shape)
{
	struct named_shape *entry = shape ? calloc(1, sizeof(*entry)) : NULL;
	struct named_shape *old = find(*table, name);

	shape_hold(entry ? shape : NULL);
	forget(table, old || HASH_COUNT(*table) < NAMES_MAX ? old : *table);
	if (!entry)
		return;
	entry->shape = shape;
	memcpy(entry->name, name, name_length(name));
	HASH_ADD(hh, *table, name, name_length(name), entry);
	if (!entry->hh.tbl) {
		shape_drop(shape);
		free(entry);
	}
}

void names_bind(struct statement_names *names, const char *portal, struct shape *shape)
{
	if (portal[0]) {
		define(&names->portals, portal, shape);
		return;
	}
	shape_assign(&names->unnamed_portal, shape);
	names->unnamed_portal_ran = false;
}

struct shape *names_portal(const struct statement_names *names, const char *portal)
{
	if (!portal[0])
		return names->unnamed_portal;

	const struct named_shape *entry = find(names->portals, portal);
	return entry ? entry->shape : NULL;
}

bool names_run_portal(struct statement_names *names, const char *portal)
{
	struct named_shape *entry = portal[0] ? find(names->portals, portal) : NULL;

	if (portal[0] && !entry)
		return false;

	bool *ran = entry ? &entry->ran : &names->unnamed_portal_ran;
	bool before = *ran;
	*ran = true;
	return before;
}

void names_close_portals(struct statement_names *names)
{
	names_bind(names, "", NULL);
	forget_all(&names->portals);
}

static void follow_prepare(struct statement_names *names, struct shape *statement)
{
	char name[SQL_NAME_SIZE];
	struct sql_outline rest = sql_outline_second_name(shape_outline(statement), name);
	struct sql_outline body;

	if (sql_outline_skip_to(&rest, "as") && sql_outline_statement(&rest, &body))
		define(&names->executable, name, shape_of_part(statement, body));
}

void names_follow(struct statement_names *names, struct shape *statement)
{
	struct sql_outline outline = shape_outline(statement);
	char name[SQL_NAME_SIZE];

	if (statement->class.kind == SQL_KIND_PREPARE) {
		follow_prepare(names, statement);
	} else if (sql_outline_skip_to(&outline, "all")) {
		names_forget_executable(names);
	} else if (statement->class.kind == SQL_KIND_DEALLOCATE) {
		sql_outline_last_name(shape_outline(statement), name);
		define(&names->executable, name, NULL);
	}
}

struct shape *names_executed(const struct statement_names *names, struct shape *execute)
{
	char name[SQL_NAME_SIZE];

	sql_outline_second_name(shape_outline(execute), name);

	const struct named_shape *entry = find(names->executable, name);
	if (entry)
		return entry->shape;

	const struct definition *definition = name[0] ? names_lookup(names, name) : NULL;
	return definition && definition->shape ? definition->shape : execute;
}

void names_forget_executable(struct statement_names *names)
{
	forget_all(&names->executable);
}
