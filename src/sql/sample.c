/* Turns a shape back into SQL. */
#include "sql/scan.h"

/* Each is valid wherever the grammar takes a token of its kind: FLOAT(1) and UESCAPE '!' are checked by value. */
static const char *stand_in(uint8_t hole)
{
	switch (hole) {
	case SQL_HOLE_INTEGER:
		return "1";
	case SQL_HOLE_NUMBER:
		return "1.0";
	case SQL_HOLE_STRING:
		return "'!'";
	case SQL_HOLE_BITS:
		return "b'0'";
	case SQL_HOLE_COMMENT:
		return "/**/";
	default:
		return "'";
	}
}

/* Whether a stand-in would join what is before it, as 1.0 for the .5 of "select.5", or '!' for a dollar string
 * that follows another string on a new line. */
static const char *separator(const struct buf *out, uint8_t hole, bool follows_string)
{
	char last = (char)(buf_len(out) ? buf_bytes(out)[buf_len(out) - 1] : ' ');

	if (hole == SQL_HOLE_STRING)
		return follows_string ? "/**/" : last == '&' ? " " : "";
	return hole != SQL_HOLE_COMMENT && sql_continues_word(last) ? " " : "";
}

void sql_shape_sample(const uint8_t *shape, size_t len, struct sql_dialect dialect, struct buf *out, uint32_t *offsets)
{
	size_t base = buf_len(out);
	bool follows_string = false;

	for (size_t i = 0, n; i < len; i += n) {
		if (shape[i]) {
			n = sql_char_length(dialect, (const char *)shape + i, len - i);
			buf_add(out, shape + i, 1);
			for (size_t trail = 1; trail < n; trail++)
				buf_add(out, &(uint8_t){shape[i + trail] | 0x80}, 1);
			follows_string &= sql_is_space((char)shape[i]);
			continue;
		}

		uint8_t hole = i + 1 < len ? shape[i + 1] : SQL_HOLE_INVALID;
		buf_add_text(out, separator(out, hole, follows_string));
		if (offsets)
			*offsets++ = (uint32_t)(buf_len(out) - base);
		buf_add_text(out, stand_in(hole));
		follows_string = hole == SQL_HOLE_STRING || hole == SQL_HOLE_BITS;
		n = 2;
	}
}
