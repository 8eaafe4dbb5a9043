#include "stats/histogram.h"

#include <stdlib.h>
#include <string.h>

const uint64_t coarse_bounds[COARSE_BOUNDS] = {100,     250,     500,     1000,     2500,     5000,
                                               10000,   25000,   50000,   100000,   250000,   500000,
                                               1000000, 2500000, 5000000, 10000000, 30000000, 60000000};

void histogram_free(struct histogram *histogram)
{
	free(histogram->counts);
	*histogram = (struct histogram){0};
}

/* Widens the histogram, by whole powers of two, to hold the buckets from `low` up to but not including `high`. */
static void cover(struct histogram *histogram, unsigned low, unsigned high)
{
	if (histogram->len) {
		unsigned old_high = histogram->low + histogram->len;

		low = low < histogram->low ? low : histogram->low;
		high = high > old_high ? high : old_high;
	}
	low -= low % HISTOGRAM_STEPS;
	high += -high % HISTOGRAM_STEPS;
	if (high - low == histogram->len)
		return;

	uint64_t *counts = calloc(high - low, sizeof(*counts));
	if (!counts)
		return;
	if (histogram->len)
		memcpy(counts + (histogram->low - low), histogram->counts, histogram->len * sizeof(*counts));
	free(histogram->counts);
	*histogram = (struct histogram){counts, (uint16_t)low, (uint16_t)(high - low)};
}

static void add_nearest(struct histogram *histogram, unsigned bucket, uint64_t count)
{
	unsigned index = bucket < histogram->low ? 0 : bucket - histogram->low;

	if (histogram->len)
		histogram->counts[index < histogram->len ? index : histogram->len - 1U] += count;
}

void histogram_add_bucket(struct histogram *histogram, unsigned bucket, uint64_t count)
{
	cover(histogram, bucket, bucket + 1);
	add_nearest(histogram, bucket, count);
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	if (!from->len)
		return;
	cover(into, from->low, from->low + from->len);
	for (unsigned i = 0; i < from->len; i++) {
		if (from->counts[i])
			add_nearest(into, from->low + i, from->counts[i]);
	}
}

uint64_t histogram_count(const struct histogram *histogram)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < histogram->len; i++)
		count += histogram->counts[i];
	return count;
}

uint64_t histogram_bucket_start(unsigned bucket)
{
	if (bucket < HISTOGRAM_STEPS)
		return bucket;
	return (uint64_t)(HISTOGRAM_STEPS + bucket % HISTOGRAM_STEPS) << (bucket / HISTOGRAM_STEPS - 1);
}

static uint64_t bucket_middle(unsigned bucket)
{
	return (histogram_bucket_start(bucket) + histogram_bucket_start(bucket + 1)) / 2;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
	uint64_t rank = (histogram_count(histogram) * percent + 99) / 100;
	uint64_t seen = 0;

	for (unsigned i = 0; rank && i < histogram->len; i++) {
		seen += histogram->counts[i];
		if (seen >= rank)
			return bucket_middle(histogram->low + i);
	}
	return 0;
}

static counter_t *coarse_bucket(struct coarse_histogram *histogram, uint64_t usec)
{
	size_t i = 0;

	while (i < COARSE_BOUNDS && usec > coarse_bounds[i])
		i++;
	return &histogram->counts[i];
}

void coarse_histogram_add(struct coarse_histogram *histogram, uint64_t usec)
{
	counter_add(coarse_bucket(histogram, usec), 1);
	counter_add(&histogram->sum, usec);
}

void coarse_histogram_merge(struct coarse_histogram *into, const struct coarse_histogram *from)
{
	for (size_t i = 0; i <= COARSE_BOUNDS; i++)
		counter_add(&into->counts[i], counter_get(&from->counts[i]));
	counter_add(&into->sum, counter_get(&from->sum));
}

void coarse_histogram_fold(struct coarse_histogram *into, const struct histogram *from, uint64_t sum)
{
	for (unsigned i = 0; i < from->len; i++) {
		if (from->counts[i])
			counter_add(coarse_bucket(into, bucket_middle(from->low + i)), from->counts[i]);
	}
	counter_add(&into->sum, sum);
}
