/* Frames a stream of messages in both directions and matches the replies against the requests. A type with its top bit
 * set is the client's. Every request must leave the queue once, in order. */
#include <stdlib.h>

#include "wire/exchange.h"
#include "wire/reader.h"

struct run {
	struct exchange exchange;
	uint64_t pushed, popped;
};

static void pop(struct run *run)
{
	uint64_t number = exchange_pop(&run->exchange).bytes;

	if (number && number != ++run->popped)
		abort();
}

static void on_request(struct run *run, uint8_t type)
{
	if (type == 'c' || type == 'f')
		exchange_end_copy(&run->exchange);
	else if (type && strchr("QPBDECSF", type))
		exchange_push(&run->exchange, type)->bytes = ++run->pushed;
}

static void on_reply(struct run *run, const struct message *message)
{
	const char *sqlstate = message->type == 'E' ? error_field(message_body(message), 'C') : NULL;

	if (sqlstate && strlen(sqlstate) >= message->size)
		abort();
	if (exchange_match(&run->exchange, message->type) == REPLY_LAST)
		pop(run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct run run = {.exchange.status = 'I'};
	struct message message;

	for (; message_frame(&message, data, size, INT32_MAX) == FRAME_WHOLE;
	     data += message.size, size -= message.size) {
		if (message.type & 0x80)
			on_request(&run, message.type & 0x7f);
		else
			on_reply(&run, &message);
		while (exchange_head_is_void(&run.exchange))
			pop(&run);
		if (exchange_idle(&run.exchange) && run.popped != run.pushed)
			abort();
	}
	exchange_free(&run.exchange);
	return 0;
}
