/* history.h: what a shape's recent runs say about its next. Threads: the shape's worker. */
#pragma once

#include "base/clock.h"
#include "query/shape.h"

/* A statement that runs for this long holds up those that share its server. */
#define SHAPE_STALL (50 * USEC_PER_MSEC)

/* `small`: it succeeded, with a short reply. */
void shape_note_run(struct shape *shape, bool small, usec_t time);
/* For a run whose time is exact, because no other statement ended with it. Moves shape->typical, which is in
 * microseconds and 0 until the first such run. */
void shape_note_exact_time(struct shape *shape, usec_t time);

/* The rest accept NULL. */
/* One plainly read-only statement with no session effects, whose recent runs were all fast and small. */
bool shape_batchable(const struct shape *shape);
/* It has run for SHAPE_STALL, and needs many good runs before it is batchable again. */
void shape_stalled(struct shape *shape);
/* The fewest bytes that a server has sent for the shape in a batch; 0 if that is not known. */
size_t shape_least_reply(const struct shape *shape);
void shape_replied(struct shape *shape, size_t bytes);
