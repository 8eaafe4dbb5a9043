#include "stats/samples.h"

_Static_assert(HISTOGRAM_BUCKETS / SAMPLE_BUCKETS < SAMPLE_FAILED, "every duration has an outcome of its own");

void call_samples_merge(struct call_samples *into, const struct call_samples *from)
{
	const struct call_samples own = *into;
	const uint64_t *a = &own.latest[SAMPLES_LATEST];
	const uint64_t *b = &from->latest[SAMPLES_LATEST];

	for (size_t i = 0; i < from->first_count && into->first_count < SAMPLES_FIRST; i++)
		into->first[into->first_count++] = from->first[i];
	for (size_t i = SAMPLES_LATEST; i--;)
		into->latest[i] = a[-1] >= b[-1] ? *--a : *--b;
}

uint64_t sample_duration(uint8_t outcome)
{
	return histogram_bucket_start(outcome * SAMPLE_BUCKETS + SAMPLE_BUCKETS / 2);
}
