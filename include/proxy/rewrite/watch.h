/* watch.h: compares a shape's times both ways, and stops its rewriting where that is slower. It does no I/O.
 * A small sample of queries goes as written. When prepared runs look slow beside it, a trial splits the traffic by the
 * toss of a coin, so that both ways meet the same load and values. Only a trial decides. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

struct timing {
	uint64_t calls, time;
};

/* Starts zeroed. Arrays are indexed by `prepared`. */
struct watch {
	struct timing total[2], round[2];
	usec_t usual;      /* a moving mean of the simple runs */
	usec_t rest_until; /* it was found slower, and is not rewritten before then */
	uint32_t coin;
	uint16_t unsampled; /* prepared runs since the last simple one */
	uint16_t calm;      /* rounds to pass before another trial */
	uint8_t losses;     /* rounds in a row in which the prepared form was slower */
	uint8_t rests;      /* how often it was found slower, in a row */
	bool in_trial;
};

/* Whether the next query, which could be rewritten, should go as written. */
bool watch_wants_simple(struct watch *watch);
void watch_record(struct watch *watch, bool prepared, usec_t elapsed, usec_t now);

static inline bool watch_resting(const struct watch *watch, usec_t now)
{
	return now < watch->rest_until;
}
