#include "sql/effects.h"

#include "base/list.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

static const struct sql_dialect plain;

static void describe(void *context, const struct sql_effect *effect)
{
	static const char *const actions[] = {
		"set",       "local",          "builtin",   "computed", "dynamic",    "reset",          "reset-local",
		"reset-all", "discard",        "prepare",   "execute",  "deallocate", "deallocate-all", "hold",
		"release",   "code-statement", "any-local", "list",     "currval"};
	static const char *const held[] = {"temp", "listen", "lock", "cursor", [8] = "seed", "opaque"};
	struct buf *out = context;

	buf_printf(out, "%s%u:%s", buf_len(out) ? " " : "", effect->statement, actions[effect->action]);
	if (effect->name)
		buf_printf(out, "(%s)", effect->name);
	if (effect->held)
		buf_printf(out, "(%s)", held[__builtin_ctz(effect->held / SQL_EFFECT_TEMP)]);
}

static bool bound(void *context, uint32_t number, const char **value, size_t *len)
{
	static const char *const values[] = {"App.User", "t", "f"};

	(void)context;
	if (number < 1 || number > lengthof(values))
		return false;
	*value = values[number - 1];
	*len = strlen(*value);
	return true;
}

static const char *const examples[][2] = {
	{"select 1; update t set a = 1; alter role r set work_mem = 1; set transaction read only", ""},
	{"select 'set a.b = 1', \"listen\" /* ; set x = 1 */; set constraints all deferred", ""},
	{"SET Work_Mem TO 1;; set session \"A\".b = 2", "0:set(work_mem) 1:set(a.b)"},
	{"set local work_mem = 1; set local.x = 1; set session.y = 1",
         "0:local(work_mem) 1:set(local.x) 2:set(session.y)"},
	{"set time zone 'UTC'; set time zone local; set names; set schema 'a'; set xml option content",
         "0:set(timezone) 1:reset(timezone) 2:reset(client_encoding) 3:set(search_path) 4:set(xmloption)"},
	{"set role none; set session session authorization x; set session authorization default",
         "0:set(role) 1:set(session_authorization) 1:set(role) 2:reset(session_authorization) 2:reset(role)"},
	{"set session characteristics as transaction isolation level read committed, read only",
         "0:set(default_transaction_isolation) 0:set(default_transaction_read_only)"},
	{"set sort_mem to default; reset all; reset a.b; discard all; discard temp",
         "0:reset(work_mem) 1:reset-all 2:reset(a.b) 3:discard 4:release"},
	{"set local a.b to default; do 'begin reset all; set local c.d = default; end'",
         "0:reset-local(a.b) 1:builtin 1:builtin 1:local(c.d)"},
	{"set U&\"\\0061\" = 1; set U&\"app.!0074\" UESCAPE '!' = 7", "0:set(a) 1:set(app.t)"},
	{"select set_config(('a.b'),('7'),('FALSE')), set_config(('c.d'::varchar),('7'),('TRUE'::boolean))",
         "0:set(a.b) 0:local(c.d)"},
	{"select set_config(cast('a.' as text) || 'b', '', false), (42::bigint).pg_advisory_lock",
         "0:set(a.b) 0:hold(lock)"},
	{"alter table z alter a type int using set_config('a.b', '7', false)::int", "0:set(a.b)"},
	{"alter table z alter a set default set_config('a.b', '7', false)", ""},
	{"create collation pg_temp.c (locale = 'C'); create table db.pg_temp.x(); create domain U&\"pg\\005ftemp\".d "
         "int",
         "0:hold(temp) 1:hold(temp) 2:hold(temp)"},
	{"do $$ declare reset bool; listen int; begin reset := true; listen = 1; end $$", "0:builtin"},
	{"do $$ begin deallocate q; execute 'prepare p as select 1'; end $$",
         "0:builtin 0:code-statement(q) 0:code-statement(p)"},
	{"select setseed(0.5); set seed = 0; load 'x'; select dblink_connect('')",
         "0:hold(seed) 1:hold(seed) 2:hold(opaque) 3:hold(opaque)"},
	{"select lastval(), pg_catalog.currval('s'); table pg_prepared_statements",
         "0:currval(lastval) 0:currval(currval) 1:list"},
	{"select pg_catalog.set_config('A.b'::text, f(1, 2), false), \"set_config\"($$c.d$$, '', true)",
         "0:set(a.b) 0:local(c.d)"},
	{"select set_config($1, '', $2), set_config($1, '', $3), set_config($4, '', $3)",
         "0:local(app.user) 0:set(app.user) 0:computed"},
	{"select set_config('a.' || x, '', false), set_config(k, v, true), set_config('a.b', '', true and x)",
         "0:computed 0:any-local 0:set(a.b)"},
	{"select set_config('a.b', set_config('c.d', '', false), false)", "0:set(a.b) 0:set(c.d)"},
	{"select set_config(name, 'x', false) from pg_settings; update pg_settings set setting = '1'",
         "0:builtin 1:builtin"},
	{"with a as (select 1) update pg_settings set setting = '1'; explain analyze update only "
         "pg_catalog.pg_settings "
         "set setting = '1'; create rule r as on update to t do select * from pg_settings; table pg_settings",
         "0:builtin 1:builtin"},
	{"insert into t values (1) on conflict (a) do update set b = (select count(*) from pg_settings)", ""},
	{"select U&\"set_config\"('a.b', '', false), u&\"pg_advisory_lock\"(1)", "0:set(a.b) 0:hold(lock)"},
	{"prepare p(int) as select pg_advisory_lock($1); execute P(1); explain (analyze) execute \"Q\"",
         "0:prepare(p) 1:execute(p) 2:execute(Q)"},
	{"create table t as execute p; prepare transaction 'x'; grant execute on function set_config(text) to r",
         "0:execute(p)"},
	{"deallocate p; deallocate prepare q; deallocate prepare; deallocate prepare all",
         "0:deallocate(p) 1:deallocate(q) 2:deallocate(prepare) 3:deallocate-all"},
	{"create temp table t(); create or replace temporary view v as select 1; create table pg_temp.t()",
         "0:hold(temp) 1:hold(temp) 2:hold(temp)"},
	{"select 1 into temp t; select 1 into pg_temp.t; create function pg_temp.f() returns int return 1",
         "0:hold(temp) 1:hold(temp) 2:hold(temp)"},
	{"create temp table t() on commit drop; insert into temp values (1); select 1 into temp from t", ""},
	{"create table temp(a int); select * from pg_temp.t; create view v as select pg_advisory_lock(1)", ""},
	{"listen a; select pg_try_advisory_lock(1), pg_advisory_xact_lock(2); declare c cursor with hold for select 1",
         "0:hold(listen) 1:hold(lock) 2:hold(cursor)"},
	{"declare c cursor without hold for with hold as (select 1) select 1", ""},
	{"unlisten *; close all; drop table t; select pg_advisory_unlock(1)",
         "0:release 1:release 2:release 3:release"},
	{"create function f() returns int begin atomic select case when true then 1 end; select 2; end; reset a.b",
         "1:reset(a.b)"},
	{"create rule r as on insert to t do (select 1; select 2); reset a.b", "1:reset(a.b)"},
	{"do $$ begin if true then set a.b = 1; end if; perform set_config('c.d', '', false); update t set a = 1; "
         "execute format('set e.f = %L', 1); execute q; create temp table t(); end $$; listen a",
         "0:builtin 0:set(a.b) 0:set(c.d) 0:dynamic 0:set(e.f) 0:dynamic 0:hold(temp) 1:hold(listen)"},
};

