#include "stats/trend.h"

#include <stdlib.h>

static int64_t minute_of(usec_t time)
{
	return time / (60 * USEC_PER_SEC);
}

static bool holds(const struct trend *trend, int64_t minute, int64_t span)
{
	return minute >= 0 && minute <= trend->newest && minute > trend->newest - span;
}

void trend_free(struct trend *trend)
{
	for (size_t i = 0; i < RECENT_MINUTES; i++)
		histogram_free(&trend->latency[i]);
	*trend = (struct trend){0};
}

void trend_point_add(struct trend_point *sum, struct trend_point point)
{
	sum->calls += point.calls;
	sum->errors += point.errors;
	sum->total_time += point.total_time;
	sum->wait_time += point.wait_time;
	sum->unsent_calls += point.unsent_calls;
}

uint64_t trend_point_mean(struct trend_point point)
{
	return point.calls > point.unsent_calls ? point.total_time / (point.calls - point.unsent_calls) : 0;
}

static void clear_minute(struct trend *trend, int64_t minute)
{
	trend->points[minute % TREND_MINUTES] = (struct trend_point){0};
	histogram_free(&trend->latency[minute % RECENT_MINUTES]);
}

static void move_newest(struct trend *trend, int64_t minute)
{
	if (llabs(minute - trend->newest) >= TREND_MINUTES) {
		trend_free(trend);
		trend->newest = minute;
	}
	while (trend->newest < minute)
		clear_minute(trend, ++trend->newest);
	while (trend->newest > minute)
		clear_minute(trend, trend->newest--);
}

void trend_drop_future(struct trend *trend, usec_t now)
{
	if (trend->newest > minute_of(now))
		move_newest(trend, minute_of(now));
}

static void add_minute(struct trend *trend, int64_t minute, struct trend_point point, const struct histogram *latency)
{
	if (minute > trend->newest)
		move_newest(trend, minute);
	if (!holds(trend, minute, TREND_MINUTES))
		return;
	trend_point_add(&trend->points[minute % TREND_MINUTES], point);
	if (latency && holds(trend, minute, RECENT_MINUTES))
		histogram_merge(&trend->latency[minute % RECENT_MINUTES], latency);
}

void trend_add(struct trend *trend, const struct query_counts *counts, usec_t seen)
{
	struct trend_point point = {counts->calls, counts->errors, counts->total_time, counts->wait_time,
	                            counts->unsent_calls};

	add_minute(trend, minute_of(seen), point, &counts->latency);
}

static const struct histogram *latency_of(const struct trend *trend, int64_t minute)
{
	return holds(trend, minute, RECENT_MINUTES) ? &trend->latency[minute % RECENT_MINUTES] : NULL;
}

void trend_merge(struct trend *into, const struct trend *from)
{
	for (int64_t minute = from->newest; holds(from, minute, TREND_MINUTES); minute--)
		add_minute(into, minute, from->points[minute % TREND_MINUTES], latency_of(from, minute));
}

struct trend_point trend_at(const struct trend *trend, usec_t now, unsigned age)
{
	int64_t minute = minute_of(now) - age;

	return holds(trend, minute, TREND_MINUTES) ? trend->points[minute % TREND_MINUTES] : (struct trend_point){0};
}

struct trend_point trend_recent_sum(const struct trend *trend, usec_t now)
{
	struct trend_point sum = {0};

	for (unsigned age = 0; age < RECENT_MINUTES; age++)
		trend_point_add(&sum, trend_at(trend, now, age));
	return sum;
}

uint64_t trend_recent_percentile(const struct trend *trend, usec_t now, unsigned percent)
{
	struct histogram sum = {0};

	for (unsigned age = 0; age < RECENT_MINUTES; age++) {
		const struct histogram *latency = latency_of(trend, minute_of(now) - age);

		if (latency)
			histogram_merge(&sum, latency);
	}

	uint64_t duration = histogram_percentile(&sum, percent);
	histogram_free(&sum);
	return duration;
}
