/* Every reader of statements must find the same ones as PostgreSQL's grammar. */
#include "base/list.h"
#include "sql/classify.h"
#include "sql/effects.h"
#include "sql/outline.h"

#include <pg_query.h>
#include <setjmp.h>

#include <cmocka.h>

static const struct sql_dialect plain;

static const char *const statements[] = {
	"select 1",
	"begin",
	"end",
	"select begin atomic from t",
	"select 1 as case, t.end, 2 end from t",
	"create table u as select begin atomic from t",
	"create rule r as on insert to t do (select 1; select (2);)",
	"create function begin(begin atomic) returns begin language sql return case when true then 1 end",
	"create function f() returns int begin atomic end",
	"create function f() returns int begin atomic ; select case when true then 1 end; select (2);; end",
	"create function f() returns int begin atomic select 1 as case; end",
	"create function f() returns int begin atomic select t.case, 1 case from t; end",
	"create function f() returns int begin atomic select t.end, 1 as end, 2 end from t; select 3; end",
	"create function f() returns int begin atomic select begin atomic from t; end",
	"CREATE OR REPLACE PROCEDURE p() SET search_path = begin BEGIN /* ; */ ATOMIC insert into t values (1); END",
};

static void ignore(void *context, const struct sql_effect *effect)
{
	(void)context, (void)effect;
}

static uint32_t count_in_outline(const char *text)
{
	static struct sql_scan scan;
	uint32_t count = 0;

	sql_scan(&scan, text, strlen(text), plain);
	for (struct sql_outline rest = {scan.shape, scan.shape_len, plain}, part; sql_outline_statement(&rest, &part);)
		count++;
	return count;
}

static void check(const char *text, uint32_t count)
{
	PgQuerySplitResult parsed = pg_query_split_with_parser(text);

	assert_null(parsed.error);
	assert_int_equal(parsed.n_stmts, count);
	pg_query_free_split_result(parsed);
	assert_int_equal(sql_classify(text, strlen(text), plain, true).statements, count);
	assert_int_equal(sql_effects_visit(text, strlen(text), plain, &(struct sql_visitor){.visit = ignore}), count);
	assert_int_equal(count_in_outline(text), count);
}

static void test_each_statement_ends_where_the_grammar_says(void **state)
{
	(void)state;
	for (size_t i = 0; i < lengthof(statements); i++) {
		for (size_t j = 0; j < lengthof(statements); j++) {
			struct buf text = {0};

			buf_printf(&text, ";%s;; %s; set a.b = 1", statements[i], statements[j]);
			check(buf_string(&text), 3);
			assert_true(sql_effects(buf_string(&text), buf_len(&text), plain) & SQL_EFFECT_SETTING);
			buf_free(&text);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_statement_ends_where_the_grammar_says)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
