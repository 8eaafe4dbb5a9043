#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "admin/command.h"
#include "base/list.h"

static struct command command;

static bool parse(const char *text)
{
	return command_parse(&command, text, strlen(text));
}

static void accepts_each_form(void **state)
{
	static const struct {
		const char *text;
		enum verb verb;
		const char *name, *value;
	} cases[] = {
		{" show\tPools ;\n", VERB_SHOW, "Pools", ""},
		{"SELECT \"version\"", VERB_SHOW, "version", ""},
		{"/* c */ show a -- b", VERB_SHOW, "a", ""},
		{"select a, \"b\" from c where a >= -1.5 group by a", VERB_SHOW, "c", ""},
		{"pause", VERB_PAUSE, "", ""},
		{"PAUSE \"my \"\"db\";", VERB_PAUSE, "my \"db", ""},
		{"kill_client 17", VERB_KILL_CLIENT, "17", ""},
		{"set a=1", VERB_SET, "a", "1"},
		{"SET a TO 'it''s'", VERB_SET, "a", "it's"},
		{"SET a = ''", VERB_SET, "a", ""},
		{"reset queries", VERB_RESET, "queries", ""},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		assert_true(parse(cases[i].text));
		assert_int_equal(command.verb, cases[i].verb);
		assert_string_equal(command.name, cases[i].name);
		assert_string_equal(command.value, cases[i].value);
	}
}

static void reads_order_and_limit(void **state)
{
	(void)state;
	assert_true(parse("SHOW QUERIES"));
	assert_true(command.selection.limit == SIZE_MAX);
	assert_true(parse("show queries order by calls asc limit 0;"));
	assert_string_equal(command.selection.order_by, "calls");
	assert_int_equal(command.selection.direction, DIRECTION_UP);
	assert_int_equal(command.selection.limit, 0);
	assert_true(parse("SHOW QUERY_TREND 00ff LIMIT 9223372036854775807"));
	assert_string_equal(command.selection.fingerprint, "00ff");
	assert_int_equal(command.selection.limit, INT64_MAX);
}

static void refuses_the_rest(void **state)
{
	static const char *const cases[] = {
		"",
		";",
		"show",
		"show a;;",
		"show a; show b",
		"select version()",
		"reload x",
		"pause a b",
		"pause \"\"",
		"pause \"a",
		"pause 'a'",
		"set a",
		"set a=",
		"set a=1.5",
		"set a='x",
		"show a /* b",
		"show a where b",
		"show a where b = 1 or c = 2",
		"show a group b",
		"select a, from b",
		"show a order calls",
		"show a limit",
		"show a limit -1",
		"show a limit x",
		"show a limit 9223372036854775808",
		"reset",
		"\"show\" a",
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		if (parse(cases[i]))
			fail_msg("accepted: %s", cases[i]);
	}
	assert_false(command_parse(&command, "pause \"a\0b\"", 11));
}

static void has_a_length_limit(void **state)
{
	char text[COMMAND_MAX + 1] = "pause ";

	(void)state;
	memset(text + 6, 'x', sizeof text - 6);
	assert_true(command_parse(&command, text, COMMAND_MAX));
	assert_int_equal(strlen(command.name), COMMAND_MAX - 6);
	assert_false(command_parse(&command, text, COMMAND_MAX + 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(accepts_each_form),
		cmocka_unit_test(reads_order_and_limit),
		cmocka_unit_test(refuses_the_rest),
		cmocka_unit_test(has_a_length_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
