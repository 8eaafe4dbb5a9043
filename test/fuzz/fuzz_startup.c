/* A startup packet is read only within its claimed size, and no shorter run of its bytes is taken for a packet. */
#include <stdlib.h>

#include "wire/startup.h"

static void walk_options(const char *options)
{
	char *copy = strdup(options), *cursor = copy;
	const char *name, *value;

	while (copy && startup_next_option(&cursor, &name, &value) != STARTUP_OPTION_END) {
		if (cursor > copy + strlen(options))
			abort();
	}
	free(copy);
}

static void check_login(const struct startup *startup, const uint8_t *data)
{
	struct reader cursor = startup->body;
	struct buf out = {0};
	struct message message;

	for (const char *name, *value; startup_next_parameter(&cursor, &name, &value);) {
		if (!*name || (const uint8_t *)value + strlen(value) >= data + startup->size)
			abort();
	}
	if (startup->options)
		walk_options(startup->options);
	if (startup_negotiate(startup, &out) > startup->minor)
		abort();
	if (buf_len(&out) && (message_frame(&message, buf_bytes(&out), buf_len(&out), INT32_MAX) != FRAME_WHOLE ||
	                      message.size != buf_len(&out)))
		abort();
	buf_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct startup startup, shorter;

	if (startup_parse(&startup, data, size) != STARTUP_LOGIN)
		return 0;
	if (startup.size > size || startup_parse(&shorter, data, startup.size - 1) != STARTUP_PARTIAL)
		abort();
	check_login(&startup, data);
	return 0;
}
