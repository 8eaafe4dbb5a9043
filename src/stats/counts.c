#include "stats/counts.h"

#define AS_FIELD_ROW(name, help) {#name, help, offsetof(struct query_counts, name)},
#define AS_COUNTER_SUM(name, help) into->name += from->name;
#define AS_BREAKDOWN_MERGE(name, help) breakdown_merge(&into->name, &from->name);
#define AS_BREAKDOWN_FREE(name, help) breakdown_free(&counts->name);

const struct query_field query_counter_fields[QUERY_COUNTER_COUNT] = {QUERY_COUNTERS(AS_FIELD_ROW)};
const struct query_field query_breakdown_fields[QUERY_BREAKDOWN_COUNT] = {QUERY_BREAKDOWNS(AS_FIELD_ROW)};

void query_counts_free(struct query_counts *counts)
{
	histogram_free(&counts->latency);
	QUERY_BREAKDOWNS(AS_BREAKDOWN_FREE)
	*counts = (struct query_counts){0};
}

static void merge_extremes(struct query_counts *into, const struct query_counts *from)
{
	if (query_counts_timed(from) && (!query_counts_timed(into) || from->min_time < into->min_time))
		into->min_time = from->min_time;
	if (from->max_time > into->max_time)
		into->max_time = from->max_time;
	if (!into->calls || from->first_seen < into->first_seen)
		into->first_seen = from->first_seen;
	if (from->last_seen > into->last_seen)
		into->last_seen = from->last_seen;
}

void query_counts_merge(struct query_counts *into, const struct query_counts *from)
{
	if (from->calls)
		merge_extremes(into, from);
	QUERY_COUNTERS(AS_COUNTER_SUM)
	histogram_merge(&into->latency, &from->latency);
	QUERY_BREAKDOWNS(AS_BREAKDOWN_MERGE)
	call_samples_merge(&into->samples, &from->samples);
}

void query_counts_add_unsent(struct query_counts *counts, usec_t now)
{
	if (!counts->calls++)
		counts->first_seen = now;
	counts->last_seen = now;
	counts->unsent_calls++;
	call_samples_add(&counts->samples, SAMPLE_FAILED, now);
}

uint64_t query_counts_mean(const struct query_counts *counts)
{
	return query_counts_timed(counts) ? counts->total_time / query_counts_timed(counts) : 0;
}

uint64_t query_counts_percentile(const struct query_counts *counts, unsigned percent)
{
	uint64_t usec = histogram_percentile(&counts->latency, percent);

	if (usec < counts->min_time)
		return counts->min_time;
	return usec < counts->max_time ? usec : counts->max_time;
}
