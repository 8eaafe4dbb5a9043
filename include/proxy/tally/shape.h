/* shape.h: what a worker knows about all the texts of one shape, in one pool and one dialect.
 * Threads:   its worker. The analysis thread reads the fields that never change while it has a hold.
 * Ownership: counted holds (shape_hold); the cache has one until it evicts the shape. */
#pragma once

#include "base/list.h"
#include "sql/classify.h"
#include "stats/table.h"

struct rewrite_shape;
struct sql_plan;

/* The row that a shape is counted under. It never changes, and any thread may drop it. */
struct identity {
	_Atomic uint32_t holds;
	bool parsed;
	struct query_label label;
	char storage[];
};

struct shape {
	uint64_t hash;
	struct shape *next;     /* in its bucket of the cache */
	struct shape *overflow; /* held: stands for the pool, and takes the counts that get no row. NULL in that one */
	uint32_t len, holds;
	struct sql_dialect dialect;
	uint16_t effects; /* of sql_effects */
	struct sql_class class;
	bool truncated : 1;   /* the bytes are only the start of the shape */
	bool commented : 1;   /* the texts end in a comment */
	bool reused : 1;      /* was looked up again since the cache last considered evicting it */
	bool queued : 1;      /* is due for analysis, or being analysed */
	bool plan_wanted : 1; /* see tally_want_plan */
	bool probed : 1;      /* `writes` is known */
	bool writes : 1;
	int16_t good_runs; /* fast and small, in a row */
	uint16_t least_reply;
	uint32_t typical; /* microseconds, from the runs that could be timed alone; 0 if there was none */
	struct list work; /* in one of the lists of struct tally_state, while it has counts or awaits analysis */
	struct identity *identity; /* held; NULL until analysed */
	struct sql_plan *plan;     /* NULL until wanted and built */
	struct rewrite_shape *rewrite;
	struct query_counts counts; /* since they were last handed in */
	struct list age;            /* in one of the cache's two queues */
	uint64_t ticket;            /* its place in the queue for analysis */
	const char *warning;        /* see shape_warn */
	uint8_t bytes[];
};

/* Has `plan` and `identity` filled in soon. Harmless to repeat. */
void tally_want_plan(struct shape *shape);
/* Defined by the rewriter. Called with the shape's slot, which may be NULL, when a shape is freed. */
void rewrite_shape_release(struct rewrite_shape *state);
