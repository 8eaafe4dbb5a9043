#include "admin/query_series.h"

#include <stdio.h>

#include "admin/exposition.h"

enum { LOAD_OF_A_CALL = 100, LOAD_OF_AN_ERROR = 1000 };

#define AS_ROW(field, name) {QUERY_FIELD_##field, name},
static const struct {
	size_t field;
	const char *name;
} counters[] = {SERIES_COUNTERS(AS_ROW)};

void query_series_add(struct query_series *series, const struct query_counts *counts)
{
	for (size_t i = 0; i < SERIES_COUNTER_COUNT; i++)
		series->counters[i] += *query_counter(counts, counters[i].field);
	coarse_histogram_fold(&series->duration, &counts->latency, counts->total_time);
}

void query_series_write_counter(struct buf *out, const char *prefix, size_t counter,
                                const struct query_series *const *series, size_t count)
{
	char name[METRIC_NAME_MAX];

	snprintf(name, sizeof name, "%s%s", prefix, counters[counter].name);
	expose_family(out, name, "counter", query_counter_fields[counters[counter].field].help);
	for (size_t i = 0; i < count; i++)
		expose_sample(out, name, &series[i]->labels, series[i]->counters[counter]);
}

void query_series_write_duration(struct buf *out, const char *prefix, const struct query_series *const *series,
                                 size_t count)
{
	char name[METRIC_NAME_MAX];

	snprintf(name, sizeof name, "%sduration_seconds", prefix);
	expose_family(out, name, "histogram", query_counter_fields[QUERY_FIELD_total_time].help);
	for (size_t i = 0; i < count; i++)
		expose_histogram(out, name, &series[i]->labels, &series[i]->duration);
}

uint64_t query_recent_load(const struct query_row *row, usec_t now)
{
	struct trend_point recent = trend_recent_sum(&row->trend, now);

	return recent.total_time + recent.wait_time + recent.calls * LOAD_OF_A_CALL + recent.errors * LOAD_OF_AN_ERROR;
}
