#include "proxy/rewrite/watch.h"

enum {
	SAMPLE_EVERY = 128,
	ROUND = 16,         /* prepared runs between looks at their mean */
	TRIAL_ROUND = 8,    /* runs of each kind */
	LOSSES_TO_TRY = 3,  /* rounds in a row, since one stall can lose a round */
	LOSSES_TO_STOP = 4, /* likewise, in a trial */
	CALM_ROUNDS = 16,
	NOISE_USEC = 30,
	REST_SECONDS = 60,
	REST_DOUBLINGS = 6,
};

bool watch_wants_simple(struct watch *watch)
{
	if (watch->in_trial) {
		watch->coin = watch->coin * 1664525 + 1013904223;
		return watch->coin >> 31;
	}
	/* The interval varies, so that it cannot keep step with values that come in turn. */
	if (++watch->unsampled < SAMPLE_EVERY + watch->total[false].calls % 7)
		return false;
	watch->unsampled = 0;
	return true;
}

static usec_t mean(struct timing timing)
{
	return (usec_t)(timing.time / timing.calls);
}

static bool clearly_slower(usec_t prepared, usec_t simple)
{
	return prepared > simple + simple / 3 + NOISE_USEC;
}

static void end_trial_round(struct watch *watch, usec_t now)
{
	bool lost = clearly_slower(mean(watch->round[true]), mean(watch->round[false]));

	if (lost && ++watch->losses < LOSSES_TO_STOP)
		return;
	watch->in_trial = false;
	watch->losses = 0;
	if (lost) {
		watch->rest_until = now + (REST_SECONDS * USEC_PER_SEC << watch->rests);
		watch->rests += watch->rests < REST_DOUBLINGS;
	} else {
		watch->calm = CALM_ROUNDS;
		watch->rests = 0;
	}
}

static void end_round(struct watch *watch)
{
	if (watch->calm) {
		watch->calm--;
	} else if (!watch->usual || !clearly_slower(mean(watch->round[true]), watch->usual)) {
		watch->losses = 0;
	} else if (++watch->losses == LOSSES_TO_TRY) {
		watch->in_trial = true;
		watch->losses = 0;
	}
}

static void add(struct timing *timing, usec_t elapsed)
{
	timing->calls++;
	timing->time += (uint64_t)elapsed;
}

void watch_record(struct watch *watch, bool prepared, usec_t elapsed, usec_t now)
{
	add(&watch->total[prepared], elapsed);
	/* It falls faster than it rises: first runs are slow, and a mean that is too low costs only a trial. */
	if (!prepared)
		watch->usual += !watch->usual ? elapsed : (elapsed - watch->usual) / (elapsed < watch->usual ? 2 : 4);
	if (!prepared && !watch->in_trial)
		return;
	add(&watch->round[prepared], elapsed);
	if (watch->in_trial && watch->round[false].calls >= TRIAL_ROUND && watch->round[true].calls >= TRIAL_ROUND)
		end_trial_round(watch, now);
	else if (!watch->in_trial && watch->round[true].calls >= ROUND)
		end_round(watch);
	else
		return;
	watch->round[false] = watch->round[true] = (struct timing){0};
}