static void test_examples(void **state)
{
	(void)state;
	for (size_t i = 0; i < lengthof(examples); i++) {
		const char *text = examples[i][0];
		struct buf found = {0};

		sql_effects_visit(text, strlen(text), plain,
		                  &(struct sql_visitor){.visit = describe, .bound = bound, .context = &found});
		assert_string_equal(buf_string(&found), examples[i][1]);
		assert_int_equal((sql_effects(text, strlen(text), plain) & ~SQL_EFFECT_CREATE) != 0,
		                 buf_len(&found) != 0);
		buf_free(&found);
	}
}

static void test_effects_of_what_is_prepared(void **state)
{
	static const char text[] = "prepare p(int) as select pg_advisory_lock($1)";
	struct buf found = {0};

	(void)state;
	sql_effects_visit(text, strlen(text), plain,
	                  &(struct sql_visitor){.visit = describe, .context = &found, .prepared = true});
	assert_string_equal(buf_string(&found), "0:hold(lock)");
	buf_free(&found);
}

static uint16_t flags(const char *text, struct sql_dialect dialect)
{
	return sql_effects(text, strlen(text), dialect);
}

static void test_lone_rename(void **state)
{
	(void)state;
	assert_int_equal(flags("SET application_name='a';", plain), SQL_EFFECT_RENAME);
	assert_int_equal(flags("set application_name = 'a'; select 1", plain), SQL_EFFECT_SETTING);
	assert_int_equal(flags("set local application_name = 'a'", plain), SQL_EFFECT_SETTING);
}

static void test_dialect_decides_where_a_string_ends(void **state)
{
	static const char text[] = "select 'a\\'; listen x; --'";

	(void)state;
	assert_int_equal(flags(text, plain), SQL_EFFECT_LISTEN);
	assert_int_equal(flags(text, (struct sql_dialect){.backslash_escapes = true}), 0);
}

/* The cached flags decide whether the details are read at all, so they must never miss one. */
static void test_flags_cover_the_details_of_spliced_texts(void **state)
{
	unsigned seed = 1;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		struct buf text = {0};
		struct buf found = {0};

		for (int piece = 0; piece < 3; piece++) {
			const char *source = examples[(size_t)rand_r(&seed) % lengthof(examples)][0];
			size_t from = rand_r(&seed) % 2 ? 0 : (size_t)rand_r(&seed) % strlen(source);

			buf_add(&text, source + from, 1 + (size_t)rand_r(&seed) % (strlen(source) - from));
		}

		const char *bytes = (const char *)buf_bytes(&text);
		sql_effects_visit(bytes, buf_len(&text), plain,
		                  &(struct sql_visitor){.visit = describe, .bound = bound, .context = &found});
		assert_true(!buf_len(&found) || sql_effects(bytes, buf_len(&text), plain));
		buf_free(&text);
		buf_free(&found);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_examples),
		cmocka_unit_test(test_effects_of_what_is_prepared),
		cmocka_unit_test(test_lone_rename),
		cmocka_unit_test(test_dialect_decides_where_a_string_ends),
		cmocka_unit_test(test_flags_cover_the_details_of_spliced_texts),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	buf_cache_drain();
	return failed;
}
