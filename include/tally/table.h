/* table.h: the report thread, and the table of per-query statistics that it owns. Workers count by themselves and post
 * what they have. Reports are built on this thread too, so that none delays a login, a cancel or a health check.
 * Threads: as noted. The report thread may wait for a worker, and never waits for the control thread. */
#pragma once

#include "base/error.h"
#include "stats/table.h"

struct config;

/* Any thread. Mail that is posted after tally_close runs in tally_free. */
struct loop *tally_loop(void);

/* Report thread. */

/* Has every worker get its waiting shapes analysed and hand in its counts, then calls `done`, never before returning.
 * By then tally_table holds every statement that ended before this call. Returns false, and never calls back, without
 * memory or once the process is ending. */
bool tally_collect(void (*done)(void *arg), void *arg);
/* Rows that are not held are valid until the thread returns to its loop. */
struct query_table *tally_table(void);

/* Control thread, where the callbacks also run. */

/* Call with each new configuration. */
void tally_configure(const struct config *config);
/* RESET QUERIES. Returns false, and never calls back, without memory. */
bool tally_reset(void (*done)(void *arg), void *arg);
/* Reads stats_file, if it is set. Call once, before the workers serve clients. */
void tally_load(void);
/* Collects, then writes stats_file if it is set. Call once each stats_period. */
void tally_save(void);
/* The same at shutdown, while the workers still run. Calls `done` when the file is written. */
void tally_save_last(void (*done)(void *arg), void *arg);
