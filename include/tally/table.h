/* table.h: the report thread, and the table of per-query statistics that it owns. Workers count by themselves and post
 * what they have. Reports are built on this thread too, so that none delays a login, a cancel or a health check.
 * Threads: as noted. The report thread may wait for a worker, and never waits for the control thread. */
#pragma once

#include "base/buf.h"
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
/* Adds a worker's counts to that table. */
void tally_add(const struct query_label *label, const struct query_counts *counts, usec_t now);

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

/* For a process that takes over. */
enum tally_part {
	TALLY_HISTORY, /* the whole table. From then on, new counts are also kept apart */
	TALLY_NEWS,    /* those kept apart since the last call */
	TALLY_REST,    /* the same, for the last time. The table is emptied */
	TALLY_NOTHING, /* no more are kept apart */
};
/* Collects, and calls back with that part as a statistics file, which is empty if the part has no row. The callback may
 * take the buf's memory. Returns false, and never calls back, without memory. */
bool tally_give(enum tally_part part, void (*done)(void *arg, struct buf *content), void *arg);
/* Adds what another process has given, before any later report is made. */
void tally_take(const uint8_t *content, size_t len);
