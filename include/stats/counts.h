/* counts.h: everything that is counted about one query. Workers fill these in and the query table sums them.
 * A zeroed query_counts is empty. Threads: one at a time. */
#pragma once

#include "base/clock.h"
#include "stats/breakdown.h"
#include "stats/histogram.h"
#include "stats/samples.h"

/* The statistics file stores these by position: add new ones at the end. Times are in microseconds. */
#define QUERY_COUNTERS(X) \
	X(calls, "Executions that ended, failed ones included") \
	X(errors, "Executions that failed") \
	X(rows, "Rows returned or affected") \
	X(total_time, "Time from reaching the server to the end of the reply") \
	X(wait_time, "Time queued for a server") \
	X(idle_in_xact_time, "Time a server was held idle in a transaction after this statement") \
	X(bytes_received, "Bytes received from clients") \
	X(bytes_sent, "Bytes sent to clients") \
	X(prepared_calls, "Simple queries that the pooler ran as prepared statements") \
	X(subxact_overflows, "Transactions that this statement took past 64 subtransactions") \
	X(unparsed_calls, "Executions of text that the parser rejected or that was too long for it") \
	X(unanalysed_calls, "Executions that the parser had no time for, which are in the overflow row") \
	X(unsent_calls, "Executions that failed without reaching a server: refused, or lost in the queue") \
	X(repeated_in_xact, "Transactions that ran this SELECT 20 times or more, with a round trip for each")

enum { REPEATS_WORTH_NOTING = 20 };

#define QUERY_BREAKDOWNS(X) \
	X(sqlstates, "Errors by SQLSTATE") \
	X(applications, "Calls by application_name") \
	X(tags, "Calls by sqlcommenter tag, as key=value") \
	X(error_applications, "Errors by application_name")

#define AS_COUNTER_FIELD(name, help) uint64_t name;
#define AS_BREAKDOWN_FIELD(name, help) struct breakdown name;

struct query_counts {
	QUERY_COUNTERS(AS_COUNTER_FIELD)
	uint64_t min_time, max_time;
	usec_t first_seen, last_seen; /* since 1970 in a query table; on the monotonic clock in a worker */
	struct histogram latency;
	QUERY_BREAKDOWNS(AS_BREAKDOWN_FIELD)
	struct call_samples samples; /* not kept in the statistics file */
};

struct query_field {
	const char *name, *help;
	size_t offset; /* in struct query_counts */
};

#define AS_COUNTER_INDEX(name, help) QUERY_FIELD_##name,
enum { QUERY_COUNTERS(AS_COUNTER_INDEX) QUERY_COUNTER_COUNT };
enum { QUERY_BREAKDOWNS(AS_COUNTER_INDEX) QUERY_BREAKDOWN_COUNT };

extern const struct query_field query_counter_fields[QUERY_COUNTER_COUNT];
extern const struct query_field query_breakdown_fields[QUERY_BREAKDOWN_COUNT];

/* Leaves the counts zeroed. */
void query_counts_free(struct query_counts *counts);
void query_counts_merge(struct query_counts *into, const struct query_counts *from);
uint64_t query_counts_mean(const struct query_counts *counts);
/* Never outside min_time and max_time. */
uint64_t query_counts_percentile(const struct query_counts *counts, unsigned percent);

/* Like strchr, these two return a pointer that is as writable as the one they were given. */
static inline uint64_t *query_counter(const struct query_counts *counts, size_t index)
{
	return (uint64_t *)(void *)((char *)counts + query_counter_fields[index].offset);
}

static inline struct breakdown *query_breakdown(const struct query_counts *counts, size_t index)
{
	return (struct breakdown *)(void *)((char *)counts + query_breakdown_fields[index].offset);
}

/* The calls that reached a server. Only these have a duration. */
static inline uint64_t query_counts_timed(const struct query_counts *counts)
{
	return counts->calls - counts->unsent_calls;
}

/* Counts one execution that failed at `now` without having reached a server. The caller counts its error. */
void query_counts_add_unsent(struct query_counts *counts, usec_t now);

/* Counts one execution that took `usec` and ended at `now`. */
static inline void query_counts_add_call(struct query_counts *counts, uint64_t usec, usec_t now)
{
	if (!query_counts_timed(counts)) {
		counts->first_seen = counts->calls ? counts->first_seen : now;
		counts->min_time = usec;
	}
	counts->calls++;
	counts->last_seen = now;
	counts->total_time += usec;
	if (usec < counts->min_time)
		counts->min_time = usec;
	if (usec > counts->max_time)
		counts->max_time = usec;
	histogram_add(&counts->latency, usec);
}
