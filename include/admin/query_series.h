/* query_series.h: the metrics that stand for a sum of rows of the query table. Threads: any. */
#pragma once

#include "stats/table.h"

/* X(counter of struct query_counts, the end of its metric's name) */
#define SERIES_COUNTERS(X) \
	X(calls, "calls_total") \
	X(errors, "errors_total") \
	X(rows, "rows_total") \
	X(wait_time, "wait_seconds_total") \
	X(idle_in_xact_time, "idle_in_transaction_seconds_total") \
	X(prepared_calls, "prepared_calls_total") \
	X(subxact_overflows, "subxact_overflows_total")

#define AS_SERIES_INDEX(field, name) SERIES_##field,
enum { SERIES_COUNTERS(AS_SERIES_INDEX) SERIES_COUNTER_COUNT };

struct query_series {
	struct buf labels;
	uint64_t counters[SERIES_COUNTER_COUNT];
	struct coarse_histogram duration;
};

void query_series_add(struct query_series *series, const struct query_counts *counts);
/* Each writes one metric, whose name starts with `prefix`. */
void query_series_write_counter(struct buf *out, const char *prefix, size_t counter,
                                const struct query_series *const *series, size_t count);
void query_series_write_duration(struct buf *out, const char *prefix, const struct query_series *const *series,
                                 size_t count);

/* How much a row has mattered in the last minutes, in microseconds: its time running and queued, and some for each call
 * and each error. */
uint64_t query_recent_load(const struct query_row *row, usec_t now);
