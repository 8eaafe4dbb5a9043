/* explain.h: asks a pool's server for the generic plan of a tracked query, which is never run.
 * Threads: call on the report thread, where `done` also runs. The work is done on a worker. */
#pragma once

#include "stats/table.h"

struct explanation {
	const char *failure; /* why there is no plan, or NULL */
	struct buf lines;    /* of the plan, each with a terminator */
	bool has_query_id;
	int64_t query_id;
};

/* Calls `done` once, perhaps before returning. The explanation is valid during that call. */
void tally_explain(const struct query_label *label, void (*done)(const struct explanation *explanation, void *arg),
                   void *arg);
