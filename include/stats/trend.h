/* trend.h: one query's last minutes. A zeroed trend is empty. Times are since 1970. Threads: one at a time. */
#pragma once

#include "stats/counts.h"

enum {
	TREND_MINUTES = 16, /* the minute in progress and the 15 before it */
	RECENT_MINUTES = 6, /* the minute in progress and the 5 before it */
};

#define RECENT_SPAN ((RECENT_MINUTES - 1) * 60 * USEC_PER_SEC)

struct trend_point {
	uint64_t calls, errors, total_time;
	uint64_t wait_time, unsent_calls; /* not kept in the statistics file */
};

struct trend {
	int64_t newest; /* the latest minute that anything was added to; both arrays are indexed by minute, as rings */
	struct trend_point points[TREND_MINUTES];
	struct histogram latency[RECENT_MINUTES];
};

void trend_point_add(struct trend_point *sum, struct trend_point point);
/* The mean duration of the calls that reached a server, or 0. */
uint64_t trend_point_mean(struct trend_point point);

void trend_free(struct trend *trend);
/* Forgets the minutes after `now`, which a trend has when the clock has been set back. */
void trend_drop_future(struct trend *trend, usec_t now);
/* Adds counts to the minute in which they were last seen. */
void trend_add(struct trend *trend, const struct query_counts *counts, usec_t seen);
void trend_merge(struct trend *into, const struct trend *from);
/* The minute that lies `age` minutes before the one that holds `now`. */
struct trend_point trend_at(const struct trend *trend, usec_t now, unsigned age);
/* The sum of the last RECENT_MINUTES. */
struct trend_point trend_recent_sum(const struct trend *trend, usec_t now);
/* A percentile of the durations in those minutes, which costs far more. */
uint64_t trend_recent_percentile(const struct trend *trend, usec_t now, unsigned percent);
