#include "base/list.h"
#include "stats/changes.h"
#include "stats/file.h"
#include "stats/groups.h"
#include "stats/subxacts.h"
#include "stats/tags.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

#define MINUTE (60 * USEC_PER_SEC)
#define NOW (INT64_C(29000000) * MINUTE)

static void add_calls(struct query_table *table, struct query_label label, unsigned calls, uint64_t usec, usec_t now)
{
	struct query_counts counts = {0};

	while (calls--)
		query_counts_add_call(&counts, usec, now);
	query_table_add(table, &label, &counts, now);
	query_counts_free(&counts);
}

static uint64_t total_calls(const struct query_table *table)
{
	uint64_t calls = 0;

	query_table_each(row, table)
		calls += row->counts.calls;
	return calls;
}

static void assert_breakdown(const struct breakdown *breakdown, const char *expected)
{
	struct buf text = {0};

	breakdown_format(breakdown, &text);
	assert_string_equal(buf_string(&text), expected);
	buf_free(&text);
}

static int ascending(const void *left, const void *right)
{
	return (*(const uint64_t *)left > *(const uint64_t *)right) -
	       (*(const uint64_t *)left < *(const uint64_t *)right);
}

static void merged_percentiles_are_within_five_percent(void **state)
{
	enum { SAMPLES = 1000 };
	unsigned short seed[3] = {1, 2, 3};
	uint64_t samples[SAMPLES];

	(void)state;
	for (unsigned spread = 1; spread <= 31; spread++) {
		struct histogram parts[3] = {0};

		for (size_t i = 0; i < SAMPLES; i++) {
			samples[i] = (uint64_t)nrand48(seed) << 5 >> (35 - nrand48(seed) % spread);
			histogram_add(&parts[i % 3], samples[i]);
		}
		histogram_merge(&parts[0], &parts[1]);
		histogram_merge(&parts[0], &parts[2]);
		qsort(samples, SAMPLES, sizeof(samples[0]), ascending);
		assert_int_equal(histogram_count(&parts[0]), SAMPLES);
		for (unsigned percent = 1; percent <= 100; percent++) {
			uint64_t exact = samples[percent * SAMPLES / 100 - 1];

			assert_in_range(histogram_percentile(&parts[0], percent), exact - exact / 20,
			                exact + exact / 20);
		}
		for (size_t i = 0; i < lengthof(parts); i++)
			histogram_free(&parts[i]);
	}
}

static void fine_histograms_fold_into_the_fixed_buckets(void **state)
{
	static const uint64_t samples[] = {0, 90, 120, 4000, 59000000, 70000000, UINT64_C(1) << 50};
	struct coarse_histogram direct = {0};
	struct coarse_histogram folded = {0};
	struct histogram fine = {0};

	(void)state;
	for (size_t i = 0; i < lengthof(samples); i++) {
		coarse_histogram_add(&direct, samples[i]);
		histogram_add(&fine, samples[i]);
	}
	coarse_histogram_fold(&folded, &fine, counter_get(&direct.sum));
	assert_memory_equal(&direct, &folded, sizeof(direct));
	coarse_histogram_merge(&folded, &direct);
	assert_int_equal(counter_get(&folded.counts[0]), 4);
	assert_int_equal(counter_get(&folded.counts[COARSE_BOUNDS]), 4);
	histogram_free(&fine);
}

