/* samples.h: the first and the latest calls of a query, one by one. Sums and histograms lose the order of calls, and
 * these keep enough of it to tell that a query has just changed. A zeroed struct is empty. Threads: one at a time. */
#pragma once

#include "base/clock.h"
#include "stats/histogram.h"

enum {
	SAMPLES_FIRST = 8,
	SAMPLES_LATEST = 12,
	SAMPLE_BUCKETS = 4, /* histogram buckets to one outcome, which therefore gives a duration within 12% */
	SAMPLE_FAILED = UINT8_MAX,
	SAMPLE_LONG_CALL = 250000, /* microseconds */
};

/* An outcome is SAMPLE_FAILED or a class of durations. */
struct call_samples {
	uint64_t latest[SAMPLES_LATEST]; /* oldest first: the end on the monotonic clock, above 8 bits of outcome */
	uint8_t first[SAMPLES_FIRST];    /* outcomes */
	uint8_t first_count;
};

void call_samples_merge(struct call_samples *into, const struct call_samples *from);
/* The duration that an outcome other than SAMPLE_FAILED stands for. */
uint64_t sample_duration(uint8_t outcome);

/* 0 for a place in `latest` that is not yet used. */
static inline usec_t sample_end(uint64_t sample)
{
	return (usec_t)(sample >> 8);
}

static inline void call_samples_add(struct call_samples *samples, uint8_t outcome, usec_t end)
{
	if (samples->first_count < SAMPLES_FIRST)
		samples->first[samples->first_count++] = outcome;
	__builtin_memmove(samples->latest, samples->latest + 1, sizeof samples->latest - sizeof samples->latest[0]);
	samples->latest[SAMPLES_LATEST - 1] = (uint64_t)end << 8 | outcome;
}

/* Leaves out a short call that overlaps the sample before it. One brief stall of the machine delays every call that
 * is running, and must not look like a run of slow calls. */
static inline void call_samples_add_success(struct call_samples *samples, uint64_t duration, usec_t end)
{
	if (end - (usec_t)duration >= sample_end(samples->latest[SAMPLES_LATEST - 1]) || duration >= SAMPLE_LONG_CALL)
		call_samples_add(samples, (uint8_t)(histogram_bucket(duration) / SAMPLE_BUCKETS), end);
}
