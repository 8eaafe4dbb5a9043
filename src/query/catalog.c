/* Answers questions from a snapshot. */
#include "base/hash.h"
#include "base/text.h"
#include "query/catalog_graph.h"

#include <stdlib.h>

enum { WITH_NAMES_MAX = 32 };

struct catalog *catalog_hold(struct catalog *catalog)
{
	if (catalog)
		atomic_fetch_add(&catalog->holds, 1);
	return catalog;
}

void catalog_drop(struct catalog *catalog)
{
	while (catalog && atomic_fetch_sub(&catalog->holds, 1) == 1) {
		struct catalog *base = catalog->base;

		free(catalog->nodes);
		free(catalog->edges);
		free(catalog->effects);
		free(catalog->names);
		free(catalog);
		catalog = base;
	}
}

uint32_t catalog_version(const struct catalog *catalog)
{
	return catalog ? catalog->version : 1;
}

uint64_t catalog_effects_digest(const struct catalog *catalog)
{
	return catalog ? catalog->digest : 0;
}

uint64_t catalog_key(char kind, const char *name)
{
	return XXH3_64bits(name, strlen(name)) << 8 | (uint8_t)kind;
}

/* The index of the first element that starts with this number or a larger one. */
static size_t lower_bound(const void *array, size_t count, size_t size, uint64_t wanted)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (*(const uint64_t *)(const void *)((const char *)array + middle * size) < wanted)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

struct catalog_node *catalog_find(const struct catalog *catalog, uint64_t key)
{
	if (!catalog)
		return NULL;

	size_t index = lower_bound(catalog->nodes, catalog->node_count, sizeof(*catalog->nodes), key);
	return index < catalog->node_count && catalog->nodes[index].key == key ? &catalog->nodes[index] : NULL;
}

static uint32_t flags_of_name(const char *name)
{
	struct sql_token word = {name, strlen(name), SQL_WORD};

	return sql_token_in(word, "current_setting pg_settings show") ? CATALOG_READS_SETTING : 0;
}

struct catalog_targets catalog_targets_of(enum sql_use use, const char *name)
{
	static const struct {
		const char *kinds; /* letters of enum catalog_kind */
		uint32_t flags;
	} meanings[] = {
		[SQL_USE_OTHER] = {"rtv", 0},
		[SQL_USE_CALL] = {"ftv", 0},
		[SQL_USE_ATTRIBUTE] = {"frtv", 0},
		[SQL_USE_READ] = {"r", 0},
		[SQL_USE_WRITE] = {"rw", 0},
		[SQL_USE_INSERT] = {"rwi", 0},
		[SQL_USE_WITH] = {"", 0},
		[SQL_USE_TYPE] = {"tv", 0},
		[SQL_USE_OPERATOR] = {"o", 0},
		[SQL_USE_SEQUENCE] = {"", CATALOG_NEXTVAL | CATALOG_SIDE_EFFECT},
		[SQL_USE_ANY_RELATION] = {"R", 0},
		[SQL_USE_ANY] = {"A", CATALOG_READS_SETTING},
		[SQL_USE_DDL] = {"e", CATALOG_DDL},
		[SQL_USE_DEFINES] = {"", CATALOG_DEFINES},
		[SQL_USE_DEFINITION] = {"frwitv", 0},
	};
	struct catalog_targets targets = {.flags = meanings[use].flags | (name ? flags_of_name(name) : 0)};
	uint64_t key = catalog_key(0, name ? name : "");

	for (const char *kind = meanings[use].kinds; *kind; kind++)
		targets.keys[targets.count++] = key | (uint8_t)*kind;
	return targets;
}

/* One reading of a text. */
struct search {
	const struct catalog *catalog;
	const struct sql_visitor *visitor;
	struct sql_dialect dialect;
	uint32_t flags;
	bool tells_own;   /* the visitor is also told the effects that the text spells out, and all as guesses */
	struct buf found; /* uint64_t: the nodes whose effects are yet to be told */
	uint64_t with_names[WITH_NAMES_MAX];
	size_t with_count;
};

