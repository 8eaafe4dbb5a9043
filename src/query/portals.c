#include "query/portals.h"

struct portal {
	UT_hash_handle hh;
	struct definition *definition; /* held */
	bool ran;
	char name[];
};

static struct portal *find(const struct statement_names *names, const char *name)
{
	struct portal *portal;

	HASH_FIND(hh, names->portals, name, strnlen(name, NAME_SIGNIFICANT), portal);
	return portal;
}

static void forget(struct statement_names *names, struct portal *portal)
{
	HASH_DEL(names->portals, portal);
	definition_drop(portal->definition);
	free(portal);
}

static bool add(struct statement_names *names, const char *name, struct definition *definition)
{
	size_t len = strnlen(name, NAME_SIGNIFICANT);
	struct portal *portal = calloc(1, sizeof *portal + len);

	if (!portal)
		return false;
	memcpy(portal->name, name, len);
	HASH_ADD_KEYPTR(hh, names->portals, portal->name, len, portal);
	if (!portal->hh.tbl) {
		free(portal);
		return false;
	}
	portal->definition = definition_hold(definition);
	if (HASH_COUNT(names->portals) > NAMES_MAX)
		forget(names, names->portals);
	return true;
}

bool names_bind(struct statement_names *names, const char *portal, struct definition *definition)
{
	if (!*portal) {
		definition_assign(&names->unnamed_portal, definition);
		names->unnamed_portal_ran = false;
		return true;
	}

	struct portal *old = find(names, portal);
	if (old)
		forget(names, old);
	return !definition || add(names, portal, definition);
}

struct definition *names_portal(const struct statement_names *names, const char *portal)
{
	if (!*portal)
		return names->unnamed_portal;

	const struct portal *found = find(names, portal);
	return found ? found->definition : NULL;
}

bool names_run_portal(struct statement_names *names, const char *portal)
{
	struct portal *found = *portal ? find(names, portal) : NULL;

	if (*portal && !found)
		return false;

	bool *ran = found ? &found->ran : &names->unnamed_portal_ran;
	bool before = *ran;
	*ran = true;
	return before;
}

void names_close_portals(struct statement_names *names)
{
	names_bind(names, "", NULL);
	while (names->portals)
		forget(names, names->portals); // NOLINT(clang-analyzer-unix.Malloc): HASH_DEL moves the head on
}
