#include "rewrite/watch.h"

enum {
	SAMPLE_EVERY = 128,
	ROUND = 16,          /* prepared runs between looks at their mean */
	TRIAL_ROUND = 8,     /* runs of each kind */
	LOSSES_TO_TRY = 3,   /* rounds in a row, since one stall can lose a round */
	LOSSES_TO_GO_ON = 4, /* likewise, at the start of a trial on suspicion */
	CALM_ROUNDS = 16,
	NOISE_USEC = 30,
	FIRST_INTERVAL = 1024,
	INTERVAL_FACTOR = 256, /* times the length of a trial that was not lost */
	TRIAL_ROUNDS_MIN = 8,
	TRIAL_ROUNDS_TO_KEEP = 32, /* so that it meets the one value in a hundred that a generic plan does not suit */
	TRIAL_ROUNDS_MAX = 16384,
	STALL_FACTOR = 4,    /* a round counts as a difference of at most this many times its quicker mean */
	WORTHWHILE_USEC = 5, /* a smaller gain hardly covers the pooler's own work */
	REST_SECONDS = 60,
	REST_DOUBLINGS = 6,
};

enum outcome { UNDECIDED, KEPT, LOST };

/* Under load a trial can last for 100,000 calls, and each that goes as written forgoes the gain. */
static uint32_t simple_eighths(const struct trial *trial)
{
	return trial->rounds >= TRIAL_ROUNDS_TO_KEEP && trial->gains > (double)WORTHWHILE_USEC * trial->rounds ? 1 : 4;
}

bool watch_wants_simple(struct watch *watch)
{
	if (watch->trial.running) {
		watch->coin = watch->coin * 1664525 + 1013904223;
		return watch->coin >> 29 < simple_eighths(&watch->trial);
	}
	/* The interval varies, so that it cannot keep step with values that come in turn. */
	if (++watch->unsampled < SAMPLE_EVERY + watch->total[false].calls % 7)
		return false;
	watch->unsampled = 0;
	return true;
}

static double mean(struct timing timing)
{
	return (double)timing.time / (double)timing.calls;
}

static bool clearly_slower(double prepared, double simple)
{
	return prepared > simple + simple / 3 + NOISE_USEC;
}

static void add_round(struct trial *trial, double prepared, double simple)
{
	double limit = STALL_FACTOR * (prepared < simple ? prepared : simple), gain = simple - prepared;

	gain = gain > limit ? limit : gain < -limit ? -limit : gain;
	trial->gains += gain;
	trial->squares += gain * gain;
	trial->rounds++;
}

/* Each look is a chance to be misled, so there is one only when the trial has doubled in length. Two standard errors
 * keep a shape. To stop it, which is the dearer mistake, takes three, and more while the error itself is uncertain. */
static enum outcome judge(const struct trial *trial)
{
	if (trial->rounds < TRIAL_ROUNDS_MIN || trial->rounds & (trial->rounds - 1))
		return UNDECIDED;

	double n = trial->rounds, gain = trial->gains / n, shortfall = WORTHWHILE_USEC - gain;
	double error_squared = (trial->squares / n - gain * gain) / (n - 1);
	if (shortfall > 0 && shortfall * shortfall > (3 * 3 + 128 / n) * error_squared)
		return LOST;
	if (trial->rounds >= TRIAL_ROUNDS_TO_KEEP && gain > 0 && gain * gain > 2 * 2 * error_squared)
		return KEPT;
	return trial->rounds < TRIAL_ROUNDS_MAX ? UNDECIDED : KEPT;
}

static void end_trial_round(struct watch *watch, usec_t now)
{
	struct trial *trial = &watch->trial;
	double prepared = mean(watch->round[true]), simple = mean(watch->round[false]);

	if (trial->on_suspicion && trial->rounds < LOSSES_TO_GO_ON && !clearly_slower(prepared, simple)) {
		trial->running = false;
		return;
	}
	add_round(trial, prepared, simple);

	enum outcome outcome = judge(trial);
	if (outcome == UNDECIDED)
		return;
	trial->running = false;
	watch->untried = 0;
	if (outcome == KEPT) {
		watch->interval = INTERVAL_FACTOR * trial->rounds;
		watch->rests = 0;
	} else {
		watch->interval = 1;
		watch->rest_until = now + (REST_SECONDS * USEC_PER_SEC << watch->rests);
		watch->rests += watch->rests < REST_DOUBLINGS;
	}
}

static void end_round(struct watch *watch)
{
	bool due = ++watch->untried >= (watch->interval ? watch->interval : FIRST_INTERVAL);

	if (watch->calm)
		watch->calm--;
	else if (watch->usual && clearly_slower(mean(watch->round[true]), (double)watch->usual))
		watch->losses++;
	else
		watch->losses = 0;
	if (due || watch->losses == LOSSES_TO_TRY) {
		watch->trial = (struct trial){.running = true, .on_suspicion = !due};
		watch->calm = CALM_ROUNDS;
		watch->losses = 0;
	}
}

static void add(struct timing *timing, usec_t elapsed)
{
	timing->calls++;
	timing->time += (uint64_t)elapsed;
}

void watch_record(struct watch *watch, enum run run, usec_t elapsed, usec_t now)
{
	bool prepared = run == RUN_PREPARED, in_trial = watch->trial.running;

	add(&watch->total[prepared], elapsed);
	/* It falls faster than it rises: first runs are slow, and a mean that is too low costs only a trial. */
	if (!prepared)
		watch->usual += !watch->usual ? elapsed : (elapsed - watch->usual) / (elapsed < watch->usual ? 2 : 4);
	if (run == RUN_DECLINED || (run == RUN_SAMPLE && !in_trial))
		return;
	add(&watch->round[prepared], elapsed);
	if (in_trial && watch->round[false].calls >= TRIAL_ROUND && watch->round[true].calls >= TRIAL_ROUND)
		end_trial_round(watch, now);
	else if (!in_trial && watch->round[true].calls >= ROUND)
		end_round(watch);
	else
		return;
	watch->round[false] = watch->round[true] = (struct timing){0};
}
