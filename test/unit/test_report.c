#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "admin/command.h"
#include "admin/render.h"
#include "admin/units.h"

static void add_row(struct report *report, const char *name, int64_t size)
{
	report_text(report, name);
	report_number(report, size);
}

static struct report one_row(const char *name, int64_t size)
{
	struct report report = {0};

	report_columns(&report, COLUMN_TEXT, "name");
	report_columns(&report, COLUMN_INT4, "size");
	add_row(&report, name, size);
	return report;
}

static void assert_rows(struct report *report, const char *expected)
{
	struct buf text = {0};

	buf_add_text(&text, "[");
	for (size_t row = 0; row < report_rows(report); row++)
		render_json_row(report, row, &text);
	buf_add_text(&text, "]");
	assert_string_equal(buf_string(&text), expected);
	buf_free(&text);
}

static void select_rows(struct report *report, const char *where, const char *search)
{
	static struct command command;

	command = (struct command){.selection = SELECT_EVERYTHING};
	command.selection.search = search;
	assert_true(!*where || command_parse_clause(&command, CLAUSE_WHERE, where));
	assert_true(selection_filter(&command.selection, report, &(struct error){0}));
}

static void renders_protocol_messages(void **state)
{
	static const char expected[] = "T\0\0\0\x34\0\2"
				       "name\0\0\0\0\0\0\0\0\0\0\x19\xff\xff\xff\xff\xff\xff\0\0"
				       "size\0\0\0\0\0\0\0\0\0\0\x17\0\4\xff\xff\xff\xff\0\0"
				       "D\0\0\0\x10\0\2\xff\xff\xff\xff\0\0\0\2-7";
	struct report report = one_row(NULL, -7);
	struct buf out = {0};

	(void)state;
	render_description(&report, &(struct buf){0}, &out);
	render_row(&report, 0, &(struct buf){0}, &out);
	assert_int_equal(buf_len(&out), sizeof expected - 1);
	assert_memory_equal(buf_bytes(&out), expected, sizeof expected - 1);
	buf_free(&out);
	report_free(&report);
}

static void makes_values_fit_their_columns(void **state)
{
	struct report report = one_row("a\xff", INT64_C(1) << 40);

	(void)state;
	assert_rows(&report, "[[\"a\uFFFD\",2147483647]]");
	report_free(&report);
}

static void sorts_searches_and_limits(void **state)
{
	struct report report = one_row("b", 2);

	(void)state;
	add_row(&report, NULL, 10);
	add_row(&report, "Ab", 2);
	assert_int_equal(report_find(&report, "SIZE"), 1);
	assert_int_equal(report_find(&report, "siz"), -1);
	report_sort(&report, 1, true);
	assert_rows(&report, "[[null,10],[\"b\",2],[\"Ab\",2]]");
	add_row(&report, "b", 3);
	report_distinct(&report, 0);
	assert_rows(&report, "[[\"Ab\",2],[\"b\",2],[null,10]]");
	report_sort(&report, 0, true);
	assert_rows(&report, "[[\"b\",2],[\"Ab\",2],[null,10]]");
	select_rows(&report, "", "aB");
	assert_rows(&report, "[[\"Ab\",2]]");
	report_limit(&report, 0);
	assert_rows(&report, "[]");
	report_free(&report);
}

static void keeps_the_rows_that_meet_a_condition(void **state)
{
	static const char *const cases[][3] = {
		{"size > 2", "", "[[null,10]]"},
		{"size >= -1.5 and size <= 1", "", "[[\"Заказы\",1]]"},
		{"name <> 'a_%'", "", "[[\"Заказы\",1]]"},
		{"name is null", "", "[[null,10]]"},
		{"name is not null and size != 1", "", "[[\"a_%\",2]]"},
		{"name like '_аказ%'", "", "[[\"Заказы\",1]]"},
		{"name like 'заказы'", "", "[]"},
		{"name not ilike '%КАЗЫ'", "", "[[\"a_%\",2]]"},
		{"name like '%\\_\\%'", "", "[[\"a_%\",2]]"},
		{"", "заказ", "[[\"Заказы\",1]]"},
		{"", "_", "[[\"a_%\",2]]"},
	};

	(void)state;
	for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
		struct report report = one_row("Заказы", 1);

		add_row(&report, "a_%", 2);
		add_row(&report, NULL, 10);
		select_rows(&report, cases[i][0], cases[i][1]);
		assert_rows(&report, cases[i][2]);
		report_free(&report);
	}
}

static void the_top_rows_are_the_start_of_a_full_sort(void **state)
{
	(void)state;
	for (size_t limit = 0; limit < 120; limit += 7) {
		struct report top = one_row("first", 50);
		struct report all = one_row("first", 50);

		for (int i = 0; i < 100; i++) {
			add_row(&top, (char[]){(char)('!' + i % 90), 0}, i * 37 % 23);
			add_row(&all, (char[]){(char)('!' + i % 90), 0}, i * 37 % 23);
		}
		report_keep_top(&top, 1, limit % 2, limit);
		report_sort(&all, 1, limit % 2);
		report_limit(&all, limit);
		assert_int_equal(report_rows(&top), report_rows(&all));
		for (size_t row = 0; row < report_rows(&all); row++)
			assert_int_equal(report_cell(&top, row, 0)->value, report_cell(&all, row, 0)->value);
		report_free(&top);
		report_free(&all);
	}
}

static void numbers_for_people_have_three_digits(void **state)
{
	(void)state;
	assert_string_equal(short_count(999).text, "999");
	assert_string_equal(short_count(12345).text, "12.3k");
	assert_string_equal(short_count(999999).text, "1.00M");
	assert_string_equal(short_duration(87).text, "87 us");
	assert_string_equal(short_duration(9999).text, "10.0 ms");
	assert_string_equal(short_duration(150000000).text, "2.50 min");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(renders_protocol_messages),
		cmocka_unit_test(makes_values_fit_their_columns),
		cmocka_unit_test(sorts_searches_and_limits),
		cmocka_unit_test(keeps_the_rows_that_meet_a_condition),
		cmocka_unit_test(the_top_rows_are_the_start_of_a_full_sort),
		cmocka_unit_test(numbers_for_people_have_three_digits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
