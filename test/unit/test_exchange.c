#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "wire/exchange.h"

static void pop(struct exchange *x, struct buf *trace)
{
	struct owed owed = exchange_pop(x);

	if (owed.marks)
		buf_printf(trace, "%c%s", owed.marks,
		           owed.flags & OWED_SKIPPED  ? "-"
		           : owed.flags & OWED_FAILED ? "!"
		                                      : "");
}

static void send_request(struct exchange *x, char type)
{
	if (type == 'c')
		assert_true(exchange_end_copy(x));
	else
		exchange_push(x, (uint8_t)type)->marks = (uint16_t)type;
}

static void receive_reply(struct exchange *x, char type, struct buf *trace)
{
	enum reply_match match = exchange_match(x, (uint8_t)type);

	if (match == REPLY_LAST)
		pop(x, trace);
	else if (match == REPLY_SPARE)
		buf_add_text(trace, "+");
	else if (match == REPLY_UNEXPECTED)
		buf_add_text(trace, "?");
}

/* In the script, message types after ">" are sent and those after "<" are received. The trace has each request as it
 * ends, followed by "!" if it failed or "-" if it got no reply; "+" for a spare ReadyForQuery; "?" for an unexpected
 * reply; and "." whenever the exchange is idle. */
static void expect(const char *script, const char *expected)
{
	struct exchange x = {.status = 'I'};
	struct buf trace = {0};
	char direction = '>';

	for (; *script; script++) {
		if (strchr("<> ", *script)) {
			direction = *script;
			continue;
		}
		if (direction == '>')
			send_request(&x, *script);
		else
			receive_reply(&x, *script, &trace);
		while (exchange_head_is_void(&x))
			pop(&x, &trace);
		if (exchange_idle(&x))
			buf_add_text(&trace, ".");
	}
	assert_string_equal(buf_string(&trace), expected);
	buf_free(&trace);
	exchange_free(&x);
}

static void test_each_request_ends_with_its_own_reply(void **state)
{
	(void)state;
	expect(">Q <TDDCICZ", "Q.");
	expect(">PDBDEECS <1tT2nDsI3Z", "PDBDEECS.");
	expect(">F <VZ", "F.");
	expect(">Q <NHdSdAcCZ", "Q.");
}

static void test_idle_only_after_the_last_ready(void **state)
{
	(void)state;
	expect(">QBESQ <CZ2CZCZ", "QBESQ.");
}

static void test_open_batch_is_not_idle(void **state)
{
	(void)state;
	expect(">SPD <Z1tT", "SPD");
	expect(">SPD <Z1tT >S <Z", "SPDS.");
}

static void test_error_skips_to_the_sync(void **state)
{
	(void)state;
	expect(">BEBE <2E >QBS <Z", "BE!B-E-Q-B-S.");
	expect(">PBSPS <EZ1Z", "P!B-SPS.");
	expect(">QQ <EZCZ", "Q!Q.");
	expect(">ES <CEZ", "ES!.");
}

static void test_copy_swallows_a_sync(void **state)
{
	(void)state;
	expect(">ES <G >cS <CZ", "ES-S.");
	expect(">EScS <GCZ", "ES-S.");
	expect(">ES <G >c <C", "ES-");
	expect(">Q <G >Sc <CZ", "QS-.");
}

static void test_copy_that_never_starts(void **state)
{
	(void)state;
	expect(">EScS <EZZ", "E!SS.");
}

static void test_failed_copy_may_have_left_its_sync(void **state)
{
	(void)state;
	expect(">EScS <GEZZ", "E!S-S+.");
	expect(">EScS <GEZ", "E!S-S");
	expect(">EScS <GEZ >Q <IZ", "E!S-SQ.");
	expect(">EScSQ <GEZZIZ", "E!S-S+Q.");
}

static void test_replies_that_nothing_explains(void **state)
{
	(void)state;
	expect("<Z", "?.");
	expect("<D", "?.");
	expect(">Q <Z", "?");
	expect(">Q <1s", "??");
	expect(">P <2Z", "??");
	expect(">E <T", "?");
	expect(">F <C", "?");
}

static void test_order_survives_growth_and_wrapping(void **state)
{
	(void)state;
	struct exchange x = {0};
	uint64_t pushed = 0, popped = 0;

	for (int round = 0; round < 1000; round++) {
		for (int i = 0; i < 3; i++)
			exchange_push(&x, 'B')->bytes = pushed++;
		for (int i = 0; i < 2; i++)
			assert_int_equal(exchange_pop(&x).bytes, popped++);
	}
	uint32_t grown = x.cap;
	while (x.count)
		assert_int_equal(exchange_pop(&x).bytes, popped++);
	assert_int_equal(popped, pushed);
	exchange_push(&x, 'S');
	assert_true(x.cap < grown);
	exchange_free(&x);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_request_ends_with_its_own_reply),
		cmocka_unit_test(test_idle_only_after_the_last_ready),
		cmocka_unit_test(test_open_batch_is_not_idle),
		cmocka_unit_test(test_error_skips_to_the_sync),
		cmocka_unit_test(test_copy_swallows_a_sync),
		cmocka_unit_test(test_copy_that_never_starts),
		cmocka_unit_test(test_failed_copy_may_have_left_its_sync),
		cmocka_unit_test(test_replies_that_nothing_explains),
		cmocka_unit_test(test_order_survives_growth_and_wrapping),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
