/* watch.h: compares a shape's times both ways, and stops its rewriting where that gains nothing. It does no I/O.
 * Only a trial decides. It splits the traffic by the toss of a coin, so that both ways meet the same load and values,
 * and lasts until the difference stands out from the noise, which on a busy machine is far larger.
 * A busy shape has a trial now and then. Any shape has one when its prepared runs look slow beside the small sample
 * that always goes as written. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

struct timing {
	uint64_t calls, time;
};

enum run {
	RUN_PREPARED,
	RUN_SAMPLE,   /* as written, because watch_wants_simple said so */
	RUN_DECLINED, /* as written for another reason, which may make it unlike the rest */
};

/* Starts zeroed. Arrays are indexed by `prepared`. */
struct watch {
	struct timing total[2], round[2];
	usec_t usual;      /* a moving mean of the simple runs */
	usec_t rest_until; /* it lost a trial, and is not rewritten before then */
	struct trial {
		double gains, squares; /* sums over its rounds, of the microseconds saved by a prepared run */
		uint32_t rounds;
		bool running;
		bool on_suspicion;
	} trial;
	uint32_t untried, interval; /* rounds since the last verdict, and from that to the next trial or 0 */
	uint32_t coin;
	uint16_t unsampled; /* prepared runs since the last simple one */
	uint8_t calm;       /* rounds to pass before another suspicion */
	uint8_t losses;     /* rounds in a row in which the prepared form looked slow */
	uint8_t rests;      /* trials lost in a row */
};

/* Whether the next query, which could be rewritten, should go as written. */
bool watch_wants_simple(struct watch *watch);
void watch_record(struct watch *watch, enum run run, usec_t elapsed, usec_t now);

static inline bool watch_resting(const struct watch *watch, usec_t now)
{
	return now < watch->rest_until;
}
