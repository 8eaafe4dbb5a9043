#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/list.h"
#include "base/text.h"

#define BAD "\xEF\xBF\xBD"

static void test_validity(void **state)
{
	static const char *const invalid[] = {
		"\x80",         "\xC0\xAF",         "\xC3", "\xE0\x9F\xBF",    "\xED\xA0\x80",
		"\xE2\x82\x41", "\xF4\x90\x80\x80", "\xFF", "\xF0\x8F\xBF\xBF"};
	static const char valid[] = "a\xC2\x80\xED\x9F\xBF\xEE\x80\x80\xF4\x8F\xBF\xBF";

	(void)state;
	assert_true(text_is_utf8(valid, strlen(valid)));
	for (size_t i = 0; i < lengthof(invalid); i++)
		assert_false(text_is_utf8(invalid[i], strlen(invalid[i])));
}

static void test_clipping_keeps_characters_whole(void **state)
{
	static const char text[] = "a\xC3\xA9\xF0\x9F\x98\x80z";
	static const size_t expected[] = {0, 1, 1, 3, 3, 3, 3, 7, 8, 8};
	char copy[16];

	(void)state;
	for (size_t limit = 0; limit < lengthof(expected); limit++) {
		assert_int_equal(text_clip(text, strlen(text), limit), expected[limit]);
		assert_int_equal(text_copy_utf8(copy, limit + 1, text, strlen(text)), expected[limit]);
		assert_int_equal(strlen(copy), expected[limit]);
	}
	assert_int_equal(text_clip("\x80\x80\x80\x80\x80\x80", 6, 5), 5);
}

static void test_repair(void **state)
{
	struct buf out = {0};

	(void)state;
	text_add_utf8(&out, "x\xE9y\0\xC3\xA9\xE2\x82", 8);
	assert_string_equal(buf_string(&out), "x" BAD "y" BAD "\xC3\xA9" BAD BAD);
	buf_free(&out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_validity),
		cmocka_unit_test(test_clipping_keeps_characters_whole),
		cmocka_unit_test(test_repair),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
