/* What a client's portals and SQL-level prepared statements stand for. */
#include "proxy/tally/state.h"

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

struct client_extra *client_extra(struct client *client)
{
	if (!client->tally.extra)
		client->tally.extra = calloc(1, sizeof(*client->tally.extra));
	return client->tally.extra;
}

static struct named_shape *find_portal(const struct client *client, const char *portal)
{
	return client->tally.extra ? find(client->tally.extra->portals, portal) : NULL;
}

void tally_bind(struct client *client, const char *portal, struct shape *shape)
{
	if (!portal[0]) {
		shape_assign(&client->tally.portal, shape);
		client->tally.portal_ran = false;
	} else if (client_extra(client)) {
		define(&client->tally.extra->portals, portal, shape);
	}
}

struct shape *tally_portal(struct client *client, const char *portal)
{
	if (!portal[0])
		return client->tally.portal;

	const struct named_shape *entry = find_portal(client, portal);
	return entry ? entry->shape : NULL;
}

bool names_run_portal(struct client *client, const char *portal)
{
	struct named_shape *entry = portal[0] ? find_portal(client, portal) : NULL;

	if (portal[0] && !entry)
		return false;

	bool *ran = entry ? &entry->ran : &client->tally.portal_ran;
	bool before = *ran;
	*ran = true;
	return before;
}

void names_close_portals(struct client *client)
{
	shape_assign(&client->tally.portal, NULL);
	client->tally.portal_ran = false;
	if (client->tally.extra)
		forget_all(&client->tally.extra->portals);
}

static void follow_prepare(struct client_extra *extra, struct shape *statement)
{
	char name[SQL_NAME_SIZE];
	struct sql_outline rest = sql_outline_second_name(shape_outline(statement), name);
	struct sql_outline body;

	if (sql_outline_skip_to(&rest, "as") && sql_outline_statement(&rest, &body))
		define(&extra->statements, name, cache_part(statement, body));
}

void names_follow(struct client *client, struct shape *statement)
{
	struct sql_outline outline = shape_outline(statement);
	struct client_extra *extra =
		statement->class.kind == SQL_KIND_PREPARE ? client_extra(client) : client->tally.extra;
	char name[SQL_NAME_SIZE];

	if (!extra)
		return;
	if (statement->class.kind == SQL_KIND_PREPARE) {
		follow_prepare(extra, statement);
	} else if (sql_outline_skip_to(&outline, "all")) {
		forget_all(&extra->statements);
	} else if (statement->class.kind == SQL_KIND_DEALLOCATE) {
		sql_outline_last_name(shape_outline(statement), name);
		define(&extra->statements, name, NULL);
	}
}

struct shape *names_executed(const struct client *client, struct shape *execute)
{
	char name[SQL_NAME_SIZE];

	sql_outline_second_name(shape_outline(execute), name);

	const struct named_shape *entry = client->tally.extra ? find(client->tally.extra->statements, name) : NULL;
	if (entry)
		return entry->shape;

	const struct definition *definition = name[0] ? prepared_lookup(client, name) : NULL;
	return definition && definition->shape ? definition->shape : execute;
}

void tally_client_free(struct client *client)
{
	struct client_extra *extra = client->tally.extra;

	names_close_portals(client);
	shape_assign(&client->tally.current, NULL);
	if (!extra)
		return;
	forget_all(&extra->statements);
	shape_drop(extra->large.shape);
	buf_free(&extra->raw_text);
	free(extra);
	client->tally.extra = NULL;
}
