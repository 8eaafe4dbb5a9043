/* Lifts one text, for the unit tests and the fuzzer. */
#pragma once

#include <stdlib.h>

#include "sql/lift.h"

struct lifting {
	struct sql_plan *plan;
	struct sql_lift lift;
	struct sql_lifted lifted;
	struct buf key, values, body;
	bool ok;
};

/* The result borrows the text, and lasts until the next call. */
static inline struct lifting lifting_of(const char *text, size_t len, struct sql_dialect dialect)
{
	static struct sql_scan scan;
	struct lifting l = {0};

	sql_scan(&scan, text, len, dialect);
	l.plan = sql_plan_build(scan.shape, scan.shape_len, dialect);
	l.lift = (struct sql_lift){l.plan, scan.spans, text, len, dialect};
	l.ok = !scan.truncated && !l.plan->refusal && sql_lift_values(&l.lift, &l.key, &l.values, &l.lifted);
	if (l.ok)
		sql_lift_statement(&l.lift, &l.body);
	return l;
}

static inline void lifting_free(struct lifting *l)
{
	free(l->plan);
	buf_free(&l->key);
	buf_free(&l->values);
	buf_free(&l->body);
}
