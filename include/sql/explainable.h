/* explainable.h: turns a shape into a statement that a server can plan without any of its literals. Threads: any. */
#pragma once

#include "sql/outline.h"

enum { SQL_EXPLAINABLE_PARAMETERS_MAX = 4096 };

/* Zero it first, and free both bufs afterwards. */
struct sql_explainable {
	struct buf text;
	struct buf types; /* a uint32_t for each parameter: the OID to declare, or 0 to let the server choose */
};

/* Puts a parameter in place of each literal. Returns NULL, or the reason why the statement has no plan. */
const char *sql_with_parameters(struct sql_outline shape, struct sql_explainable *out);
/* For a shape that sql_with_parameters took, with the types that the server then chose for the parameters. Puts a
 * constant of the same type in place of each literal, which gives the statement the original's query identifier. */
void sql_with_constants(struct sql_outline shape, const struct buf *chosen_types, struct sql_explainable *out);
