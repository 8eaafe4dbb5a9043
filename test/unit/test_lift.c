#include "base/list.h"
#include "lift_checks.h"
#include "sql/bounds.h"
#include "wire/build.h"

#include <setjmp.h>

#include <cmocka.h>

static struct lifting lift(const char *sql)
{
	return lifting_of(sql, strlen(sql), (struct sql_dialect){0});
}

static void literals_are_lifted_where_allowed(void **state)
{
	static const char *const cases[][2] = {
		{"select a from t where b = 1 and c in ('x', -2.5)", "select a from t where b = $1 and c in ($2, $3)"},
		{"select a from t order by 1 limit 5 offset 10", "select a from t order by 1 limit 5 offset $1"},
		{"select a + 1 from t where b = 2 group by a + 1", "select a + 1 from t where b = $1 group by a + 1"},
		{"select a from t group by a having count(*) > 5", "select a from t group by a having count(*) > $1"},
		{"select date '2020-01-01', interval '1 day'", "select CAST($1 AS date ), interval '1 day'"},
		{"select 'a'::varchar(10), 'b'::text::int", "select $1::varchar(10), 'b'::text::int"},
		{"select j ->> 'k', a / 2, 1 / 0, a - 1 from t", "select j ->> 'k', a / 2, 1 / 0, a - $1 from t"},
		{"select json_build_object('k', 1), 'a' is null", "select json_build_object('k', $1), 'a' is null"},
		{"select case when a then'x'else 1 end from t", "select case when a then $1 else $2 end from t"},
		{"insert into t values (1) on conflict (a) where b = 2 do update set c = 3",
	         "insert into t values ($1) on conflict (a) where b = 2 do update set c = $2"},
		{"select a from t where a ~ 'x' and b like 'y'", "select a from t where a ~ 'x' and b like $1"},
		{"call p(1, b => 'x')", "call p($1, b => $2)"},
		{"select /* a */ 1 /* b */; -- c", "select /* a */ $1 ; "},
		{"select 1 /*+ hint */", "select $1 /*+ hint */"},
		{"select $1, 2", "select $1, 2"},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		struct lifting l = lift(cases[i][0]);

		assert_true(l.ok);
		assert_string_equal((const char *)buf_bytes(&l.body), cases[i][1]);
		lifting_free(&l);
	}
}

static void a_number_has_the_narrowest_type(void **state)
{
	static const struct {
		const char *sql;
		uint32_t type;
	} cases[] = {{"select 2147483647", 23},
	             {"select 2147483648", 20},
	             {"select -2147483648", 23},
	             {"select -2147483649", 20},
	             {"select -9223372036854775808", 20},
	             {"select 9223372036854775808", 1700},
	             {"select 1e1", 1700},
	             {"select 0xe1", 23},
	             {"select '1'", 0}};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		struct lifting l = lift(cases[i].sql);

		assert_int_equal(l.lifted.count, 1);
		assert_int_equal(load_u32(buf_bytes(&l.body) + buf_len(&l.body) - 4), cases[i].type);
		lifting_free(&l);
	}
}

static bool same_key(const char *first, const char *second)
{
	struct lifting a = lift(first), b = lift(second);
	bool same =
		buf_len(&a.key) == buf_len(&b.key) && !memcmp(buf_bytes(&a.key), buf_bytes(&b.key), buf_len(&a.key));

	lifting_free(&a);
	lifting_free(&b);
	return same;
}

static void the_key_has_all_that_the_statement_has(void **state)
{
	(void)state;
	assert_true(same_key("select 1, 'a' /* x */", "select 22, $$b$$ /* y */"));
	assert_false(same_key("select 1.5", "select 3000000000"));
	assert_false(same_key("select a from t limit 1", "select a from t limit 2"));
	assert_false(same_key("select /* x */ 1", "select /* y */ 1"));
}

static void expect_refusal(const char *head, const char *middle, int repeats, const char *refusal)
{
	struct buf sql = {0};

	buf_add_text(&sql, head);
	while (repeats--)
		buf_add_text(&sql, middle);

	struct lifting l = lift(buf_string(&sql));
	assert_non_null(l.plan->refusal);
	assert_string_equal(l.plan->refusal, refusal);
	lifting_free(&l);
	buf_free(&sql);
}

static void what_is_doubtful_is_refused(void **state)
{
	(void)state;
	expect_refusal("select 1", ", 1", SQL_SPANS_MAX, "too long");
	expect_refusal("select a", ", a", SQL_PLAN_SHAPE_MAX / 3, "too long");
	expect_refusal("select a", "+a", SQL_PLAN_DEPTH_MAX, "nested too deeply");
	expect_refusal("select ", "(", SQL_PLAN_DEPTH_MAX, "nested too deeply");
	expect_refusal("select from from", "", 0, "libpg_query cannot parse it");
	expect_refusal("select \"current_query\"()", "", 0, "can see its own text");
}

