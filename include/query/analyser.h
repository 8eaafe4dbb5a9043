/* analyser.h: gets shapes their identity and their rewrite plan from libpg_query, on a thread of its own.
 * The parser costs as much as a whole query does, so a shape may wait for it until the worker sees few new shapes or a
 * report is read. Threads: the shape's worker, unless noted. */
#pragma once

#include "base/error.h"
#include "query/shape.h"

/* A cache holds too few shapes of this length for them to wait for analysis. */
enum { LARGE_SHAPE = 8 * 1024 };

/* Control thread. Stopping answers what was asked before. */
bool analyser_start(struct error *error);
void analyser_stop(void);

/* On each worker: first, about five times a second, and when nothing more may be posted to the analysis thread. */
void analyser_worker_start(void);
void analyser_tick(void);
void analyser_worker_close(void);

/* Has a shape analysed when there is time for it. */
void analyser_queue_idly(struct shape *shape);
/* Has a shape analysed by the next tick. */
void analyser_queue(struct shape *shape);
/* Has `plan` and `identity` filled in soon. Harmless to repeat. */
void analyser_want_plan(struct shape *shape);
/* Logs `what`, a static text, with the statement's fingerprint and normalised text, as soon as those are known and
 * once for each fingerprint. */
void shape_warn(struct shape *shape, const char *what);

struct analysis_wait {
	struct list link;
	uint64_t ticket;
	void (*ready)(struct analysis_wait *wait);
};

/* Calls `ready` from the loop, once every shape that is now queued in either way is analysed or gone. */
void analyser_await(struct analysis_wait *wait);
/* As analyser_await, without hurrying the shapes that were queued idly. */
void analyser_await_queued(struct analysis_wait *wait);