static void heavy_hitters_stay_exact_and_totals_add_up(void **state)
{
	struct query_table table = {.limit = 50};
	struct query_label frequent = {"db", "u", 1, "frequent"};
	struct query_label slow = {"db", "u", 2, "slow"};

	(void)state;
	add_calls(&table, frequent, 100, 50, NOW);
	add_calls(&table, slow, 1, MINUTE, NOW);
	for (unsigned i = 0; i < 20000; i++) {
		add_calls(&table, (struct query_label){"db", "u", 100 + i, "once"}, 1, 50, NOW + i);
		assert_in_range(query_table_size(&table), 1, table.limit);
	}
	assert_int_equal(total_calls(&table), 20101);
	assert_int_equal(query_table_row(&table, &frequent)->counts.calls, 100);
	assert_int_equal(query_table_row(&table, &slow)->counts.max_time, MINUTE);

	const struct query_row *overflow = query_table_row(&table, &(struct query_label){"db", "u", 0, ""});
	assert_string_equal(overflow->label.query, OVERFLOW_QUERY);
	assert_int_equal(overflow->counts.calls, table.evicted);
	assert_int_equal(trend_recent_sum(&overflow->trend, NOW).calls, table.evicted);
	query_table_clear(&table);
}

static void any_limit_holds_for_any_number_of_pools(void **state)
{
	(void)state;
	for (size_t limit = 1; limit <= 20; limit++) {
		struct query_table table = {.limit = limit};

		for (unsigned i = 0; i < 200; i++) {
			char database[] = {(char)('a' + i % 26), (char)('a' + i / 26), '\0'};

			add_calls(&table, (struct query_label){database, "u", 1 + i % 3, "q"}, 1, 50, NOW);
			assert_in_range(query_table_size(&table), 1, limit);
		}
		assert_int_equal(total_calls(&table), 200);
		query_table_clear(&table);
	}
}

static void recent_minutes_show_a_slowdown(void **state)
{
	struct query_table table = {.limit = 10};
	struct query_label label = {"db", "u", 1, "q"};

	(void)state;
	for (int age = 40; age >= 0; age--)
		add_calls(&table, label, 10, age < RECENT_MINUTES ? 8000 : 100, NOW - age * MINUTE);

	const struct query_row *row = table.rows;
	struct trend_point recent = trend_recent_sum(&row->trend, NOW);
	assert_int_equal(recent.calls, 60);
	assert_int_equal(trend_point_mean(recent), 8000);
	assert_in_range(trend_recent_percentile(&row->trend, NOW, 50), 7600, 8400);
	assert_in_range(query_counts_percentile(&row->counts, 50), 100, 105);
	assert_int_equal(trend_at(&row->trend, NOW, TREND_MINUTES - 1).total_time, 1000);
	assert_int_equal(trend_at(&row->trend, NOW, TREND_MINUTES).calls, 0);
	assert_int_equal(trend_recent_sum(&row->trend, NOW + 4 * MINUTE).calls, 20);
	assert_int_equal(trend_recent_percentile(&row->trend, NOW + 6 * MINUTE, 99), 0);
	assert_int_equal(row->counts.first_seen, NOW - 40 * MINUTE);
	query_table_clear(&table);
}

static void a_busy_name_displaces_one_offs(void **state)
{
	struct breakdown names = {0};
	struct breakdown sum = {0};

	(void)state;
	for (unsigned i = 0; i < 90; i++)
		breakdown_count(&names, &(char){(char)('!' + i)}, 1);
	for (unsigned i = 0; i < 5; i++)
		breakdown_count(&names, "we\xff\nb", 5);
	breakdown_merge(&sum, &names);
	assert_int_equal(sum.len, BREAKDOWN_NAMES);
	assert_string_equal(sum.shares[0].name.text, "we\xef\xbf\xbd?b");
	assert_int_equal(sum.shares[0].count, 5);
	assert_int_equal(sum.other, 90 - (BREAKDOWN_NAMES - 1));
	breakdown_free(&names);
	breakdown_free(&sum);
}

static void only_known_tags_are_counted(void **state)
{
	static const char *const cases[][2] = {
		{"select 1 /*action='show',traceparent='00-ab',route='%2Fusers%2F%3Aid'*/ ;",
	         "action=show:1, route=/users/:id:1"},
		{"select 1 /* controller='it\\'s', job='a*b%' */", "controller=it's:1, job=a*b%:1"},
		{"select 1 /* my action='secret' */", ""},
		{"select 1 /*action='x' is a secret*/", ""},
		{"select 1 /*act='x',actions='y'*/", ""},
		{"select 1 /*action='x*/", ""},
		{"select 1 -- action='x'", ""},
		{"/**/", ""},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		struct breakdown tags = {0};

		tags_count(&tags, cases[i][0], strlen(cases[i][0]));
		assert_breakdown(&tags, cases[i][1]);
		breakdown_free(&tags);
	}
}

