/* Cuts a fuzzer's input into a byte of options and two messages, which a newline separates. */
#pragma once

#include "wire/reader.h"

struct two_messages {
	uint8_t options;
	struct reader first, second;
};

static inline struct two_messages two_messages(const uint8_t *data, size_t size)
{
	struct reader input = {data, size, false};
	uint8_t options = read_u8(&input);
	const uint8_t *cut = input.left ? memchr(input.pos, '\n', input.left) : NULL;
	struct reader first = {input.pos, cut ? (size_t)(cut - input.pos) : input.left, false};

	read_bytes(&input, first.left + (cut != NULL));
	return (struct two_messages){options, first, input};
}
