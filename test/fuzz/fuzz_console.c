/* Whatever parses as a console command parses to the same command again once it is written out with quotes. */
#include <stdlib.h>

#include "admin/command.h"
#include "base/buf.h"

static void add_quoted(struct buf *out, const char *text, char quote)
{
	buf_printf(out, " %c", quote);
	for (; *text; text++) {
		if (*text == quote)
			buf_add(out, text, 1);
		buf_add(out, text, 1);
	}
	buf_add(out, &quote, 1);
}

static void write_out(struct buf *out, const struct command *command)
{
	buf_add_text(out, verb_word(command->verb));
	if (*command->name)
		add_quoted(out, command->name, '"');
	if (command->verb == VERB_SET) {
		buf_add_text(out, "=");
		add_quoted(out, command->value, '\'');
	}
	if (*command->selection.order_by) {
		buf_add_text(out, " ORDER BY");
		add_quoted(out, command->selection.order_by, '"');
	}
}

static bool same(const struct command *a, const struct command *b)
{
	return a->verb == b->verb && strcmp(a->name, b->name) == 0 && strcmp(a->value, b->value) == 0 &&
	       strcmp(a->selection.order_by, b->selection.order_by) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct command first;
	struct command second;
	struct buf text = {0};

	if (!command_parse(&first, (const char *)data, size))
		return 0;
	write_out(&text, &first);
	if (buf_len(&text) <= COMMAND_MAX &&
	    (!command_parse(&second, (const char *)buf_bytes(&text), buf_len(&text)) || !same(&first, &second)))
		abort();
	buf_free(&text);
	return 0;
}
