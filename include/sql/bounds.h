/* bounds.h: the largest values that a statement's parameters are known to fit. It allocates nothing. Threads: any.
 * The planner refuses a constant that is too long or too large for its column, before anything runs. A kept plan
 * meets a parameter only when a row does, if one does. So a value beyond these bounds must be planned for. So must
 * one that ends in a backslash, which the planner may refuse as a pattern for LIKE. */
#pragma once

#include "sql/dialect.h"
#include "wire/reader.h"

/* Zeroed, it admits only NULL and the empty string. */
struct sql_bound {
	double magnitude; /* of the value read as a number */
	uint32_t width;   /* in characters, not counting spaces at the end */
};

/* `arguments` are as Bind has them after its two names, and there is a bound for each of their parameters. Raises the
 * bounds to admit them, if `raise`. Returns whether they were within the bounds before. */
bool sql_bounds_admit(struct sql_bound *bounds, struct reader arguments, struct sql_dialect dialect, bool raise);
