#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/list.h"
#include "wire/build.h"
#include "wire/startup.h"

#define BODY(literal) literal, sizeof(literal) - 1

static struct buf packet;

static enum startup_kind parse(struct startup *startup, uint32_t code, const char *body, size_t len)
{
	buf_clear(&packet);
	put_u32(&packet, (uint32_t)len + 8);
	put_u32(&packet, code);
	buf_add(&packet, body, len);
	for (size_t part = 0; part < buf_len(&packet); part++)
		assert_int_equal(startup_parse(startup, buf_bytes(&packet), part), STARTUP_PARTIAL);
	return startup_parse(startup, buf_bytes(&packet), buf_len(&packet));
}

static void test_kinds(void **state)
{
	struct startup s;

	(void)state;
	assert_int_equal(parse(&s, 80877103, BODY("")), STARTUP_SSL_REQUEST);
	assert_int_equal(parse(&s, 80877103, BODY("x")), STARTUP_MALFORMED);
	assert_int_equal(parse(&s, 80877104, BODY("")), STARTUP_GSS_REQUEST);
	assert_int_equal(parse(&s, 80877102, BODY("12345678")), STARTUP_CANCEL_REQUEST);
	assert_int_equal(parse(&s, 80877102, BODY("1234567")), STARTUP_MALFORMED);
	assert_int_equal(parse(&s, 2 << 16, BODY("")), STARTUP_OLD_PROTOCOL);
	assert_int_equal(parse(&s, 4 << 16, BODY("\0")), STARTUP_UNKNOWN_PROTOCOL);
	assert_int_equal(parse(&s, 3 << 16, BODY("")), STARTUP_MALFORMED);
	assert_int_equal(parse(&s, 3 << 16, BODY("user\0a\0")), STARTUP_MALFORMED);
	assert_int_equal(parse(&s, 3 << 16, BODY("user\0a\0\0x")), STARTUP_MALFORMED);
	assert_int_equal(startup_parse(&s, (const uint8_t *)"\x16", 1), STARTUP_TLS_HANDSHAKE);
	assert_int_equal(startup_parse(&s, (const uint8_t *)"\0\0\0\7", 4), STARTUP_BAD_LENGTH);
	assert_int_equal(startup_parse(&s, (const uint8_t *)"\0\0\x27\x11", 4), STARTUP_BAD_LENGTH);
}

static void test_parameters_and_negotiation(void **state)
{
	static const char answer[] = "v\0\0\0\x13\0\3\0\2\0\0\0\1_pq_.x";
	struct startup s;
	struct buf out = {0};
	const char *name, *value;

	(void)state;
	assert_int_equal(parse(&s, 3 << 16 | 9, BODY("user\0a\0_pq_.x\0y\0k\0\0user\0b\0\0")), STARTUP_LOGIN);
	assert_string_equal(s.user, "b");
	assert_null(s.database);

	struct reader cursor = s.body;
	assert_true(startup_next_parameter(&cursor, &name, &value));
	assert_string_equal(name, "k");
	assert_string_equal(value, "");
	assert_false(startup_next_parameter(&cursor, &name, &value));
	assert_int_equal(startup_negotiate(&s, &out), 2);
	assert_int_equal(buf_len(&out), sizeof(answer));
	assert_memory_equal(buf_bytes(&out), answer, sizeof(answer));
	buf_free(&out);
}

static void test_options(void **state)
{
	static const char *const cases[][2] = {
		{" \t", ""},
		{"-c a=b  -cc=d=e\n--f-g=h-i --j=", "[a|b][c|d=e][f_g|h-i][j|]"},
		{"-c a=b\\ c\\\\ -c d=e\\", "[a|b c\\][d|e]"},
		{"-c", "?"},
		{"-c a", "?"},
		{"--=b", "?"},
		{"-e -c a=b -", "?[a|b]?"},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		char *copy = strdup(cases[i][0]), *cursor = copy;
		const char *name, *value;
		struct buf seen = {0};

		for (enum startup_option kind;
		     (kind = startup_next_option(&cursor, &name, &value)) != STARTUP_OPTION_END;) {
			if (kind == STARTUP_OPTION_SETTING)
				buf_printf(&seen, "[%s|%s]", name, value);
			else
				buf_add_text(&seen, "?");
		}
		assert_string_equal(buf_string(&seen), cases[i][1]);
		buf_free(&seen);
		free(copy);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_kinds),
		cmocka_unit_test(test_parameters_and_negotiation),
		cmocka_unit_test(test_options),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
