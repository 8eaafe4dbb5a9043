/* trial.h: decides from a shape's times whether rewriting makes it slower. It does no I/O. Threads: any one.
 *
 * Only a trial decides. In a trial a coin picks each call's way, so that both ways meet the same load and the same
 * values. Between trials every call is rewritten. doc/rewriting.md states the rule, under "Never slower". */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* How long a shape that has lost a trial goes as written. */
#define TRIAL_REST (3600 * USEC_PER_SEC)

enum way { WAY_WRITTEN, WAY_PREPARED, WAYS };

struct timing {
	uint64_t calls, time;
};

/* Starts zeroed. */
struct trial {
	struct timing total[WAYS]; /* of all timed calls */
	usec_t rest_until;

	/* Between trials. */
	uint32_t waited, pause; /* prepared calls since the last trial, and how many more than usual the next awaits */
	uint32_t streak;        /* prepared calls in a row that took over twice `usual` */
	usec_t usual;           /* the mean of the last trial's calls as written, or 0 */
	usec_t slowest[2];      /* of the latest prepared calls, slowest first */

	/* In a trial. */
	bool running;
	uint32_t coin;
	usec_t slow; /* a call that takes longer counts as slow */
	struct trial_side {
		double calls, time, squares, slow_calls;
	} sides[WAYS];
};

/* The way of the next call that could be rewritten and will be timed. */
enum way trial_choose(struct trial *trial);
/* `chosen`: the way came from trial_choose. A call that went as written for another reason may be unlike the rest. */
void trial_record(struct trial *trial, enum way way, bool chosen, usec_t elapsed, usec_t now);

static inline bool trial_lost(const struct trial *trial, usec_t now)
{
	return now < trial->rest_until;
}
