/* clock.h: time in microseconds. Every timeout and duration uses the monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t usec_t;

#define USEC_PER_MSEC INT64_C(1000)
#define USEC_PER_SEC INT64_C(1000000)

static inline usec_t clock_read(clockid_t id)
{
	struct timespec ts;

	clock_gettime(id, &ts);
	return ts.tv_sec * USEC_PER_SEC + ts.tv_nsec / 1000;
}

static inline usec_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

/* Microseconds since 1970 at a moment of the monotonic clock, for display. */
static inline usec_t clock_to_wall(usec_t monotonic)
{
	return clock_read(CLOCK_REALTIME) - (clock_now() - monotonic);
}