static void subtransactions_count_from_their_first_write(void **state)
{
	struct subxacts subxacts = {0};

	(void)state;
	subxacts_savepoint(&subxacts, 1);
	subxacts_savepoint(&subxacts, 2);
	assert_int_equal(subxacts.count, 0);
	subxacts_write(&subxacts);
	subxacts_release(&subxacts, 2);
	assert_int_equal(subxacts.count, 2);
	for (unsigned i = 3; i <= 70; i++) {
		subxacts_savepoint(&subxacts, 2);
		assert_int_equal(subxacts_write(&subxacts), i == SUBXACTS_CACHED + 1);
	}
	subxacts_fail(&subxacts);
	subxacts_rollback_to(&subxacts, 2);
	assert_int_equal(subxacts.count, 69);
	subxacts_rollback_to(&subxacts, 1);
	assert_int_equal(subxacts.count, 0);
	assert_true(subxacts.overflowed);
	subxacts_end(&subxacts);
	assert_false(subxacts.overflowed);
}

static void fill_sample(struct query_table *table)
{
	struct query_counts counts = {.errors = 1, .rows = 7, .bytes_sent = 300};

	query_counts_add_call(&counts, 120, NOW - MINUTE);
	query_counts_add_call(&counts, 90000, NOW);
	breakdown_count(&counts.sqlstates, "23505", 5);
	breakdown_count(&counts.applications, "web", 3);
	query_table_add(table, &(struct query_label){"shop", "app", 0x50fde20626009aba, "select $1"}, &counts, NOW);
	query_counts_free(&counts);
	table->since = NOW - 10 * MINUTE;
}

static void a_file_decodes_to_what_was_encoded_and_any_damage_is_noticed(void **state)
{
	struct query_table table = {.limit = 10};
	struct buf first = {0};
	struct buf second = {0};
	struct error error;

	(void)state;
	fill_sample(&table);
	stats_file_encode(&table, &first);
	query_table_clear(&table);
	assert_true(stats_file_decode(&table, buf_bytes(&first), buf_len(&first), NOW, &error));
	assert_breakdown(&table.rows->counts.sqlstates, "23505:1");
	assert_int_equal(trend_recent_sum(&table.rows->trend, NOW).calls, 2);
	stats_file_encode(&table, &second);
	query_table_clear(&table);
	assert_int_equal(buf_len(&first), buf_len(&second));
	assert_memory_equal(buf_bytes(&first), buf_bytes(&second), buf_len(&first));
	for (size_t i = 0; i < buf_len(&first); i++) {
		assert_false(stats_file_decode(&table, buf_bytes(&first), i, NOW, &error));
		buf_bytes(&first)[i] ^= 4;
		assert_false(stats_file_decode(&table, buf_bytes(&first), buf_len(&first), NOW, &error));
		buf_bytes(&first)[i] ^= 4;
		assert_null(table.rows);
	}
	buf_free(&first);
	buf_free(&second);
}

static const struct query_label lookup = {"shop", "app", 1, "select $1"};

static void recent_minutes_recover_from_a_clock_that_was_set_back(void **state)
{
	static const usec_t jumps[] = {3 * MINUTE, 24 * 60 * MINUTE};

	(void)state;
	for (size_t i = 0; i < lengthof(jumps); i++) {
		struct query_table table = {.limit = 10};

		add_calls(&table, lookup, 5, 100, NOW + jumps[i]);
		add_calls(&table, lookup, 2, 100, NOW);
		assert_int_equal(trend_recent_sum(&table.rows->trend, NOW).calls, 2);
		assert_int_equal(table.rows->counts.last_seen, NOW);
		assert_int_equal(table.rows->counts.calls, 7);
		query_table_clear(&table);
	}
}

