#include "base/list.h"
#include "base/text.h"
#include "sql/analysis.h"

#include <pg_query.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

static struct sql_scan scan;
static struct buf shown;

static struct sql_outline outline_of(const char *sql, struct sql_dialect dialect)
{
	sql_scan(&scan, sql, strlen(sql), dialect);
	return (struct sql_outline){scan.shape, scan.shape_len, dialect};
}

static struct sql_analysis analyse_in(const char *sql, struct sql_dialect dialect)
{
	struct sql_outline outline = outline_of(sql, dialect);

	buf_clear(&shown);
	return sql_analyse(outline, scan.truncated, &shown);
}

static struct sql_analysis analyse(const char *sql)
{
	return analyse_in(sql, (struct sql_dialect){0});
}

static const char *repeated(struct buf *sql, const char *start, const char *item, size_t len, const char *end)
{
	buf_clear(sql);
	buf_add_text(sql, start);
	while (buf_len(sql) < len)
		buf_add_text(sql, item);
	buf_add_text(sql, end);
	return buf_string(sql);
}

static void shown_text_has_no_value(void **state)
{
	static const char *const cases[][2] = {
		{"select  a,\n\tb from t where c = 5 and d = 'x';", "select a, b from t where c = $1 and d = $2"},
		{"/* a */ select/*b*/1 -- c", "select $1"},
		{"select $2, -1.5, a - 1, b'01', true, c is not true", "select $2, $3, a - $4, $5, $6, c is not true"},
		{"select 1 where a in (1, -2, 3) or b = array['x','y']",
	         "select $1 where a in ($2, ...) or b = array[$3, ...]"},
		{"select a in (1, 2 + b)", "select a in ($1, $2 + b)"},
		{"insert into t values (1, f(2)), (3, null), (5, 6) returning a",
	         "insert into t values ($1, f($2)), ... returning a"},
		{"call p(1, 'x')", "call p($1, $2)"},
		{"set search_path = secret, \"other\"", "set search_path = $1"},
		{"set local a.b to secret", "set local a.b to $1"},
		{"set a=-1", "set a=$1"},
		{"set a to default", "set a to default"},
		{"set role secret", "set role $1"},
		{"set role to secret", "set role to $1"},
		{"set session authorization secret", "set session authorization $1"},
		{"set time zone 'UTC'", "set time zone $1"},
		{"set transaction isolation level read committed", "set transaction isolation level read committed"},
		{"update t set a = b", "update t set a = b"},
		{"alter role r set x = secret", "alter role r set x = $1"},
		{"ALTER FUNCTION f() SET app.k = secret", "ALTER FUNCTION f() SET app.k = $1"},
		{"alter routine f set a to secret, \"secret\" set role secret set b = -1 stable",
	         "alter routine f set a to $1 set role $2 set b = $3 stable"},
		{"create or replace procedure p() set a.b = secret language sql as 'secret'",
	         "create or replace procedure p() set a.b = $1 language sql as $2"},
		{"create function f() returns void begin atomic update t set a = b; end",
	         "create function f() returns void begin atomic update t set a = b; end"},
		{"alter function f() set a.b = my secret", "alter function f() set a.b = $1"},
		{"alter subscription s set (slot_name = secret, streaming = on)",
	         "alter subscription s set (slot_name = $1, streaming = $2)"},
		{"create view v with (check_option = local) as select a = b",
	         "create view v with (check_option = $1) as select a = b"},
		{"create trigger g after insert on t execute function f(secret, 'secret')",
	         "create trigger g after insert on t execute function f($1, $2)"},
		{"alter role r password 'secret' valid until '2030-01-01'", "alter role r password $1 valid until $2"},
		{"create user r password \"secret\"", "create user r password $1"},
		{"create table t (password text default 'secret')", "create table t (password text default $1)"},
		{"create subscription s connection 'password=secret' publication p",
	         "create subscription s connection $1 publication p"},
		{"do $x$ begin raise 'secret'; end $x$", "do $1"},
		{"notify c, E'sec\\'ret'", "notify c, $1"},
		{"comment on table t is U&'secret'", "comment on table t is $1"},
		{"select date'2020-01-01'", "select date $1"},
		{"savepoint s1; release s1;; rollback to s1; rollback",
	         "savepoint $1; release $2; rollback to $3; rollback"},
		{"declare c1 cursor for select a", "declare $1 cursor for select a"},
		{"fetch 10 from c1", "fetch $1 from $2"},
		{"selec 'secret', 42", "selec $1, $2"},
		{"select 'it's a secret'", "select ..."},
		{"select 'my 'big secret' here'", "select ..."},
		{"select a /* secret", "select a ..."},
		{"select \"a\nb\", \xff", "select \"a\xef\xbf\xbd"
	                                  "b\", \xef\xbf\xbd"},
		{"", ""},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		analyse(cases[i][0]);
		assert_string_equal(buf_string(&shown), cases[i][1]);
	}
}

static void fingerprints_are_the_librarys(void **state)
{
	static const char *const statements[] = {
		"select a from t where b = 5 and c in ('x', 'y') /* c */",
		"insert into t values (1, 'a'), (2, 'b')",
		"update t set a = -1.5 where b = $1",
		"call p(7)",
		"set application_name = 'x'",
		"begin",
		"copy t from stdin",
	};

	(void)state;
	for (size_t i = 0; i < lengthof(statements); i++) {
		PgQueryFingerprintResult expected = pg_query_fingerprint(statements[i]);
		struct sql_analysis analysis = analyse(statements[i]);

		assert_true(analysis.parsed);
		assert_int_equal(analysis.fingerprint, expected.fingerprint);
		pg_query_free_fingerprint_result(expected);
	}
}

