#include "rewrite/watch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* Each run also queues for up to `queue`, and one in `stall` takes a hundred times as long if it is prepared. */
struct traffic {
	usec_t simple, prepared, queue;
	uint32_t stall;
};

static uint32_t random_below(uint64_t limit)
{
	static uint64_t seed;

	seed = seed * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)((seed >> 32) * limit >> 32);
}

/* Stops early if the shape is put to rest. Returns how many of the queries went as written. */
static int drive(struct watch *watch, struct traffic traffic, int queries, usec_t now)
{
	int written = 0;

	watch_record(watch, RUN_DECLINED, traffic.simple, now);
	for (int i = 0; i < queries && !watch_resting(watch, now); i++) {
		bool as_written = watch_wants_simple(watch);
		usec_t elapsed = as_written ? traffic.simple : traffic.prepared;

		if (!as_written && traffic.stall && !random_below(traffic.stall))
			elapsed *= 100;
		written += as_written;
		watch_record(watch, as_written ? RUN_SAMPLE : RUN_PREPARED, elapsed + random_below(traffic.queue), now);
	}
	return written;
}

static bool is_stopped(struct traffic traffic, int queries)
{
	struct watch watch = {0};

	drive(&watch, traffic, queries, 1);
	return watch_resting(&watch, 1);
}

static void a_gain_is_kept_and_seldom_sampled(void **state)
{
	static const struct traffic gains[] = {
		{300, 100, 0, 0}, {300, 100, 0, 500}, {90, 50, 2000, 0}, {500, 100, 6000, 0}, {55, 42, 1000, 0},
	};

	(void)state;
	for (size_t i = 0; i < sizeof gains / sizeof *gains; i++) {
		struct watch watch = {0};

		assert_in_range(drive(&watch, gains[i], 2000000, 1), 2000000 / 200, 2000000 / 20);
		assert_false(watch_resting(&watch, 1));
	}
}

static void a_long_trial_forgoes_little_of_a_gain(void **state)
{
	int written = 0;

	(void)state;
	for (int i = 0; i < 20; i++) {
		struct watch watch = {.trial.running = true};

		written += drive(&watch, (struct traffic){90, 60, 6000, 0}, 50000, 1);
	}
	assert_in_range(written / 20, 50000 / 20, 50000 / 4);
}

static void what_is_much_slower_stops_soon(void **state)
{
	(void)state;
	assert_true(is_stopped((struct traffic){100, 300, 0, 0}, 300));
	assert_true(is_stopped((struct traffic){100, 30000, 2000, 0}, 300));
}

static void what_gains_nothing_stops_in_spite_of_noise(void **state)
{
	(void)state;
	assert_true(is_stopped((struct traffic){40, 40, 10, 0}, 20000));
	assert_true(is_stopped((struct traffic){40, 42, 1000, 0}, 1000000));
}

static void a_rare_slow_value_is_usually_met_by_the_first_trial(void **state)
{
	int stopped = 0;

	(void)state;
	for (int i = 0; i < 100; i++)
		stopped += is_stopped((struct traffic){110, 100, 0, 100}, 50000);
	assert_in_range(stopped, 85, 100);
}

static void a_rest_doubles_until_a_trial_is_won(void **state)
{
	const struct traffic slow = {100, 300, 0, 0}, quick = {300, 100, 0, 0};
	struct watch watch = {0};

	(void)state;
	drive(&watch, slow, 1000, 0);
	assert_int_equal(watch.rest_until, 60 * USEC_PER_SEC);
	drive(&watch, slow, 1000, watch.rest_until);
	assert_int_equal(watch.rest_until, (60 + 120) * USEC_PER_SEC);
	drive(&watch, quick, 2000, watch.rest_until);
	drive(&watch, slow, 10000, watch.rest_until);
	assert_int_equal(watch.rest_until, (60 + 120 + 60) * USEC_PER_SEC);
}

static void declined_runs_have_no_part_in_a_trial(void **state)
{
	struct watch watch = {0};

	(void)state;
	for (int i = 0; i < 1000; i++) {
		drive(&watch, (struct traffic){300, 200, 0, 0}, 4, 1);
		for (int declined = 0; declined < 20; declined++)
			watch_record(&watch, RUN_DECLINED, 10, 1);
	}
	assert_false(watch_resting(&watch, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gain_is_kept_and_seldom_sampled),
		cmocka_unit_test(a_long_trial_forgoes_little_of_a_gain),
		cmocka_unit_test(what_is_much_slower_stops_soon),
		cmocka_unit_test(what_gains_nothing_stops_in_spite_of_noise),
		cmocka_unit_test(a_rare_slow_value_is_usually_met_by_the_first_trial),
		cmocka_unit_test(a_rest_doubles_until_a_trial_is_won),
		cmocka_unit_test(declined_runs_have_no_part_in_a_trial),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
