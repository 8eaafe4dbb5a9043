#include "stats/trend.h"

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

static void advance(struct trend *trend, int64_t minute)
{
	if (minute - trend->newest >= TREND_MINUTES) {
		trend_free(trend);
		trend->newest = minute;
	}
	while (trend->newest < minute) {
		trend->newest++;
		trend->points[trend->newest % TREND_MINUTES] = (struct trend_point){0};
		histogram_free(&trend->latency[trend->newest % RECENT_MINUTES]);
	}
}

static void add_minute(struct trend *trend, int64_t minute, struct trend_point point, const struct histogram *latency)
{
	advance(trend, minute);
	if (!holds(trend, minute, TREND_MINUTES))
		return;

	struct trend_point *sum = &trend->points[minute % TREND_MINUTES];
	sum->calls += point.calls;
	sum->errors += point.errors;
	sum->total_time += point.total_time;
	if (latency && holds(trend, minute, RECENT_MINUTES))
		histogram_merge(&trend->latency[minute % RECENT_MINUTES], latency);
}

void trend_add(struct trend *trend, const struct query_counts *counts, usec_t seen)
{
	struct trend_point point = {counts->calls, counts->errors, counts->total_time};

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

struct recent trend_recent(const struct trend *trend, usec_t now)
{
	struct recent recent = {0};
	struct histogram sum = {0};

	for (unsigned age = 0; age < RECENT_MINUTES; age++) {
		struct trend_point point = trend_at(trend, now, age);
		const struct histogram *latency = latency_of(trend, minute_of(now) - age);

		recent.calls += point.calls;
		recent.errors += point.errors;
		recent.total_time += point.total_time;
		if (latency)
			histogram_merge(&sum, latency);
	}
	recent.mean_time = recent.calls ? recent.total_time / recent.calls : 0;
	recent.p50_time = histogram_percentile(&sum, 50);
	recent.p95_time = histogram_percentile(&sum, 95);
	recent.p99_time = histogram_percentile(&sum, 99);
	histogram_free(&sum);
	return recent;
}
