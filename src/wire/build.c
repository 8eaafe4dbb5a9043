#include "wire/build.h"

size_t message_begin(struct buf *out, uint8_t type)
{
	if (type)
		put_u8(out, type);

	size_t mark = buf_len(out);
	put_u32(out, 0);
	return mark;
}

void message_end(struct buf *out, size_t mark)
{
	if (!out->failed)
		store_u32(buf_bytes(out) + mark, (uint32_t)(buf_len(out) - mark));
}

void build_empty(struct buf *out, uint8_t type)
{
	buf_add(out, (uint8_t[]){type, 0, 0, 0, 4}, 5);
}

void build_text(struct buf *out, uint8_t type, const char *text)
{
	size_t mark = message_begin(out, type);

	put_string(out, text);
	message_end(out, mark);
}

void build_target(struct buf *out, uint8_t type, uint8_t kind, const char *name)
{
	size_t mark = message_begin(out, type);

	put_u8(out, kind);
	put_string(out, name);
	message_end(out, mark);
}

void build_ready(struct buf *out, uint8_t status)
{
	buf_add(out, (uint8_t[]){'Z', 0, 0, 0, 5, status}, 6);
}

void build_parameter(struct buf *out, const char *name, const char *value)
{
	size_t mark = message_begin(out, 'S');

	put_string(out, name);
	put_string(out, value);
	message_end(out, mark);
}

void build_detailed_error(struct buf *out, const char *severity, const char *sqlstate, const char *text,
                          const char *detail)
{
	bool is_error = strcmp(severity, "ERROR") == 0 || strcmp(severity, "FATAL") == 0;
	size_t mark = message_begin(out, is_error ? 'E' : 'N');

	put_u8(out, 'S');
	put_string(out, severity);
	put_u8(out, 'V');
	put_string(out, severity);
	put_u8(out, 'C');
	put_string(out, sqlstate);
	put_u8(out, 'M');
	put_string(out, text);
	if (detail) {
		put_u8(out, 'D');
		put_string(out, detail);
	}
	put_u8(out, 0);
	message_end(out, mark);
}

void build_error(struct buf *out, const char *severity, const char *sqlstate, const char *text)
{
	build_detailed_error(out, severity, sqlstate, text, NULL);
}

void build_edited_error(struct buf *out, const struct message *error,
                        bool (*edit)(struct buf *out, uint8_t code, const char *value, const void *context),
                        const void *context)
{
	struct reader body = message_body(error);
	size_t mark = message_begin(out, error->type);

	for (uint8_t code; (code = read_u8(&body));) {
		const char *value = read_string(&body);

		if (!edit(out, code, value, context)) {
			put_u8(out, code);
			put_string(out, value);
		}
	}
	put_u8(out, 0);
	message_end(out, mark);
}

void put_sql_literal(struct buf *out, const char *text)
{
	buf_add_text(out, strchr(text, '\\') ? "E'" : "'");
	for (; *text; text++) {
		if (*text == '\'' || *text == '\\')
			put_u8(out, (uint8_t)*text);
		put_u8(out, (uint8_t)*text);
	}
	put_u8(out, '\'');
}