static void a_parameter_that_the_planner_computes_with_is_refused(void **state)
{
	static const char *const refused[] = {"select a from t where b = 1 / $1", "select a from t where b ~ $1",
	                                      "select a from t where b = $1::text::int",
	                                      "select case when $1 then 1 / $2 end", "update t set a = -$1"};
	static const char *const allowed[] = {"select 1 / $1", "select a / $1 from t where b = any($2::int[])",
	                                      "select a from t where b like '%' || lower($1)", "call p($1 + 1)"};

	(void)state;
	for (size_t i = 0; i < lengthof(refused); i++)
		expect_refusal(refused[i], "", 0, SQL_PLAN_COMPUTES_PARAMETER);
	for (size_t i = 0; i < lengthof(allowed); i++) {
		struct lifting l = lift(allowed[i]);

		assert_null(l.plan->refusal);
		lifting_free(&l);
	}
}

static void bytes_that_a_parameter_would_hide_go_to_the_server(void **state)
{
	static const char *const hidden[] = {"select 'a'\n\v'b'", "select b'1'\v\n'0'", "select 'a' --\xff\n'b'",
	                                     "select '\xc3'\n'\xa9'", "select $\xff$a$\xff$"};
	static const char *const shown[] = {"select 'a'\n'b'", "select 'a\v\n\xff'", "select $q$\v\xff$q$"};

	(void)state;
	for (size_t i = 0; i < lengthof(hidden) + lengthof(shown); i++) {
		struct lifting l = lift(i < lengthof(hidden) ? hidden[i] : shown[i - lengthof(hidden)]);

		assert_int_equal(l.ok, i >= lengthof(hidden));
		lifting_free(&l);
	}
}

static void positions_lead_back_to_the_text(void **state)
{
	struct lifting l = lift("select 'žluť', -12345, oops");

	(void)state;
	assert_string_equal((const char *)buf_bytes(&l.body), "select $1, $2, oops");
	assert_int_equal(sql_lift_parameter_position(&l.lift, 2), 16);
	assert_int_equal(sql_lift_parameter_position(&l.lift, 3), 0);
	assert_int_equal(sql_lift_original_position(&l.lift, 12), 16);
	assert_int_equal(sql_lift_original_position(&l.lift, 16), 24);
	lifting_free(&l);
}

static bool admit_bytes(struct sql_bound *bound, uint16_t format, const char *value, size_t len, bool raise)
{
	struct buf arguments = {0};

	put_u16(&arguments, 1);
	put_u16(&arguments, format);
	put_u16(&arguments, 1);
	put_u32(&arguments, (uint32_t)len);
	buf_add(&arguments, value, len);

	bool within = sql_bounds_admit(bound, (struct reader){buf_bytes(&arguments), buf_len(&arguments), false},
	                               (struct sql_dialect){0}, raise);
	buf_free(&arguments);
	return within;
}

static bool admit(struct sql_bound *bound, const char *value, bool raise)
{
	return admit_bytes(bound, 0, value, strlen(value), raise);
}

static void bounds_read_a_binary_integer(void **state)
{
	struct sql_bound bound = {0};

	(void)state;
	assert_false(admit_bytes(&bound, 1, "\0\0\x27\x10", 4, true));
	assert_true(admit_bytes(&bound, 1, "\xff\xff\x80\x01", 4, false));
	assert_false(admit_bytes(&bound, 1, "\0\0\x80\0", 4, false));
}

static void bounds_admit_only_what_fits_wherever_the_seen_value_does(void **state)
{
	/* Seen, within, beyond. */
	static const char *const cases[][3] = {
		{"abc", "žžž  ", "abcd"},      {"10000", "32767", "32768"},
		{"-32768", "-32767", "40000"}, {"10.000", "99.4", "99.999"},
		{"1.2345", "9", "100"},        {"1000000000", "2147483647", "2147483648"},
		{"0.10000", "-0.3", "0.999"},  {"1.0000000", "2", "Infinity"},
		{"abc\\", "a\\bc", "ab\\"},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		struct sql_bound bound = {0};

		assert_false(admit(&bound, cases[i][0], true));
		assert_true(admit(&bound, cases[i][1], false));
		assert_false(admit(&bound, cases[i][2], false));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(literals_are_lifted_where_allowed),
		cmocka_unit_test(a_number_has_the_narrowest_type),
		cmocka_unit_test(the_key_has_all_that_the_statement_has),
		cmocka_unit_test(what_is_doubtful_is_refused),
		cmocka_unit_test(a_parameter_that_the_planner_computes_with_is_refused),
		cmocka_unit_test(bytes_that_a_parameter_would_hide_go_to_the_server),
		cmocka_unit_test(positions_lead_back_to_the_text),
		cmocka_unit_test(bounds_read_a_binary_integer),
		cmocka_unit_test(bounds_admit_only_what_fits_wherever_the_seen_value_does),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	buf_cache_drain();
	return failed;
}
