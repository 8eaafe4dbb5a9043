/* report.h: reading, resetting and saving the per-query statistics.
 * Threads: the control thread, which owns the query table. Workers count by themselves and post what they have. */
#pragma once

#include "stats/table.h"

/* Has every worker get its waiting shapes analysed and hand in its counts, then calls `done` on the control thread,
 * never before returning. By then tally_table holds every statement that ended before this call.
 * Returns false, and never calls back, without memory. */
bool tally_collect(void (*done)(void *arg), void *arg);
/* Valid until the control thread returns to its loop. */
const struct query_table *tally_table(void);
/* RESET QUERIES: call it from tally_collect's callback, so that nothing older arrives afterwards. */
void tally_reset(void);

/* Reads stats_file, if it is set. Call once, before the workers serve clients. */
void tally_load(void);
/* Collects, then writes stats_file on a job thread, if it is set. Call once each stats_period. */
void tally_save(void);
/* Collects, writes stats_file if it is set, and calls `done`. Call at shutdown while the workers still run. */
void tally_save_last(void (*done)(void *arg), void *arg);
