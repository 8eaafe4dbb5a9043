/* analysis.h: a shape's fingerprint, from libpg_query, and the text that is shown for it.
 * Threads: any that has SQL_ANALYSIS_STACK bytes of stack, and never a worker: the parser takes milliseconds. */
#pragma once

#include "sql/normalise.h"

/* The library recurses once for each level of a parse tree and does not check its depth. The deepest tree that fits
 * SQL_SHAPE_MAX needs under a quarter of this. Pages that are never touched cost nothing. */
enum { SQL_ANALYSIS_STACK = 32 << 20 };

struct sql_analysis {
	uint64_t fingerprint; /* never 0. Without `parsed`, a hash of the shown text */
	bool parsed;
};

/* Appends the shown text to `shown`, whose `failed` flag reports a lack of memory. The parser is given stand-ins for
 * the literals, so a fingerprint neither depends on one nor gives one away. */
struct sql_analysis sql_analyse(struct sql_outline shape, bool truncated, struct buf *shown);