static void statements_group_by_what_they_do(void **state)
{
	static const struct {
		const char *a, *b;
		bool same;
	} cases[] = {
		{"select a from t where b = 1", "SELECT a FROM t WHERE b = $1", true},
		{"select 1 where a in (1)", "select 1 where a in (1, 2, 3)", true},
		{"call p(1)", "call p($1)", true},
		{"call p(1)", "call q(1)", false},
		{"set a = 1", "set a to b, c", true},
		{"set a = 1", "set b = 1", false},
		{"savepoint a", "savepoint b", true},
		{"rollback to a", "rollback to savepoint b", true},
		{"declare a cursor for select x", "declare b cursor for select x", true},
		{"fetch 5 from a", "fetch 50 from b", true},
		{"close a", "close b", true},
		{"deallocate a", "deallocate b", true},
		{"delete from t where current of a", "delete from t where current of b", true},
		{"prepare transaction 'a'", "prepare transaction 'b'", true},
		{"notify c, 'a'", "notify c, 'b'", true},
		{"alter role r password 'a'", "alter role r password 'b'", true},
		{"execute a(1)", "execute a(2)", true},
		{"execute a(1)", "execute b(1)", false},
		{"selec 1", "selec  2 -- c", true},
		{"selec 1", "selec a", false},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		if ((analyse(cases[i].a).fingerprint == analyse(cases[i].b).fingerprint) != cases[i].same)
			fail_msg("%s | %s", cases[i].a, cases[i].b);
	}
}

static void other_encodings_give_utf8(void **state)
{
	(void)state;
	assert_true(analyse_in("select \x95\x5c, E'\x95\x5c', 'secret'", (struct sql_dialect){SQL_ENCODING_SJIS, false})
	                    .parsed);
	assert_string_equal(buf_string(&shown), "select \xef\xbf\xbd, $1, $2");
	analyse_in("select \x81\x30\x81\x30x", (struct sql_dialect){SQL_ENCODING_GB18030, false});
	assert_string_equal(buf_string(&shown), "select \xef\xbf\xbdx");
	assert_true(analyse_in("select 'a\\' secret'", (struct sql_dialect){SQL_ENCODING_UTF8, true}).parsed);
	assert_string_equal(buf_string(&shown), "select $1");
}

static void long_texts_are_bounded(void **state)
{
	struct buf sql = {0};

	(void)state;
	assert_true(analyse(repeated(&sql, "select ", "\xe2\x82\xac\xe2\x82\xac, ", 20000, "a")).parsed);
	assert_in_range(buf_len(&shown), SQL_SHOWN_MAX - 3, SQL_SHOWN_MAX);
	assert_true(text_is_utf8(buf_bytes(&shown), buf_len(&shown)));

	struct sql_analysis first = analyse(repeated(&sql, "insert into t values ", "(1, 'a'), ", 500000, "(1, 'a')"));
	assert_string_equal(buf_string(&shown), "insert into t values ($1, $2), ...");
	assert_false(first.parsed);
	for (size_t spaces = 1; spaces < 12; spaces++) {
		const char *start = &"            insert into t values "[spaces];

		assert_int_equal(analyse(repeated(&sql, start, "(2, 'b'),", 300000, "(1, 'a')")).fingerprint,
		                 first.fingerprint);
	}
	buf_free(&sql);
}

static void *analyse_deep_trees(void *parsed)
{
	static const char *const chains[] = {"+a", "::a", " union select", "||a", " isnull", " join a using(a)"};
	struct buf sql = {0};

	for (size_t i = 0; i < lengthof(chains); i++) {
		const char *start = strstr(chains[i], "join") ? "select from a" : "select a";

		*(size_t *)parsed += analyse(repeated(&sql, start, chains[i], SQL_SHAPE_MAX - 32, "")).parsed;
	}
	buf_free(&sql);
	buf_cache_drain();
	return NULL;
}

static void the_deepest_trees_fit_a_quarter_of_the_stack(void **state)
{
	pthread_attr_t attributes;
	pthread_t thread;
	size_t parsed = 0;

	(void)state;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SQL_ANALYSIS_STACK / 4);
	assert_int_equal(pthread_create(&thread, &attributes, analyse_deep_trees, &parsed), 0);
	pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
	assert_int_equal(parsed, 6);
}

static void statements_split_where_the_server_does(void **state)
{
	static const char *const expected[] = {
		"select a",
		"create rule r as on insert to t do (select b; select c)",
		"create function f() begin atomic select case when a then b end; select d; end",
		"select \";\"",
	};
	struct buf sql = {0};
	struct sql_outline statement;

	(void)state;
	for (size_t i = 0; i < lengthof(expected); i++)
		buf_printf(&sql, "; /* ; */ %s ;", expected[i]);

	struct sql_outline rest = outline_of(buf_string(&sql), (struct sql_dialect){0});
	for (size_t i = 0; i < lengthof(expected); i++) {
		assert_true(sql_outline_statement(&rest, &statement));
		assert_int_equal(statement.len, strlen(expected[i]));
		assert_memory_equal(statement.bytes, expected[i], statement.len);
	}
	assert_false(sql_outline_statement(&rest, &statement));
	buf_free(&sql);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shown_text_has_no_value),
		cmocka_unit_test(fingerprints_are_the_librarys),
		cmocka_unit_test(statements_group_by_what_they_do),
		cmocka_unit_test(other_encodings_give_utf8),
		cmocka_unit_test(long_texts_are_bounded),
		cmocka_unit_test(the_deepest_trees_fit_a_quarter_of_the_stack),
		cmocka_unit_test(statements_split_where_the_server_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
