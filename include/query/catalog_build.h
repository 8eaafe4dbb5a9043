/* catalog_build.h: makes a snapshot from rows that each state one fact about a name. It does no I/O.
 * Threads: any, one at a time. Names and texts are in UTF-8. */
#pragma once

#include "query/catalog.h"

/* One name can stand for several things, each of which reaches code of its own. */
enum catalog_kind {
	CATALOG_FUNCTION = 'f',
	CATALOG_OPERATOR = 'o',
	CATALOG_READ = 'r',   /* any use of a relation: its view, its policies */
	CATALOG_WRITE = 'w',  /* changing its rows: triggers, rules, checks, cascades */
	CATALOG_INSERT = 'i', /* adding rows: defaults */
	CATALOG_KEY = 'k',    /* finding or checking a row's partition */
	CATALOG_TYPE = 't',   /* making a value of a type: a domain's checks */
	CATALOG_VALUE = 'v',  /* having one: casts */
	/* These have an empty name. */
	CATALOG_EVENT = 'e',        /* DDL: event triggers */
	CATALOG_EVERY_TEXT = '*',   /* implicit casts between built-in types */
	CATALOG_ANY_RELATION = 'R', /* leads to every relation */
	CATALOG_ANY = 'A',          /* leads to everything */
};

/* What a row's text is. A row may also have an enum catalog_kind here: the text is then a name that it reaches. */
enum catalog_fact {
	/* Letters: p has partitions, x has a partial index, s has row security, v is volatile or foreign, m is
	 * immutable, u is user code, o changes the session in a way that cannot be read. */
	CATALOG_FACT_TRAITS = '=',
	CATALOG_FACT_SEQUENCE = 's',     /* the name of a sequence that it advances; empty for any */
	CATALOG_FACT_BODY = 'b',         /* SQL or PL/pgSQL */
	CATALOG_FACT_FOREIGN_BODY = 'x', /* code in another language */
	CATALOG_FACT_TREE = 'n',         /* a pg_node_tree that calls set_config */
};

struct catalog_row {
	char kind, fact;
	const char *name, *text;
};

/* Zeroed, it is empty. */
struct catalog_builder {
	struct buf nodes, edges, effects, names;
};

void catalog_add(struct catalog_builder *builder, struct catalog_row row);
/* Follows the facts to a fixed point and empties the builder. `base`, which may be NULL, has the built-in objects; the
 * result holds it. NULL without memory. */
struct catalog *catalog_build(struct catalog_builder *builder, struct catalog *base);
void catalog_builder_free(struct catalog_builder *builder);