static void tell(const struct search *search, struct sql_effect effect)
{
	effect.certain = false;
	effect.guessed |= search->tells_own;
	if (search->visitor)
		search->visitor->visit(search->visitor->context, &effect);
}

/* Returns whether the snapshot has the node. */
static bool reach_node(struct search *search, uint64_t key, uint32_t mask)
{
	const struct catalog *catalog = search->catalog;
	const struct catalog_node *node = catalog_find(catalog, key);
	const struct catalog_node *builtin = catalog_find(catalog ? catalog->base : NULL, key);

	search->flags |= ((node ? node->flags : 0) | (builtin ? builtin->flags : 0)) & mask;
	if (node && search->visitor && (node->flags & CATALOG_DETAILED))
		buf_add(&search->found, &(uint64_t){(uint64_t)(node - catalog->nodes)}, sizeof(uint64_t));
	return node || builtin;
}

static bool names_with_query(const struct search *search, uint64_t key)
{
	for (size_t i = 0; i < search->with_count; i++)
		if (search->with_names[i] == key)
			return true;
	return false;
}

/* Whether the statement fails, or was misread, if no object has the name. */
static bool needs_object(enum sql_use use, const char *name)
{
	/* Its effect is known, and it is too common beside a query to be worth a look at the catalog. */
	if (use == SQL_USE_CALL)
		return strcmp(name, "set_config") != 0;
	return use == SQL_USE_READ || use == SQL_USE_WRITE || use == SQL_USE_INSERT || use == SQL_USE_TYPE ||
	       use == SQL_USE_OPERATOR;
}

static void use_name(void *context, enum sql_use use, const char *name)
{
	struct search *search = context;

	/* The snapshot has its names in UTF-8. */
	if (name && search->dialect.encoding != SQL_ENCODING_UTF8 && !text_is_ascii(name)) {
		use = use == SQL_USE_SEQUENCE ? use : SQL_USE_ANY;
		name = NULL;
	}

	struct catalog_targets targets = catalog_targets_of(use, name);
	bool known = false;

	search->flags |= targets.flags;
	for (size_t i = 0; i < targets.count; i++)
		known |= reach_node(search, targets.keys[i], UINT32_MAX);
	if (use == SQL_USE_SEQUENCE)
		tell(search, (struct sql_effect){.action = SQL_NEXTVAL, .name = name});
	if (use == SQL_USE_WITH && name && search->with_count < WITH_NAMES_MAX)
		search->with_names[search->with_count++] = catalog_key(CATALOG_READ, name);

	bool needed = name && needs_object(use, name);
	if (needed && !known && !names_with_query(search, targets.keys[0]))
		search->flags |= CATALOG_MISSING;
	if (needed || use == SQL_USE_ATTRIBUTE || (!name && use != SQL_USE_DEFINES && use != SQL_USE_DDL))
		search->flags |= CATALOG_CONSULTED;
}

static void see_own_effect(void *context, const struct sql_effect *effect)
{
	struct search *search = context;

	/* The flags of a shape leave out what its strings do, such as the body of a DO block. */
	if (effect->nested && effect->action == SQL_CURRVAL)
		search->flags |= SQL_EFFECT_CURRVAL;
	if (effect->action == SQL_DYNAMIC && !effect->quoted) {
		search->flags |= CATALOG_DYNAMIC | CATALOG_DEFINES | CATALOG_SIDE_EFFECT;
		use_name(search, SQL_USE_ANY, NULL);
	}
	if (search->tells_own)
		tell(search, *effect);
}

static void see_guess(void *context, const struct sql_effect *effect)
{
	tell(context, *effect);
}

/* A string that is no SQL has all sorts of names in it, so only calls count. */
static void use_guessed_name(void *context, enum sql_use use, const char *name)
{
	if (use == SQL_USE_CALL)
		reach_node(context, catalog_key(CATALOG_FUNCTION, name), CATALOG_DETAILED);
}

