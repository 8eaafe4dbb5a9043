/* plan.h: which literals of a shape may become parameters, decided from libpg_query's parse tree.
 * Threads: sql_plan_build runs the parser, so never call it on a worker. A plan does not change once built.
 * Ownership: a plan is one block; release it with free(). */
#pragma once

#include "sql/scan.h"

enum {
	SQL_PLAN_SHAPE_MAX = 16 * 1024, /* longer shapes are refused at once */
	SQL_PLAN_DEPTH_MAX = 400,       /* and so are those whose tree could be deeper than this */
	SQL_PLAN_CALLS_SIZE = 128,
	SQL_PLAN_STACK = 2 << 20, /* bytes of stack that sql_plan_build may need */
};

#define SQL_PLAN_COMPUTES_PARAMETER "the planner would compute with one of its parameters"

enum sql_fill {
	SQL_FILL_KEEP,    /* the hole's text stays in the statement */
	SQL_FILL_LIFT,    /* it becomes a parameter */
	SQL_FILL_NEGATED, /* it becomes a parameter together with the minus sign before it */
	SQL_FILL_TYPED,   /* DATE '...' becomes CAST($1 AS DATE) */
	SQL_FILL_DROP,    /* a comment after the last token */
};

struct sql_plan_hole {
	uint16_t before; /* the bytes from the minus sign or the type's name to the literal, else 0 */
	uint8_t fill;    /* enum sql_fill */
	bool in_call;    /* an argument in one of `calls` */
	bool vetoed;     /* for the owner of a copy: the server has shown that this literal must be kept after all */
};

struct sql_plan {
	const char *refusal; /* a static text that says why the shape is never rewritten, or NULL */
	uint32_t parameters; /* the highest $n of its own. If it has any, nothing is lifted */
	bool has_star;       /* its result columns may follow a table's */
	bool writes_in_cte;
	bool by_position; /* it may use a column that it does not name */
	bool narrows;     /* the planner may refuse a value that sql/bounds.h does not admit */
	/* Between commas, the functions that it calls with only constants or, if it has parameters of its own, with
	 * those. The planner may run such a call. */
	char calls[SQL_PLAN_CALLS_SIZE];
	uint32_t holes;
	struct sql_plan_hole hole[];
};

/* From a whole shape, that is, one not truncated. NULL only if memory ran out. */
struct sql_plan *sql_plan_build(const uint8_t *shape, size_t len, struct sql_dialect dialect);

static inline size_t sql_plan_size(uint32_t holes)
{
	return sizeof(struct sql_plan) + holes * sizeof(struct sql_plan_hole);
}
