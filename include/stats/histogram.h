/* histogram.h: distributions of durations in microseconds.
 * `struct histogram` is fine enough for percentiles and belongs to one thread at a time.
 * `struct coarse_histogram` has the fixed buckets that every process exports, one writer and any number of readers. */
#pragma once

#include "base/counter.h"

#include <stdbool.h>
#include <stddef.h>

enum {
	HISTOGRAM_STEP_BITS = 4, /* 16 buckets to each power of two: a bucket's middle is within 3.2% of its ends */
	HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS,
	HISTOGRAM_BUCKETS = 34 * HISTOGRAM_STEPS, /* up to 38 hours; the last bucket takes anything longer */
};

/* Holds only the buckets from `low` to `low + len`. A zeroed histogram is empty. */
struct histogram {
	uint64_t *counts;
	uint16_t low, len;
};

void histogram_free(struct histogram *histogram);
/* Without memory for a new bucket the nearest one is used, if there is any. */
void histogram_add_bucket(struct histogram *histogram, unsigned bucket, uint64_t count);
void histogram_merge(struct histogram *into, const struct histogram *from);
uint64_t histogram_count(const struct histogram *histogram);
/* The nearest-rank percentile (1 to 100), or 0 when empty. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
/* The least duration that falls in this bucket. HISTOGRAM_BUCKETS gives the end of the last one. */
uint64_t histogram_bucket_start(unsigned bucket);

static inline unsigned histogram_bucket(uint64_t usec)
{
	unsigned shift = 63 - HISTOGRAM_STEP_BITS - (unsigned)__builtin_clzll(usec | HISTOGRAM_STEPS);
	unsigned bucket = shift * HISTOGRAM_STEPS + (unsigned)(usec >> shift);

	return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static inline void histogram_add(struct histogram *histogram, uint64_t usec)
{
	unsigned bucket = histogram_bucket(usec);

	if (bucket - histogram->low < histogram->len)
		histogram->counts[bucket - histogram->low]++;
	else
		histogram_add_bucket(histogram, bucket, 1);
}

enum { COARSE_BOUNDS = 18 };

/* Inclusive upper bounds in microseconds, ascending. */
extern const uint64_t coarse_bounds[COARSE_BOUNDS];

/* The counts are not cumulative; the last is for what exceeds every bound. */
struct coarse_histogram {
	counter_t counts[COARSE_BOUNDS + 1];
	counter_t sum;
};

void coarse_histogram_add(struct coarse_histogram *histogram, uint64_t usec);
/* `from` may be in use by its writer. */
void coarse_histogram_merge(struct coarse_histogram *into, const struct coarse_histogram *from);
/* Adds a fine histogram, whose durations total `sum`. Each fine bucket goes where its middle belongs. */
void coarse_histogram_fold(struct coarse_histogram *into, const struct histogram *from, uint64_t sum);
