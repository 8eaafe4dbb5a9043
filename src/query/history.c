#include "query/history.h"

enum {
	FAST_RUN = 5000, /* microseconds */
	RUNS_TO_BATCH = 8,
	RUNS_AFTER_STALL = 1000,
	TYPICAL_MEMORY = 8, /* a run moves `typical` by this fraction of the difference */
};

bool shape_batchable(const struct shape *shape)
{
	return shape && shape->good_runs >= RUNS_TO_BATCH && shape->class.read_only && !shape->effects;
}

void shape_stalled(struct shape *shape)
{
	if (shape)
		shape->good_runs = RUNS_TO_BATCH - RUNS_AFTER_STALL;
}

size_t shape_least_reply(const struct shape *shape)
{
	return shape ? shape->least_reply : 0;
}

void shape_replied(struct shape *shape, size_t bytes)
{
	if (shape && bytes <= (shape->least_reply ? shape->least_reply : UINT16_MAX))
		shape->least_reply = (uint16_t)bytes;
}

/* The first run of a shape is often slow, on a cold server, and is not held against it. */
void shape_note_run(struct shape *shape, bool small, usec_t time)
{
	if (small && time <= FAST_RUN)
		shape->good_runs += shape->good_runs < RUNS_TO_BATCH;
	else if (time >= SHAPE_STALL && shape->good_runs)
		shape_stalled(shape);
	else if (shape->good_runs > 0)
		shape->good_runs = 0;
}

void shape_note_exact_time(struct shape *shape, usec_t time)
{
	int64_t sample = time < UINT32_MAX ? time + 1 : UINT32_MAX;

	shape->typical =
		(uint32_t)(shape->typical ? shape->typical + (sample - shape->typical) / TYPICAL_MEMORY : sample);
}