static void calls_that_reached_no_server_have_no_duration(void **state)
{
	struct query_table table = {.limit = 10};
	struct query_counts refused = {.errors = 1};

	(void)state;
	query_counts_add_unsent(&refused, NOW);
	query_table_add(&table, &lookup, &refused, NOW);
	add_calls(&table, lookup, 2, 100, NOW);
	query_table_add(&table, &lookup, &refused, NOW);
	assert_int_equal(table.rows->counts.calls, 4);
	assert_int_equal(table.rows->counts.min_time, 100);
	assert_int_equal(query_counts_mean(&table.rows->counts), 100);
	assert_int_equal(trend_point_mean(trend_recent_sum(&table.rows->trend, NOW)), 100);
	query_table_clear(&table);
}

static void a_held_row_never_changes(void **state)
{
	struct query_table table = {.limit = 10};

	(void)state;
	add_calls(&table, lookup, 2, 100, NOW);

	const struct query_row *held = query_row_hold(table.rows);
	add_calls(&table, lookup, 3, 100, NOW);
	assert_int_equal(total_calls(&table), 5);
	assert_int_equal(trend_recent_sum(&table.rows->trend, NOW).calls, 5);
	assert_int_equal(table.retired, 1);
	query_table_clear(&table);
	assert_int_equal(held->counts.calls, 2);
	assert_string_equal(held->label.query, lookup.query);
	query_row_drop(held);
}

static void a_sum_over_pools_does_not_fall_when_rows_are_evicted(void **state)
{
	struct query_table table = {.limit = 40};
	const struct query_counts *evicted = query_table_follow(&table, 1);
	struct query_grouping grouping;

	(void)state;
	for (unsigned i = 0; i < 100; i++)
		add_calls(&table, (struct query_label){"shop", (char[]){(char)(i + 1), 0}, 1, "select $1"}, i + 1, 100,
		          NOW);

	const struct query_row **rows = query_table_list(&table);
	assert_true(query_grouping_make(&grouping, rows, query_table_size(&table), GROUP_BY_FINGERPRINT));
	assert_int_equal(grouping.count, 2);

	const struct query_row *sum = query_group_sum(&grouping.groups[query_row_is_overflow(rows[0])]);
	assert_string_equal(sum->label.database, "shop");
	assert_string_equal(sum->label.user, GROUP_SEVERAL);
	assert_true(evicted->calls > 0);
	assert_int_equal(sum->counts.calls + evicted->calls, 5050);
	query_row_drop(sum);
	query_grouping_free(&grouping);
	free(rows);
	query_table_clear(&table);
}

/* Runs calls one after another, or all at once, as the workers count them. A duration of 0 is a failure. */
static void run(struct query_row *row, struct moment *now, unsigned calls, uint64_t usec, bool together)
{
	for (unsigned i = 0; i < calls; i++) {
		struct query_counts counts = {.errors = !usec};

		now->monotonic += together && i ? 0 : (usec_t)usec + 10;
		query_counts_add_call(&counts, usec, now->wall);
		query_counts_merge(&row->counts, &counts);
		trend_add(&row->trend, &counts, now->wall);
		query_counts_free(&counts);
		if (usec)
			call_samples_add_success(&row->counts.samples, usec, now->monotonic);
		else
			call_samples_add(&row->counts.samples, SAMPLE_FAILED, now->monotonic);
	}
}

