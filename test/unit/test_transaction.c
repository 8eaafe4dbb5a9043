/* The pooler answers a BEGIN or a COMMIT itself only if PostgreSQL's grammar takes it as that and no more. */
#include "base/list.h"
#include "sql/transaction.h"

#include <pg_query.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const struct {
	const char *text;
	enum sql_boundary boundary;
} cases[] = {
	{"BEGIN", SQL_BEGIN},
	{" /* c */ begin work; -- c", SQL_BEGIN},
	{"begin transaction isolation level repeatable read, read only not deferrable", SQL_BEGIN},
	{"START TRANSACTION ISOLATION LEVEL SERIALIZABLE READ WRITE", SQL_START_TRANSACTION},
	{"commit", SQL_COMMIT},
	{"END TRANSACTION;", SQL_COMMIT},
	{"rollback work", SQL_ROLLBACK},
	{"abort", SQL_ROLLBACK},
	{"begin; select 1", SQL_NO_BOUNDARY},
	{"begin read", SQL_NO_BOUNDARY},
	{"begin read only,", SQL_NO_BOUNDARY},
	{"begin, read only", SQL_NO_BOUNDARY},
	{"begin isolation level chaos", SQL_NO_BOUNDARY},
	{"begin /* open", SQL_NO_BOUNDARY},
	{"\"begin\"", SQL_NO_BOUNDARY},
	{"start", SQL_NO_BOUNDARY},
	{"commit and chain", SQL_NO_BOUNDARY},
	{"commit prepared 'x'", SQL_NO_BOUNDARY},
	{"rollback to s", SQL_NO_BOUNDARY},
	{"", SQL_NO_BOUNDARY},
};

static void test_each_text_is_what_the_grammar_makes_of_it(void **state)
{
	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		PgQueryParseResult parsed = pg_query_parse(cases[i].text);

		if (sql_boundary_of(cases[i].text, strlen(cases[i].text), (struct sql_dialect){0}) != cases[i].boundary)
			fail_msg("%s", cases[i].text);
		assert_true(!cases[i].boundary || !parsed.error);
		pg_query_free_parse_result(parsed);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_text_is_what_the_grammar_makes_of_it)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
