/* The look-ahead finds one whole statement, the start of one, or anything else, and reads only what has arrived. */
#include "base/list.h"
#include "query/lookahead.h"
#include "wire/build.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

#define MESSAGE(letter, type, body) \
	{ \
		letter, type, body, sizeof(body) - 1 \
	}

static const struct {
	char letter, type;
	const char *body;
	size_t len;
} messages[] = {
	MESSAGE('Q', 'Q', "select 1\0"),
	MESSAGE('P', 'P', "s\0select 1\0\0\0"),
	MESSAGE('D', 'D', "Ss\0"),
	MESSAGE('B', 'B', "\0s\0\0\0\0\0\0\0"),
	MESSAGE('d', 'D', "P\0"),
	MESSAGE('E', 'E', "\0\0\0\0\0"),
	MESSAGE('H', 'H', ""),
	MESSAGE('S', 'S', ""),
	MESSAGE('X', 'X', ""),
	MESSAGE('C', 'C', "Ss\0"),
	MESSAGE('o', 'B', "\0other\0\0\0\0\0\0\0"), /* another statement */
	MESSAGE('n', 'B', "p\0s\0\0\0\0\0\0\0"),    /* a named portal */
	MESSAGE('l', 'E', "\0\0\0\0\1"),            /* a limit on the rows */
	MESSAGE('m', 'P', "s"),                     /* malformed */
};

static struct buf conversation(const char *letters)
{
	struct buf out = {0};

	for (; *letters; letters++) {
		size_t i = 0;

		while (messages[i].letter != *letters)
			i++;

		size_t mark = message_begin(&out, (uint8_t)messages[i].type);
		buf_add(&out, messages[i].body, messages[i].len);
		message_end(&out, mark);
	}
	return out;
}

/* From a copy of exactly that size, so that a sanitizer sees any read past it. */
static enum lookahead_verdict verdict_of(const struct buf *bytes, size_t len, struct lookahead *ahead)
{
	uint8_t *copy = malloc(len);

	assert_non_null(copy);
	memcpy(copy, buf_bytes(bytes), len);

	enum lookahead_verdict verdict = lookahead_read(ahead, copy, len);
	free(copy);
	return verdict;
}

static void test_one_statement_is_found_only_when_it_is_whole(void **state)
{
	static const char *const whole[] = {"Q", "PS", "PDS", "PBES", "PDBdES", "BES", "BdEHS", "DBES"};

	(void)state;
	for (size_t i = 0; i < lengthof(whole); i++) {
		struct buf bytes = conversation(whole[i]);
		size_t size = buf_len(&bytes);
		struct lookahead ahead;

		for (size_t len = 1; len < size; len++)
			assert_int_not_equal(verdict_of(&bytes, len, &ahead), AHEAD_ONE_STATEMENT);
		buf_add(&bytes, "Q\0\0", 3);
		assert_int_equal(verdict_of(&bytes, buf_len(&bytes), &ahead), AHEAD_ONE_STATEMENT);
		assert_int_equal(ahead.size, size);
		assert_int_equal(ahead.statement == NULL, *whole[i] == 'Q');
		assert_int_equal(ahead.parses, strchr(whole[i], 'P') != NULL);
		assert_int_equal(ahead.describes_statement, strchr(whole[i], 'D') != NULL);
		assert_int_equal(ahead.describes_portal, strchr(whole[i], 'd') != NULL);
		assert_int_equal(ahead.executes, strchr(whole[i], 'E') != NULL);
		assert_int_equal(ahead.flushes, strchr(whole[i], 'H') != NULL);
		buf_free(&bytes);
	}
}

static void expect_all(const char *const *list, size_t count, enum lookahead_verdict verdict)
{
	for (size_t i = 0; i < count; i++) {
		struct buf bytes = conversation(list[i]);

		if (verdict_of(&bytes, buf_len(&bytes), &(struct lookahead){0}) != verdict)
			fail_msg("%s", list[i]);
		buf_free(&bytes);
	}
}

static void test_a_start_is_unfinished(void **state)
{
	static const char *const starts[] = {"P", "PB", "PBd", "PBE", "PBEH", "B"};

	(void)state;
	expect_all(starts, lengthof(starts), AHEAD_UNFINISHED);
}

static void test_anything_else_is_other(void **state)
{
	static const char *const others[] = {"PDH",  "PBS",  "PBEBES", "PPS", "PoES", "PnES",
	                                     "PBlS", "PBEQ", "PCS",    "mS",  "ES"};

	(void)state;
	expect_all(others, lengthof(others), AHEAD_OTHER);
}

static void test_a_terminate_counts_only_as_a_whole_message(void **state)
{
	struct buf bytes = conversation("QPX");

	(void)state;
	for (size_t len = 1; len <= buf_len(&bytes); len++)
		assert_int_equal(lookahead_finds_terminate(buf_bytes(&bytes), len), len == buf_len(&bytes));
	buf_free(&bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(test_one_statement_is_found_only_when_it_is_whole),
	                                   cmocka_unit_test(test_a_start_is_unfinished),
	                                   cmocka_unit_test(test_anything_else_is_other),
	                                   cmocka_unit_test(test_a_terminate_counts_only_as_a_whole_message)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
