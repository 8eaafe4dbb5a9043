/* changes.h: judges whether a query has lately become slower or begun to fail. doc/statistics.md states the rules.
 * Threads: whichever has the query table. */
#pragma once

#include "stats/table.h"

/* One moment on both clocks. */
struct moment {
	usec_t wall, monotonic;
};

struct slowdown {
	unsigned calls;       /* how many of the latest samples were slow, in a row */
	uint64_t usual, slow; /* typical durations before and now */
};

struct failure_run {
	uint64_t failed, calls; /* of its latest calls */
};

/* Each fills in the evidence if it returns true. */
bool query_became_slower(const struct query_row *row, struct moment now, struct slowdown *evidence);
bool query_began_to_fail(const struct query_row *row, struct moment now, struct failure_run *evidence);
