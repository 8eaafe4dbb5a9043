/* catalog_graph.h: the inside of a snapshot, for the files src/query/catalog*.c. */
#pragma once

#include "query/catalog_build.h"

#include <stdatomic.h>

enum {
	/* The flags that have effects behind them, which a visitor can be told. */
	CATALOG_DETAILED = CATALOG_EFFECTS | CATALOG_NEXTVAL,
	CATALOG_TARGETS_MAX = 6,
};

struct catalog_node {
	uint64_t key; /* see catalog_key */
	uint32_t flags;
	bool immutable;
};

/* While the snapshot is built these hold keys, and afterwards the indices of nodes. */
struct catalog_edge {
	uint64_t from, to;
};

struct catalog_effect {
	uint64_t node;
	uint32_t name, value; /* offsets in `names`; 0 for none */
	uint16_t held;
	uint8_t action;
	bool guessed;
};

/* Each array is sorted by the first field of its elements. Only edges that lead to effects are kept. */
struct catalog {
	atomic_size_t holds;
	uint32_t version;
	uint64_t digest;
	struct catalog *base; /* held */
	struct catalog_node *nodes;
	struct catalog_edge *edges;
	struct catalog_effect *effects;
	char *names;
	size_t node_count, edge_count, effect_count;
};

/* A hash of the name, with the kind as its low byte. Two names with one key would only share their flags. */
uint64_t catalog_key(char kind, const char *name);
/* Accepts a NULL catalog. */
struct catalog_node *catalog_find(const struct catalog *catalog, uint64_t key);

/* The nodes that a use of a name may mean. */
struct catalog_targets {
	uint64_t keys[CATALOG_TARGETS_MAX];
	size_t count;
	uint32_t flags; /* what the use means in any database */
};
struct catalog_targets catalog_targets_of(enum sql_use use, const char *name);

static inline void catalog_add_edge(struct catalog_builder *builder, uint64_t from, uint64_t to)
{
	buf_add(&builder->edges, &(struct catalog_edge){from, to}, sizeof(struct catalog_edge));
}
