/* Follows a builder's facts to a fixed point, and packs the result. */
#include "base/hash.h"
#include "query/catalog_graph.h"

#include <stdlib.h>

void catalog_builder_free(struct catalog_builder *builder)
{
	buf_free(&builder->nodes);
	buf_free(&builder->edges);
	buf_free(&builder->effects);
	buf_free(&builder->names);
}

static int compare_first(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

/* NULL only for want of memory. */
static void *copy_of(const struct buf *buf, size_t len)
{
	void *copy = buf->failed ? NULL : malloc(len + 1);

	return copy && len ? memcpy(copy, buf_bytes(buf), len) : copy;
}

/* Sorts the builder's nodes, and makes one of those with the same key. */
static bool take_nodes(struct catalog *catalog, struct catalog_builder *builder)
{
	catalog_add(builder, (struct catalog_row){CATALOG_ANY, CATALOG_FACT_TRAITS, "", ""});
	catalog_add(builder, (struct catalog_row){CATALOG_ANY_RELATION, CATALOG_FACT_TRAITS, "", ""});

	struct catalog_node *nodes = (void *)buf_bytes(&builder->nodes);
	size_t count = buf_len(&builder->nodes) / sizeof(*nodes), last = 0;

	if (!nodes || builder->nodes.failed)
		return false;
	qsort(nodes, count, sizeof(*nodes), compare_first);
	for (size_t i = 1; i < count; i++) {
		if (nodes[i].key != nodes[last].key)
			nodes[++last] = nodes[i];
		nodes[last].flags |= nodes[i].flags;
		nodes[last].immutable |= nodes[i].immutable;
	}
	catalog->node_count = last + 1;
	catalog->nodes = copy_of(&builder->nodes, catalog->node_count * sizeof(*nodes));
	return catalog->nodes;
}

static void add_edges_to_everything(const struct catalog *catalog, struct catalog_builder *builder)
{
	uint64_t any = catalog_key(CATALOG_ANY, ""), any_relation = catalog_key(CATALOG_ANY_RELATION, "");

	for (size_t i = 0; i < catalog->node_count; i++) {
		uint64_t key = catalog->nodes[i].key;
		uint8_t kind = (uint8_t)key;
		bool relation = kind == CATALOG_READ || kind == CATALOG_WRITE || kind == CATALOG_INSERT;

		catalog_add_edge(builder, relation ? any_relation : any, key);
	}
}

/* Turns keys into indices, and drops the edges to names that are built in or stand for nothing. */
static size_t resolve_edges(struct catalog *catalog, struct catalog_edge *edges, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		const struct catalog_node *to = catalog_find(catalog, edges[i].to);
		const struct catalog_node *builtin = catalog_find(catalog->base, edges[i].to);
		struct catalog_node *from = to || builtin ? catalog_find(catalog, edges[i].from) : NULL;

		if (from && builtin)
			from->flags |= builtin->flags;
		if (from && to)
			edges[kept++] = (struct catalog_edge){(uint64_t)(from - catalog->nodes),
			                                      (uint64_t)(to - catalog->nodes)};
	}
	return kept;
}

static uint32_t with_folding(const struct catalog_node *node, uint32_t flags)
{
	return flags | (node->immutable && (flags & CATALOG_READS_SETTING) ? CATALOG_FOLDS_SETTING : 0);
}

static void spread_flags(struct catalog *catalog, const struct catalog_edge *edges, size_t count)
{
	for (size_t i = 0; i < catalog->node_count; i++)
		catalog->nodes[i].flags = with_folding(&catalog->nodes[i], catalog->nodes[i].flags);
	for (bool changed = true; changed;) {
		changed = false;
		for (size_t i = 0; i < count; i++) {
			struct catalog_node *from = &catalog->nodes[edges[i].from];
			uint32_t flags = catalog->nodes[edges[i].to].flags;
			uint8_t kind = (uint8_t)from->key;

			/* Otherwise one function with DDL in it would make each dynamic statement outdate the snapshot.
			 */
			if (kind == CATALOG_ANY || kind == CATALOG_ANY_RELATION)
				flags &= ~(uint32_t)CATALOG_DEFINES;
			flags = with_folding(from, from->flags | flags);
			changed |= flags != from->flags;
			from->flags = flags;
		}
	}
}

static bool take_edges(struct catalog *catalog, struct catalog_builder *builder)
{
	add_edges_to_everything(catalog, builder);

	struct catalog_edge *edges = (void *)buf_bytes(&builder->edges);
	if (!edges || builder->edges.failed)
		return false;

	size_t count = resolve_edges(catalog, edges, buf_len(&builder->edges) / sizeof(*edges));
	spread_flags(catalog, edges, count);
	for (size_t i = 0; i < count; i++)
		if (catalog->nodes[edges[i].to].flags & CATALOG_DETAILED)
			edges[catalog->edge_count++] = edges[i];
	qsort(edges, catalog->edge_count, sizeof(*edges), compare_first);
	catalog->edges = copy_of(&builder->edges, catalog->edge_count * sizeof(*edges));
	return catalog->edges;
}

static bool take_effects(struct catalog *catalog, const struct catalog_builder *builder)
{
	catalog->names = copy_of(&builder->names, buf_len(&builder->names));
	catalog->effects = copy_of(&builder->effects, buf_len(&builder->effects));
	if (!catalog->names || !catalog->effects)
		return false;
	catalog->effect_count = buf_len(&builder->effects) / sizeof(*catalog->effects);
	for (size_t i = 0; i < catalog->effect_count; i++)
		catalog->effects[i].node = (uint64_t)(catalog_find(catalog, catalog->effects[i].node) - catalog->nodes);
	qsort(catalog->effects, catalog->effect_count, sizeof(*catalog->effects), compare_first);
	return true;
}

/* A sum, so that the order of the rows does not matter. */
static uint64_t digest_effects(const struct catalog *catalog)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < catalog->effect_count; i++) {
		const struct catalog_effect *effect = &catalog->effects[i];
		const char *name = effect->name ? catalog->names + effect->name : "";
		uint64_t seed = catalog->nodes[effect->node].key + effect->action + ((uint64_t)effect->held << 8);

		if (effect->action != SQL_NEXTVAL)
			sum += XXH3_64bits_withSeed(name, strlen(name), seed);
	}
	for (size_t i = 0; i < catalog->edge_count; i++) {
		const struct catalog_node *from = &catalog->nodes[catalog->edges[i].from];
		const struct catalog_node *to = &catalog->nodes[catalog->edges[i].to];

		if (to->flags & CATALOG_EFFECTS)
			sum += XXH3_64bits_withSeed(&to->key, sizeof(to->key), from->key);
	}
	return sum;
}

struct catalog *catalog_build(struct catalog_builder *builder, struct catalog *base)
{
	static _Atomic uint32_t last_version = 1;
	struct catalog *catalog = calloc(1, sizeof(*catalog));

	if (catalog) {
		catalog->holds = 1;
		catalog->version = atomic_fetch_add(&last_version, 1) + 1;
		catalog->base = catalog_hold(base);
		if (take_nodes(catalog, builder) && take_edges(catalog, builder) && take_effects(catalog, builder)) {
			catalog->digest = digest_effects(catalog);
		} else {
			catalog_drop(catalog);
			catalog = NULL;
		}
	}
	catalog_builder_free(builder);
	return catalog;
}
