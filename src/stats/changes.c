#include "stats/changes.h"

#include <stdlib.h>

/* Until a query is this old, its slow calls may outnumber the rest, so its first calls say what is usual for it. */
#define YOUNG (3600 * USEC_PER_SEC)

enum {
	USUAL_PERCENTILE = 75,
	SLOWER_FACTOR = 3,
	SLOWER_MARGIN = 4000, /* microseconds: a busy machine adds as much by itself */
	SLOW_RUN = 8,
	SEVERE_FACTOR = 50, /* so much slower, and by SAMPLE_LONG_CALL, needs only SEVERE_RUN calls */
	SEVERE_RUN = 4,
	FAILED_RUN = 5,
	RARE_FAILURE = 20, /* one call in so many */
	RISE_ERRORS = 10,
	RISE_FACTOR = 5,
	RISE_CALLS = 100,
};

/* The sample `age` places before the latest, or 0 if there is none from the recent past. */
static uint64_t recent_sample(const struct query_row *row, unsigned age, struct moment now)
{
	uint64_t sample = age < SAMPLES_LATEST ? row->counts.samples.latest[SAMPLES_LATEST - 1 - age] : 0;
	usec_t last = sample_end(row->counts.samples.latest[SAMPLES_LATEST - 1]);

	return now.monotonic - last < RECENT_SPAN ? sample : 0;
}

static bool is_young(const struct query_row *row, struct moment now)
{
	return now.wall - row->counts.first_seen < YOUNG && row->counts.samples.first_count == SAMPLES_FIRST;
}

static int by_outcome(const void *a, const void *b)
{
	return *(const uint8_t *)a - *(const uint8_t *)b;
}

static uint64_t usual_duration(const struct query_row *row, struct moment now, unsigned percent)
{
	uint64_t ever = query_counts_percentile(&row->counts, percent);
	uint8_t first[SAMPLES_FIRST];

	if (!is_young(row, now))
		return ever;
	memcpy(first, row->counts.samples.first, sizeof first);
	qsort(first, SAMPLES_FIRST, 1, by_outcome);

	uint8_t outcome = first[SAMPLES_FIRST * percent / 100 - 1];
	return outcome != SAMPLE_FAILED && sample_duration(outcome) < ever ? sample_duration(outcome) : ever;
}

/* Counts the latest calls that took `bound` or more, up to the first that did not. Failed calls are passed over. */
static struct slowdown run_above(const struct query_row *row, struct moment now, uint64_t bound)
{
	struct slowdown run = {0};

	for (uint64_t age = 0, sample; (sample = recent_sample(row, (unsigned)age, now)); age++) {
		if ((uint8_t)sample == SAMPLE_FAILED)
			continue;
		if (sample_duration((uint8_t)sample) < bound)
			break;
		run.calls++;
		run.slow += sample_duration((uint8_t)sample);
	}
	run.slow /= run.calls ? run.calls : 1;
	return run;
}

bool query_became_slower(const struct query_row *row, struct moment now, struct slowdown *evidence)
{
	if (query_row_is_overflow(row) || run_above(row, now, SLOWER_MARGIN).calls < SEVERE_RUN)
		return false;

	uint64_t usual = usual_duration(row, now, USUAL_PERCENTILE);
	*evidence = run_above(row, now, usual * SLOWER_FACTOR + SLOWER_MARGIN);
	evidence->usual = usual_duration(row, now, 50);
	return evidence->calls >= SLOW_RUN ||
	       run_above(row, now, usual * SEVERE_FACTOR + SAMPLE_LONG_CALL).calls >= SEVERE_RUN;
}

static bool used_to_succeed(const struct query_row *row, struct moment now)
{
	return row->counts.errors * RARE_FAILURE < row->counts.calls ||
	       (is_young(row, now) && !memchr(row->counts.samples.first, SAMPLE_FAILED, SAMPLES_FIRST));
}

/* A share of failures that is too small to show in the samples shows in the minutes. */
static bool error_share_rose(const struct query_row *row, struct trend_point recent)
{
	if (recent.errors < RISE_ERRORS || recent.errors * RISE_CALLS < recent.calls ||
	    row->counts.calls < recent.calls + RISE_CALLS)
		return false;

	double earlier = (double)(row->counts.errors - recent.errors) / (double)(row->counts.calls - recent.calls);
	return (double)recent.errors >= RISE_FACTOR * earlier * (double)recent.calls;
}

bool query_began_to_fail(const struct query_row *row, struct moment now, struct failure_run *evidence)
{
	unsigned in_a_row = 0;

	if (query_row_is_overflow(row) || !row->counts.errors)
		return false;
	*evidence = (struct failure_run){0};
	for (uint64_t sample; (sample = recent_sample(row, (unsigned)evidence->calls, now));) {
		evidence->failed += (uint8_t)sample == SAMPLE_FAILED;
		in_a_row += evidence->failed == ++evidence->calls;
	}
	if (in_a_row >= FAILED_RUN || (evidence->failed >= FAILED_RUN && used_to_succeed(row, now)))
		return true;

	struct trend_point recent = trend_recent_sum(&row->trend, now.wall);
	*evidence = (struct failure_run){recent.errors, recent.calls};
	return error_share_rose(row, recent);
}
