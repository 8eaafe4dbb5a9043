#include "rewrite/trial.h"

#include <string.h>

#include "base/list.h"

enum {
	LEAD_CALLS = 1000, /* prepared calls before a trial, whose slowest set its mark for a slow call */
	STREAK = 20,       /* prepared calls in a row, at twice the usual time, that start a trial at once */
	ROUND_CALLS = 100, /* a trial is judged after each round */
	ROUNDS_MAX = 200,
	PAUSE_FACTOR = 100, /* the most calls between two trials, for each call of the first */
};

/* A loss must stand out from chance by this many standard errors. Each look is a chance to be misled, so less is
 * asked at the last. */
enum { ERRORS = 4, ERRORS_AT_END = 2 };

enum way trial_choose(struct trial *trial)
{
	if (!trial->running)
		return WAY_PREPARED;
	trial->coin = trial->coin * 1664525 + 1013904223;
	return trial->coin >> 31 ? WAY_PREPARED : WAY_WRITTEN;
}

static double mean(const struct trial_side *side)
{
	return side->time / side->calls;
}

static double variance_of_mean(const struct trial_side *side)
{
	return (side->squares / side->calls - mean(side) * mean(side)) / side->calls;
}

static bool beyond_chance(double excess, double variance, double errors)
{
	return excess > 0 && excess * excess > errors * errors * variance;
}

static bool is_lost(const struct trial_side *written, const struct trial_side *prepared, double errors)
{
	return beyond_chance(mean(prepared) - mean(written), variance_of_mean(prepared) + variance_of_mean(written),
	                     errors) ||
	       beyond_chance(prepared->slow_calls - written->slow_calls, prepared->slow_calls + written->slow_calls,
	                     errors);
}

/* The slow calls that came before the trial must be explained: they happen as written too, or have ceased. */
static bool is_won(const struct trial_side *written, const struct trial_side *prepared)
{
	return mean(prepared) <= mean(written) && prepared->slow_calls <= 2 * written->slow_calls &&
	       (written->slow_calls >= 2 || prepared->calls >= LEAD_CALLS);
}

/* The first trials come closer together, since one can miss a rare value. */
static uint32_t pause_after(const struct trial *trial, uint32_t calls)
{
	uint64_t so_far = trial->total[WAY_PREPARED].calls;
	uint32_t longest = PAUSE_FACTOR * calls - LEAD_CALLS;

	return so_far < longest ? (uint32_t)so_far : longest;
}

static void judge(struct trial *trial, uint32_t calls, usec_t now)
{
	const struct trial_side *written = &trial->sides[WAY_WRITTEN], *prepared = &trial->sides[WAY_PREPARED];

	if (!written->calls || !prepared->calls)
		return;

	bool last = calls >= ROUNDS_MAX * ROUND_CALLS, lost = is_lost(written, prepared, last ? ERRORS_AT_END : ERRORS);
	if (!lost && !last && !is_won(written, prepared))
		return;
	trial->running = false;
	trial->rest_until = lost ? now + TRIAL_REST : 0;
	trial->pause = lost ? 0 : pause_after(trial, calls);
	trial->usual = (usec_t)mean(written);
}

static void record_in_trial(struct trial *trial, enum way way, usec_t elapsed, usec_t now)
{
	struct trial_side *side = &trial->sides[way];

	side->calls++;
	side->time += (double)elapsed;
	side->squares += (double)elapsed * (double)elapsed;
	side->slow_calls += elapsed > trial->slow;

	uint32_t calls = (uint32_t)(trial->sides[WAY_WRITTEN].calls + trial->sides[WAY_PREPARED].calls);
	if (calls % ROUND_CALLS == 0)
		judge(trial, calls, now);
}

static void note_slowest(struct trial *trial, usec_t elapsed)
{
	for (size_t i = 0; i < lengthof(trial->slowest); i++) {
		if (elapsed > trial->slowest[i]) {
			usec_t displaced = trial->slowest[i];

			trial->slowest[i] = elapsed;
			elapsed = displaced;
		}
	}
}

static void record_between_trials(struct trial *trial, usec_t elapsed)
{
	const struct timing *written = &trial->total[WAY_WRITTEN];
	usec_t usual = trial->usual || !written->calls ? trial->usual : (usec_t)(written->time / written->calls);

	trial->streak = usual && elapsed > 2 * usual ? trial->streak + 1 : 0;
	if (++trial->waited > trial->pause || trial->streak)
		note_slowest(trial, elapsed);
	else
		memset(trial->slowest, 0, sizeof trial->slowest);
	if (trial->waited < trial->pause + LEAD_CALLS && trial->streak < STREAK)
		return;
	trial->running = true;
	trial->slow = trial->slowest[lengthof(trial->slowest) - 1] / 2;
	trial->waited = trial->streak = 0;
	memset(trial->slowest, 0, sizeof trial->slowest);
	memset(trial->sides, 0, sizeof trial->sides);
}

void trial_record(struct trial *trial, enum way way, bool chosen, usec_t elapsed, usec_t now)
{
	trial->total[way].calls++;
	trial->total[way].time += (uint64_t)elapsed;
	if (chosen && trial->running)
		record_in_trial(trial, way, elapsed, now);
	else if (chosen && way == WAY_PREPARED)
		record_between_trials(trial, elapsed);
}
