#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "wire/build.h"
#include "wire/reader.h"

#define assert_built(buf, literal) \
	do { \
		assert_int_equal(buf_len(buf), sizeof(literal) - 1); \
		assert_memory_equal(buf_bytes(buf), literal, sizeof(literal) - 1); \
		buf_free(buf); \
	} while (0)

static struct reader over(const char *bytes, size_t len)
{
	return (struct reader){(const uint8_t *)bytes, len, false};
}

static void test_fields_are_read_in_network_order(void **state)
{
	(void)state;
	struct reader r = over("\xff\x01\x02\x80\0\0\x03text", 12);

	assert_int_equal(read_u8(&r), 0xff);
	assert_int_equal(read_u16(&r), 0x102);
	assert_int_equal(read_u32(&r), 0x80000003);
	assert_false(read_done(&r));
	assert_string_equal(read_string(&r), "text");
	assert_true(read_done(&r));
}

static void test_reading_past_the_end_sticks(void **state)
{
	(void)state;
	struct reader short_number = over("abc", 3), open_string = over("abc", 3), wrapping = over("abc", 3);

	assert_int_equal(read_u32(&short_number), 0);
	assert_int_equal(read_u8(&short_number), 0);
	assert_string_equal(read_string(&open_string), "");
	assert_null(read_bytes(&wrapping, SIZE_MAX));
	assert_true(short_number.failed && open_string.failed && wrapping.failed);
}

static void test_framing_at_every_prefix(void **state)
{
	(void)state;
	const uint8_t stream[] = "Q\0\0\0\7ab\0S";
	struct message m = {0};

	for (size_t len = 0; len < sizeof stream; len++) {
		enum framing expected = len < 5 ? FRAME_NO_HEADER : len < 8 ? FRAME_PARTIAL : FRAME_WHOLE;

		assert_int_equal(message_frame(&m, stream, len, 7), expected);
	}
	assert_int_equal(m.type, 'Q');
	assert_int_equal(message_body(&m).left, 3);
	assert_int_equal(message_frame(&m, stream, 5, 6), FRAME_BAD_LENGTH);
	assert_int_equal(message_frame(&m, (const uint8_t *)"Q\0\0\0\3", 5, INT32_MAX), FRAME_BAD_LENGTH);
	assert_int_equal(message_frame(&m, (const uint8_t *)"Q\xff\xff\xff\xff", 5, INT32_MAX), FRAME_BAD_LENGTH);
}

static void test_error_fields(void **state)
{
	(void)state;
	const char body[] = "SERROR\0C22012\0Mcut";

	assert_string_equal(error_field(over(body, sizeof body), 'C'), "22012");
	assert_null(error_field(over(body, sizeof body), 'D'));
	assert_null(error_field(over(body, sizeof body - 1), 'M'));
}

static void test_builders(void **state)
{
	(void)state;
	struct buf out = {0};

	build_empty(&out, 'S');
	build_ready(&out, 'T');
	build_text(&out, 'Q', "q");
	assert_built(&out, "S\0\0\0\4Z\0\0\0\5TQ\0\0\0\6q\0");
	build_target(&out, 'C', 'S', "s");
	build_parameter(&out, "n", "");
	assert_built(&out, "C\0\0\0\7Ss\0S\0\0\0\7n\0\0");
	build_error(&out, "FATAL", "XX000", "m");
	assert_built(&out, "E\0\0\0\x1dSFATAL\0VFATAL\0CXX000\0Mm\0\0");
	build_error(&out, "LOG", "XX000", "m");
	assert_built(&out, "N\0\0\0\x19SLOG\0VLOG\0CXX000\0Mm\0\0");
}

static void test_length_is_filled_in_after_the_buf_has_moved(void **state)
{
	(void)state;
	struct buf out = {0};

	buf_add_text(&out, "sent");
	buf_consume(&out, 4);
	size_t mark = message_begin(&out, 0);
	buf_printf(&out, "%5000s", "");
	message_end(&out, mark);
	assert_int_equal(load_u32(buf_bytes(&out)), 5004);
	buf_free(&out);
}

static void test_sql_literals(void **state)
{
	(void)state;
	struct buf out = {0};

	put_sql_literal(&out, "it's");
	assert_built(&out, "'it''s'");
	put_sql_literal(&out, "\\'");
	assert_built(&out, "E'\\\\'''");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_fields_are_read_in_network_order),
		cmocka_unit_test(test_reading_past_the_end_sticks),
		cmocka_unit_test(test_framing_at_every_prefix),
		cmocka_unit_test(test_error_fields),
		cmocka_unit_test(test_builders),
		cmocka_unit_test(test_length_is_filled_in_after_the_buf_has_moved),
		cmocka_unit_test(test_sql_literals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
