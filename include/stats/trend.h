/* trend.h: one query's last minutes. A zeroed trend is empty. Times are since 1970. Threads: one at a time. */
#pragma once

#include "stats/counts.h"

enum {
	TREND_MINUTES = 16, /* the minute in progress and the 15 before it */
	RECENT_MINUTES = 6, /* the minute in progress and the 5 before it */
};

struct trend_point {
	uint64_t calls, errors, total_time;
};

struct trend {
	int64_t newest; /* the latest minute that anything was added to; both arrays are indexed by minute, as rings */
	struct trend_point points[TREND_MINUTES];
	struct histogram latency[RECENT_MINUTES];
};

struct recent {
	uint64_t calls, errors, total_time, mean_time, p50_time, p95_time, p99_time;
};

void trend_free(struct trend *trend);
/* Adds counts to the minute in which they were last seen. */
void trend_add(struct trend *trend, const struct query_counts *counts, usec_t seen);
void trend_merge(struct trend *into, const struct trend *from);
/* The minute that lies `age` minutes before the one that holds `now`. */
struct trend_point trend_at(const struct trend *trend, usec_t now, unsigned age);
/* The sum of the last RECENT_MINUTES. */
struct recent trend_recent(const struct trend *trend, usec_t now);