static void tell_effects(const struct search *search, uint64_t node, bool remote)
{
	const struct catalog *catalog = search->catalog;

	for (size_t i = lower_bound(catalog->effects, catalog->effect_count, sizeof(*catalog->effects), node);
	     i < catalog->effect_count && catalog->effects[i].node == node; i++) {
		const struct catalog_effect *effect = &catalog->effects[i];

		tell(search, (struct sql_effect){.action = effect->action,
		                                 .name = effect->name ? catalog->names + effect->name : NULL,
		                                 .value = effect->value ? catalog->names + effect->value : NULL,
		                                 .held = effect->held,
		                                 .guessed = effect->guessed,
		                                 .remote = remote});
	}
}

/* Tells the effects of the nodes in `queue` and of all that they lead to. Those that stand for unknown names are moved
 * to `postponed`, unless that is NULL. */
static void follow(const struct search *search, struct buf *queue, uint8_t *seen, struct buf *postponed)
{
	const struct catalog *catalog = search->catalog;

	while (buf_len(queue)) {
		uint64_t node;

		memcpy(&node, buf_bytes(queue), sizeof(node));
		buf_consume(queue, sizeof(node));

		uint8_t kind = (uint8_t)catalog->nodes[node].key;
		if (postponed && (kind == CATALOG_ANY || kind == CATALOG_ANY_RELATION)) {
			buf_add(postponed, &node, sizeof(node));
			continue;
		}
		if (seen[node / 8] & 1 << node % 8)
			continue;
		seen[node / 8] |= (uint8_t)(1 << node % 8);
		tell_effects(search, node, !postponed);
		for (size_t i = lower_bound(catalog->edges, catalog->edge_count, sizeof(*catalog->edges), node);
		     i < catalog->edge_count && catalog->edges[i].from == node; i++)
			buf_add(queue, &catalog->edges[i].to, sizeof(uint64_t));
	}
}

static uint32_t finish(struct search *search)
{
	reach_node(search, catalog_key(CATALOG_EVERY_TEXT, ""), CATALOG_DETAILED | CATALOG_FOLDS_SETTING);
	if (search->catalog && (buf_len(&search->found) || search->found.failed)) {
		uint8_t *seen = calloc(search->catalog->node_count / 8 + 1, 1);
		struct buf postponed = {0};

		if (seen) {
			follow(search, &search->found, seen, &postponed);
			follow(search, &postponed, seen, NULL);
		}
		if (!seen || search->found.failed || postponed.failed)
			tell(search, (struct sql_effect){.action = SQL_HOLD, .held = SQL_EFFECT_OPAQUE});
		free(seen);
		buf_free(&postponed);
	}
	buf_free(&search->found);
	if (!search->catalog && (search->flags & CATALOG_CONSULTED))
		search->flags |= CATALOG_MISSING;
	return search->flags | (search->flags & CATALOG_EFFECTS ? CATALOG_SIDE_EFFECT : 0);
}

uint32_t catalog_reach(const struct catalog *catalog, const char *text, size_t len, struct sql_dialect dialect,
                       enum catalog_reading reading, const struct sql_visitor *visitor)
{
	bool definitions = reading == CATALOG_AS_DEFINITIONS;
	struct search search = {.catalog = catalog, .visitor = visitor, .dialect = dialect, .tells_own = definitions};

	sql_effects_visit(text, len, dialect,
	                  &(struct sql_visitor){.visit = see_own_effect,
	                                        .use = use_name,
	                                        .context = &search,
	                                        .prepared = reading == CATALOG_AS_PREPARED,
	                                        .definitions = definitions});
	if (visitor && search.flags & CATALOG_DYNAMIC)
		sql_effects_guess(
			text, len, dialect,
			&(struct sql_visitor){.visit = see_guess, .use = use_guessed_name, .context = &search});
	return finish(&search);
}

uint32_t catalog_reach_all(const struct catalog *catalog, const struct sql_visitor *visitor)
{
	struct search search = {.catalog = catalog, .visitor = visitor};

	use_name(&search, SQL_USE_ANY, NULL);
	return finish(&search);
}
