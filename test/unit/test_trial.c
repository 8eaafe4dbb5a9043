#include "rewrite/trial.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

enum { SEEDS = 20 };

/* Times in microseconds. One call in `rare_every` has a value that takes rare[way] instead. */
struct workload {
	usec_t usual[WAYS], rare[WAYS];
	long rare_every;
	usec_t jitter;    /* up to this is added to each call */
	long stall_every; /* one call in so many also waits for up to 20 ms, whatever its way */
};

struct run {
	struct trial trial;
	unsigned short dice[3];
	uint32_t calls[WAYS];
};

static long roll(struct run *run, long sides)
{
	return nrand48(run->dice) % sides;
}

static void call(struct run *run, const struct workload *load, enum way way, bool chosen)
{
	usec_t time = load->rare_every && !roll(run, load->rare_every) ? load->rare[way] : load->usual[way];

	time += roll(run, load->jitter + 1);
	if (load->stall_every && !roll(run, load->stall_every))
		time += roll(run, 20000);
	run->calls[way]++;
	trial_record(&run->trial, way, chosen, time, 1);
}

/* Stops early if the shape loses a trial, and returns whether it has. */
static bool loses_within(struct run *run, const struct workload *load, uint32_t calls)
{
	while (calls-- && !trial_lost(&run->trial, 1))
		call(run, load, trial_choose(&run->trial), true);
	return trial_lost(&run->trial, 1);
}

static struct run start(const struct workload *load, unsigned short seed)
{
	struct run run = {.dice = {seed, seed, seed}};

	for (int i = 0; i < 5; i++)
		call(&run, load, WAY_WRITTEN, false);
	return run;
}

static void expect_loss(struct workload load, uint32_t calls)
{
	for (int seed = 0; seed < SEEDS; seed++) {
		struct run run = start(&load, (unsigned short)seed);

		assert_true(loses_within(&run, &load, calls));
	}
}

static void expect_nearly_all_rewritten(struct workload load)
{
	for (int seed = 0; seed < SEEDS; seed++) {
		struct run run = start(&load, (unsigned short)seed);

		assert_false(loses_within(&run, &load, 300000));
		assert_in_range(run.calls[WAY_WRITTEN], 50, 300000 / 25);
	}
}

static void a_gain_is_kept(void **state)
{
	(void)state;
	expect_nearly_all_rewritten((struct workload){.usual = {200, 50}, .jitter = 20});
}

static void a_gain_is_kept_on_a_busy_machine(void **state)
{
	(void)state;
	expect_nearly_all_rewritten((struct workload){.usual = {100, 50}, .jitter = 2000, .stall_every = 50});
}

static void values_that_are_slow_either_way_do_not_count_against_it(void **state)
{
	(void)state;
	expect_nearly_all_rewritten((struct workload){.usual = {200, 50}, .rare = {9000, 8850}, .rare_every = 100});
}

static void a_much_slower_plan_loses_at_once(void **state)
{
	(void)state;
	expect_loss((struct workload){.usual = {100, 5000}, .jitter = 50}, 120);
}

static void a_slightly_slower_plan_loses_its_first_trial(void **state)
{
	(void)state;
	expect_loss((struct workload){.usual = {100, 110}, .jitter = 20}, 1200);
}

static void rare_slow_values_count(void **state)
{
	(void)state;
	expect_loss((struct workload){.usual = {150, 60}, .rare = {300, 40000}, .rare_every = 200, .jitter = 20},
	            16000);
}

static void a_slower_tail_loses_even_with_a_lower_total(void **state)
{
	(void)state;
	expect_loss((struct workload){.usual = {1000, 100}, .rare = {1000, 5000}, .rare_every = 50, .jitter = 20},
	            6000);
}

static void a_plan_that_turns_bad_is_found(void **state)
{
	struct workload good = {.usual = {200, 50}, .jitter = 20}, bad = {.usual = {200, 900}, .jitter = 20};
	struct workload skewed = {.usual = {200, 50}, .rare = {200, 40000}, .rare_every = 100};
	struct run run = start(&good, 1);

	(void)state;
	assert_false(loses_within(&run, &good, 5000));

	struct run other = run;
	assert_true(loses_within(&run, &bad, 120));
	assert_true(loses_within(&other, &skewed, 15000));
}

static void a_loser_is_tried_again_after_its_rest(void **state)
{
	struct workload bad = {.usual = {100, 5000}};
	struct run run = start(&bad, 1);

	(void)state;
	assert_true(loses_within(&run, &bad, 120));
	assert_true(trial_lost(&run.trial, TRIAL_REST));
	assert_false(trial_lost(&run.trial, TRIAL_REST + 1));
	assert_int_equal(trial_choose(&run.trial), WAY_PREPARED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gain_is_kept),
		cmocka_unit_test(a_gain_is_kept_on_a_busy_machine),
		cmocka_unit_test(values_that_are_slow_either_way_do_not_count_against_it),
		cmocka_unit_test(a_much_slower_plan_loses_at_once),
		cmocka_unit_test(a_slightly_slower_plan_loses_its_first_trial),
		cmocka_unit_test(rare_slow_values_count),
		cmocka_unit_test(a_slower_tail_loses_even_with_a_lower_total),
		cmocka_unit_test(a_plan_that_turns_bad_is_found),
		cmocka_unit_test(a_loser_is_tried_again_after_its_rest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