static void a_slowdown_is_a_run_of_slow_calls(void **state)
{
	static const struct {
		unsigned before, after;
		uint64_t usual, slow;
		bool together, found;
	} cases[] = {
		{100, 12, 87, 1000000, false, true}, {100, 12, 87, 1000000, true, true},
		{10, 500, 87, 17400, false, true},   {100, 4, 87, 1000000, false, true},
		{100, 1, 87, 1000000, false, false}, {100, 64, 87, 50000, true, false},
		{100, 100, 87, 900, false, false},   {100, 100, 20000, 40000, false, false},
		{0, 100, 0, 1000000, false, false},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		struct query_row *row = query_row_create(&lookup);
		struct moment now = {NOW, MINUTE};
		struct slowdown slowdown;

		run(row, &now, cases[i].before, cases[i].usual, false);
		run(row, &now, cases[i].after, cases[i].slow, cases[i].together);
		assert_int_equal(query_became_slower(row, now, &slowdown), cases[i].found);
		if (cases[i].found) {
			assert_in_range(slowdown.usual, cases[i].usual * 88 / 100, cases[i].usual * 112 / 100);
			assert_in_range(slowdown.slow, cases[i].slow * 88 / 100, cases[i].slow * 112 / 100);
			assert_false(
				query_became_slower(row, (struct moment){NOW, now.monotonic + 6 * MINUTE}, &slowdown));
			run(row, &now, 1, cases[i].usual, false);
			assert_false(query_became_slower(row, now, &slowdown));
		}
		query_row_drop(row);
	}
}

static void failures_are_found_when_they_begin_and_not_when_they_are_usual(void **state)
{
	struct query_row *row = query_row_create(&lookup);
	struct moment now = {NOW, MINUTE};
	struct failure_run failures;

	(void)state;
	for (int i = 0; i < 200; i++) {
		now.wall += MINUTE / 10;
		run(row, &now, 49, 100, false);
		run(row, &now, 1, 0, false);
		assert_false(query_began_to_fail(row, now, &failures));
	}
	now.wall += 10 * MINUTE;
	for (int i = 0; i < 20; i++) {
		run(row, &now, 1, 0, false);
		run(row, &now, 4, 100, false);
	}
	assert_true(query_began_to_fail(row, now, &failures));
	assert_int_equal(failures.failed * 5, failures.calls);
	now.wall += 10 * MINUTE;
	assert_false(query_began_to_fail(row, now, &failures));
	run(row, &now, 5, 0, false);
	assert_true(query_began_to_fail(row, now, &failures));
	query_row_drop(row);
}

static void samples_of_several_workers_merge_in_order_of_time(void **state)
{
	struct call_samples even = {0};
	struct call_samples odd = {0};

	(void)state;
	for (uint8_t i = 1; i <= 30; i++)
		call_samples_add(i % 2 ? &odd : &even, i, i);
	call_samples_merge(&even, &odd);
	for (unsigned i = 0; i < SAMPLES_LATEST; i++)
		assert_int_equal(sample_end(even.latest[i]), 31 - SAMPLES_LATEST + i);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(merged_percentiles_are_within_five_percent),
		cmocka_unit_test(fine_histograms_fold_into_the_fixed_buckets),
		cmocka_unit_test(heavy_hitters_stay_exact_and_totals_add_up),
		cmocka_unit_test(any_limit_holds_for_any_number_of_pools),
		cmocka_unit_test(recent_minutes_show_a_slowdown),
		cmocka_unit_test(a_busy_name_displaces_one_offs),
		cmocka_unit_test(only_known_tags_are_counted),
		cmocka_unit_test(subtransactions_count_from_their_first_write),
		cmocka_unit_test(a_file_decodes_to_what_was_encoded_and_any_damage_is_noticed),
		cmocka_unit_test(recent_minutes_recover_from_a_clock_that_was_set_back),
		cmocka_unit_test(calls_that_reached_no_server_have_no_duration),
		cmocka_unit_test(a_held_row_never_changes),
		cmocka_unit_test(a_sum_over_pools_does_not_fall_when_rows_are_evicted),
		cmocka_unit_test(a_slowdown_is_a_run_of_slow_calls),
		cmocka_unit_test(failures_are_found_when_they_begin_and_not_when_they_are_usual),
		cmocka_unit_test(samples_of_several_workers_merge_in_order_of_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
