#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"

static void test_content_survives_any_mix_of_adding_and_consuming(void **state)
{
	(void)state;
	struct buf buf = {0};
	size_t added = 0, consumed = 0;
	uint32_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		seed = seed * 1664525 + 1013904223;
		size_t size = 1 + (seed >> 8) % (round % 100 ? 700 : 600000);
		uint8_t *room = buf_reserve(&buf, size);

		assert_non_null(room);
		for (size_t i = 0; i < size; i++)
			room[i] = (uint8_t)(added++ % 251);
		buf.tail += (uint32_t)size;

		size_t taken = (seed >> 4) % (buf_len(&buf) + 1), wrong = 0;
		for (size_t i = 0; i < taken; i++)
			wrong += buf_bytes(&buf)[i] != consumed++ % 251;
		assert_int_equal(wrong, 0);
		buf_consume(&buf, taken);
		assert_int_equal(buf_len(&buf), added - consumed);
	}
	buf_free(&buf);
}

static void test_consumed_room_is_used_again(void **state)
{
	(void)state;
	struct buf buf = {0};

	buf_add_text(&buf, "kept");
	uint32_t cap = buf.cap;
	for (int i = 0; i < 10000; i++) {
		buf_add_text(&buf, "kept");
		buf_consume(&buf, 4);
	}
	assert_int_equal(buf.cap, cap);
	assert_string_equal(buf_string(&buf), "kept");
	buf_free(&buf);
}

static void test_empty_buf_holds_no_memory(void **state)
{
	(void)state;
	struct buf buf = {0};

	buf_add(&buf, NULL, 0);
	assert_null(buf_bytes(&buf));
	assert_string_equal(buf_string(&buf), "");
	buf_free(&buf);
	assert_null(buf.data);
	assert_int_equal(buf_len(&buf), 0);
}

static void test_printf_grows_and_leaves_out_the_terminator(void **state)
{
	(void)state;
	struct buf buf = {0};

	buf_printf(&buf, "%d:", 42);
	buf_printf(&buf, "%1000s", "end");
	assert_int_equal(buf_len(&buf), 1003);
	assert_memory_equal(buf_bytes(&buf), "42: ", 4);
	assert_string_equal(buf_string(&buf) + 1000, "end");
	buf_free(&buf);
}

static void test_failure_sticks_until_cleared(void **state)
{
	(void)state;
	struct buf buf = {0};

	buf_add_text(&buf, "before");
	assert_null(buf_reserve(&buf, BUF_MAX));
	assert_null(buf_reserve(&buf, SIZE_MAX));
	buf_add_text(&buf, "after");
	assert_true(buf.failed);
	assert_null(buf_string(&buf));

	buf_clear(&buf);
	buf_add_text(&buf, "again");
	assert_string_equal(buf_string(&buf), "again");
	buf_free(&buf);
}

static void test_a_thread_keeps_few_of_the_small_blocks_that_it_frees(void **state)
{
	(void)state;
	static struct buf bufs[2000];

	buf_cache_drain();

	size_t before = mallinfo2().uordblks;
	for (size_t i = 0; i < 2000; i++)
		buf_add(&bufs[i], "x", 1);
	for (size_t i = 0; i < 2000; i++)
		buf_free(&bufs[i]);
	assert_in_range(mallinfo2().uordblks, 0, before + 80000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_content_survives_any_mix_of_adding_and_consuming),
		cmocka_unit_test(test_consumed_room_is_used_again),
		cmocka_unit_test(test_empty_buf_holds_no_memory),
		cmocka_unit_test(test_printf_grows_and_leaves_out_the_terminator),
		cmocka_unit_test(test_failure_sticks_until_cleared),
		cmocka_unit_test(test_a_thread_keeps_few_of_the_small_blocks_that_it_frees),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	buf_cache_drain();
	return failed;
}
