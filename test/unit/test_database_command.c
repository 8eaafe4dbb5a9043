#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sql/database_command.h"

static const char *needed_by(const char *text)
{
	static char name[SQL_NAME_SIZE];

	return sql_needs_unused_database(sql_lexer_start(text, strlen(text), (struct sql_dialect){0}), name) ? name
	                                                                                                     : "";
}

static void test_the_database_is_found(void **state)
{
	(void)state;
	assert_string_equal(needed_by("DROP /* x */ DATABASE App"), "app");
	assert_string_equal(needed_by("drop database if exists \"A\"\"b\" with (force)"), "A\"b");
	assert_string_equal(needed_by("drop database if"), "if");
	assert_string_equal(needed_by("alter database a rename to b"), "a");
	assert_string_equal(needed_by("alter database a set tablespace t"), "a");
	assert_string_equal(needed_by("alter database a with tablespace = t"), "a");
}

static void test_the_template_is_found_among_other_options(void **state)
{
	(void)state;
	assert_string_equal(needed_by("create database a template b"), "b");
	assert_string_equal(needed_by("create database template owner template template = 'B';"), "B");
	assert_string_equal(needed_by("create database a with connection limit=-1 encoding 'x' template \"B\""), "B");
	assert_string_equal(needed_by("create database a template default"), "template1");
	assert_string_equal(needed_by("create database a; select template b"), "template1");
}

static void test_other_statements_need_none(void **state)
{
	(void)state;
	assert_string_equal(needed_by("alter database a set default_tablespace = t"), "");
	assert_string_equal(needed_by("alter database a owner to tablespace"), "");
	assert_string_equal(needed_by("alter database a connection limit 5"), "");
	assert_string_equal(needed_by("drop table database"), "");
	assert_string_equal(needed_by("create database a template"), "");
	assert_string_equal(needed_by("drop database"), "");
	assert_string_equal(needed_by(""), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_database_is_found),
		cmocka_unit_test(test_the_template_is_found_among_other_options),
		cmocka_unit_test(test_other_statements_need_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
