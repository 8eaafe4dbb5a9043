#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "admin/report.h"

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

static void assert_rows(const struct report *report, const char *expected)
{
	json_t *table = report_to_json(report);
	char *text = json_dumps(json_object_get(table, "rows"), JSON_COMPACT | JSON_ENSURE_ASCII);

	assert_string_equal(text, expected);
	free(text);
	json_decref(table);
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
	report_to_wire(&report, &out);
	assert_int_equal(buf_len(&out), sizeof expected - 1);
	assert_memory_equal(buf_bytes(&out), expected, sizeof expected - 1);
	buf_free(&out);
	report_free(&report);
}

static void makes_values_fit_their_columns(void **state)
{
	struct report report = one_row("a\xff", INT64_C(1) << 40);

	(void)state;
	assert_rows(&report, "[[\"a\\uFFFD\",2147483647]]");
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
	report_search(&report, "aB");
	assert_rows(&report, "[[\"Ab\",2]]");
	report_limit(&report, 0);
	assert_rows(&report, "[]");
	report_free(&report);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(renders_protocol_messages),
		cmocka_unit_test(makes_values_fit_their_columns),
		cmocka_unit_test(sorts_searches_and_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
