#include "config_files.h"

#include <stdlib.h>

static void test_every_key_is_read(void **state)
{
	static const char text[] = "Fingerprint=00000000000000fF application='it''s me' tag=route:/a:b database=d\n"
				   "user = u max_active=3 max_rate=0.5 timeout=1.5 action=block mode=WARN expires=60";
	struct config_rule *rule = config_rule_parse("slow", text, &load_error);

	(void)state;
	assert_non_null(rule);
	assert_string_equal(rule->name, "slow");
	assert_string_equal(rule->definition, text);
	assert_true(rule->has_fingerprint && rule->block && rule->warn);
	assert_int_equal(rule->fingerprint, 255);
	assert_string_equal(rule->application, "it's me");
	assert_string_equal(rule->tag_key, "route");
	assert_string_equal(rule->tag_value, "/a:b");
	assert_string_equal(rule->database, "d");
	assert_string_equal(rule->user, "u");
	assert_int_equal(rule->max_active, 3);
	assert_true(rule->max_rate == 0.5);
	assert_int_equal(rule->timeout, 1500000);
	assert_int_equal(rule->expires, 60 * USEC_PER_SEC);
	free(rule);
}

static void test_bad_definitions_name_their_cause(void **state)
{
	static const char *const cases[][2] = {
		{"", "a rule needs max_active"},
		{"user=u expires=5 mode=enforce", "a rule needs max_active"},
		{"usr=u action=block", "did you mean \"user\"?"},
		{"user=a user=b action=block", "user is given twice"},
		{"user='' action=block", "user has no value"},
		{"user='u action=block", "no closing quote"},
		{"fingerprint=12 action=block", "16 hex digits"},
		{"tag=reports action=block", "key:value"},
		{"tag=a: action=block", "key:value"},
		{"max_active=0", "from 1 to"},
		{"max_rate=0", "statements a second"},
		{"max_rate=nan", "statements a second"},
		{"max_rate=5/s", "statements a second"},
		{"timeout=0", "more than 0 seconds"},
		{"timeout=5s", "no unit"},
		{"action=allow", "expected block"},
		{"mode=off", "expected enforce or warn"},
		{"action=block ; user=u", "a comment needs a line of its own"},
		{"user=a; action=block", "a comment needs a line of its own"},
	};
	char long_text[CONFIG_RULE_DEFINITION_MAX + 2] = "";

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		assert_null(config_rule_parse("r", cases[i][0], &load_error));
		assert_refused(NULL, cases[i][1]);
	}
	memset(long_text, 'x', sizeof(long_text) - 1);
	assert_null(config_rule_parse("r", long_text, &load_error));
	assert_refused(NULL, "exceeds 2000 bytes");
	assert_null(config_rule_parse(long_text, "mode=warn", &load_error));
	assert_null(config_rule_parse("a\nb", "mode=warn", &load_error));
	assert_refused(NULL, "printable text");
}

static void test_section_fills_the_snapshot_and_outlives_a_set(void **state)
{
	const struct config *first = load_ini("[pgbouncer]\n[rules]\na = timeout=1\nb = mode=warn\na = max_active=2 ");
	const struct config *config = loaded(config_set(first, "pool_mode", "statement", &load_error));
	const struct config_rule *b = config->rules, *a = b->hh.next;

	(void)state;
	config_drop(first);
	assert_int_equal(HASH_COUNT(config->rules), 2);
	assert_true(b->warn && !b->has_fingerprint && !b->user && !b->tag_key);
	assert_string_equal(a->definition, "max_active=2");
	assert_int_equal(a->timeout, 0);
	config_drop(config);
	assert_refused(try_files(STRINGS("a.ini", "[rules]\n\nr = user=u"), NULL), "a.ini:3: rule \"r\": a rule needs");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_key_is_read),
		cmocka_unit_test(test_bad_definitions_name_their_cause),
		cmocka_unit_test(test_section_fills_the_snapshot_and_outlives_a_set),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
