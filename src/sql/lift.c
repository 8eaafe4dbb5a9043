#include "sql/lift.h"

#include "wire/build.h"

enum type { TYPE_INFERRED = 0, TYPE_INT8 = 20, TYPE_INT4 = 23, TYPE_BIT = 1560, TYPE_NUMERIC = 1700 };

static bool is_lifted(struct sql_plan_hole hole)
{
	return hole.fill != SQL_FILL_KEEP && hole.fill != SQL_FILL_DROP && !hole.vetoed;
}

static struct sql_token token_of(const struct sql_lift *lift, uint32_t hole)
{
	return sql_span_token(lift->text, lift->spans[hole]);
}

static bool is_ascii(const char *text, size_t len)
{
	char bits = 0;

	for (size_t i = 0; i < len; i++)
		bits = (char)(bits | text[i]);
	return !(bits & 0x80);
}

/* A planner hint must stay, and so must bytes that the server may refuse as badly encoded. */
bool sql_comment_is_idle(struct sql_token comment)
{
	return !(comment.len > 2 && comment.text[2] == '+') && is_ascii(comment.text, comment.len);
}

static bool is_dropped(const struct sql_lift *lift, uint32_t hole)
{
	return lift->plan->hole[hole].fill == SQL_FILL_DROP && sql_comment_is_idle(token_of(lift, hole));
}

static unsigned base_of(struct sql_token number)
{
	char letter = (char)(number.len > 2 ? sql_fold(number.text[1]) : '0');

	return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
}

/* The narrowest type that holds the value, sign included. */
static enum type number_type(struct sql_token number, bool negative)
{
	unsigned base = base_of(number);
	uint64_t value = 0;

	for (size_t i = base == 10 ? 0 : 2; i < number.len; i++) {
		char c = sql_fold(number.text[i]);
		unsigned digit = (unsigned)(sql_is_digit(c) ? c - '0' : c - 'a' + 10);

		if (c != '_' && (c == '.' || digit >= base || __builtin_mul_overflow(value, base, &value) ||
		                 __builtin_add_overflow(value, digit, &value)))
			return TYPE_NUMERIC;
	}
	if (value <= (uint64_t)INT32_MAX + negative)
		return TYPE_INT4;
	return value <= (uint64_t)INT64_MAX + negative ? TYPE_INT8 : TYPE_NUMERIC;
}

static enum type type_of(const struct sql_lift *lift, uint32_t hole)
{
	switch (lift->spans[hole].kind) {
	case SQL_INTEGER:
		return TYPE_INT4;
	case SQL_NUMBER:
		return number_type(token_of(lift, hole), lift->plan->hole[hole].fill == SQL_FILL_NEGATED);
	case SQL_BIT_STRING:
		return TYPE_BIT;
	default:
		return TYPE_INFERRED;
	}
}

static bool has(struct sql_token token, const char *bytes)
{
	return memmem(token.text, token.len, bytes, strlen(bytes));
}

static bool is_continued(struct sql_token string)
{
	const char *end = string.text + string.len;

	for (const char *pos = string.text; (pos = memchr(pos, '\'', (size_t)(end - pos)));)
		if (sql_string_continuation(++pos, end))
			return true;
	return false;
}

/* A parameter leaves out a string's tag and what joins its parts, so the server could not object to those. Before
 * version 16 it takes no vertical tab there, and it checks the encoding of the text as a whole. */
static bool hides_doubtful_bytes(struct sql_token string)
{
	size_t len = string.kind == SQL_DOLLAR_STRING ? strcspn(string.text + 1, "$") + 1
	             : is_continued(string)           ? string.len
	                                              : 0;

	return !is_ascii(string.text, len) || memchr(string.text, '\v', len);
}

/* Where strings do not conform, the server warns of a backslash and refuses U&. In one SJIS variant the character
 * 0x815f becomes a backslash before the text is read. */
static bool server_must_read(struct sql_token string, struct sql_dialect dialect)
{
	if (dialect.encoding == SQL_ENCODING_SJIS && string.kind != SQL_STRING && has(string, "\x81\x5f"))
		return true;
	return dialect.backslash_escapes &&
	       (string.kind == SQL_UNICODE_STRING || (string.text[0] == '\'' && has(string, "\\")));
}

static bool add_value(const struct sql_lift *lift, uint32_t hole, struct buf *values)
{
	struct sql_token token = token_of(lift, hole);

	if (token.kind >= SQL_STRING && hides_doubtful_bytes(token))
		return false;
	if (sql_is_string(token.kind))
		return !server_must_read(token, lift->dialect) && sql_token_string(token, lift->dialect, values);
	if (token.kind == SQL_BIT_STRING) {
		buf_add(values, token.text, 1);
		token.kind = SQL_STRING;
		return sql_token_string(token, lift->dialect, values);
	}
	if (lift->plan->hole[hole].fill == SQL_FILL_NEGATED)
		buf_add(values, "-", 1);
	buf_add(values, token.text, token.len);
	return true;
}

static bool add_parameter(const struct sql_lift *lift, uint32_t hole, struct buf *values)
{
	size_t mark = buf_len(values);

	put_u32(values, 0);
	if (!add_value(lift, hole, values) || values->failed)
		return false;
	store_u32(buf_bytes(values) + mark, (uint32_t)(buf_len(values) - mark - 4));
	return true;
}

bool sql_lift_values(const struct sql_lift *lift, struct buf *key, struct buf *values, struct sql_lifted *lifted)
{
	*lifted = (struct sql_lifted){0};
	for (uint32_t hole = 0; hole < lift->plan->holes; hole++) {
		struct sql_token token = token_of(lift, hole);

		if (!is_lifted(lift->plan->hole[hole])) {
			buf_add(key, token.text, is_dropped(lift, hole) ? 0 : token.len);
			buf_add(key, "", 1);
			continue;
		}
		if (!add_parameter(lift, hole, values))
			return false;

		/* The types differ in their low byte. A setting decides whether \' is allowed, so that is proved apart.
		 */
		enum type type = type_of(lift, hole);
		buf_add(key, &(uint8_t){token.kind == SQL_ESCAPE_STRING && has(token, "\\'") ? 1 : (uint8_t)type}, 1);
		lifted->count++;
		lifted->inferred |= type == TYPE_INFERRED;
		lifted->new_numbers |= token.kind == SQL_NUMBER && (base_of(token) != 10 || has(token, "_"));
	}
	return true;
}

/* Writes the statement's text. `from` is how much of the original has been dealt with. */
struct writer {
	const struct sql_lift *lift;
	struct buf *out;
	size_t from;
	unsigned parameters;
};

static void copy_until(struct writer *w, size_t until)
{
	buf_add(w->out, w->lift->text + w->from, until - w->from);
	w->from = until;
}

static size_t start_of(const struct sql_lift *lift, uint32_t hole)
{
	return lift->spans[hole].start - lift->plan->hole[hole].before;
}

/* In the place of a hole's text and what goes with it. A space keeps $1 from joining a word on either side. */
static void write_hole(struct writer *w, uint32_t hole)
{
	const struct sql_lift *lift = w->lift;
	struct sql_plan_hole plan = lift->plan->hole[hole];
	const char *text = lift->text + w->from;
	size_t end = lift->spans[hole].start + lift->spans[hole].len;

	if (!is_lifted(plan)) {
		if (!is_dropped(lift, hole))
			copy_until(w, end);
	} else if (plan.fill == SQL_FILL_TYPED) {
		buf_printf(w->out, "CAST($%u AS %.*s)", ++w->parameters, (int)plan.before, text);
	} else {
		bool joins_before = w->from && sql_continues_word(text[-1]);
		bool joins_after = end < lift->len && sql_continues_word(lift->text[end]);

		buf_printf(w->out, "%s$%u%s", joins_before ? " " : "", ++w->parameters, joins_after ? " " : "");
	}
	w->from = end;
}

void sql_lift_statement(const struct sql_lift *lift, struct buf *body)
{
	struct writer w = {lift, body, 0, 0};

	for (uint32_t hole = 0; hole < lift->plan->holes; hole++) {
		copy_until(&w, start_of(lift, hole));
		write_hole(&w, hole);
	}
	copy_until(&w, lift->len);
	put_u8(body, 0);
	put_u16(body, (uint16_t)w.parameters);
	for (uint32_t hole = 0; hole < lift->plan->holes; hole++)
		if (is_lifted(lift->plan->hole[hole]))
			put_u32(body, type_of(lift, hole));
}

bool sql_lift_reads_clock(const struct sql_lift *lift)
{
	for (uint32_t hole = 0; hole < lift->plan->holes; hole++)
		if (!is_lifted(lift->plan->hole[hole]) && sql_token_reads_clock(token_of(lift, hole)))
			return true;
	return false;
}

uint32_t sql_lift_hole(const struct sql_plan *plan, unsigned long number)
{
	uint32_t hole = 0;

	while (hole < plan->holes && !(is_lifted(plan->hole[hole]) && --number == 0))
		hole++;
	return hole;
}

size_t sql_lift_parameter_position(const struct sql_lift *lift, unsigned long number)
{
	uint32_t hole = sql_lift_hole(lift->plan, number);

	if (hole == lift->plan->holes)
		return 0;

	bool typed = lift->plan->hole[hole].fill == SQL_FILL_TYPED;
	return sql_char_count(lift->dialect, lift->text, typed ? lift->spans[hole].start : start_of(lift, hole)) + 1;
}

/* How many characters were written since the last call. */
static size_t take_written(struct writer *w)
{
	size_t count = sql_char_count(w->lift->dialect, buf_bytes(w->out), buf_len(w->out));

	buf_clear(w->out);
	return count;
}

size_t sql_lift_original_position(const struct sql_lift *lift, size_t position)
{
	struct buf piece = {0};
	struct writer w = {lift, &piece, 0, 0};

	/* `position` counts from the place in the statement that answers to w.from. */
	for (uint32_t hole = 0; hole < lift->plan->holes; hole++) {
		size_t start = start_of(lift, hole);
		size_t plain = sql_char_count(lift->dialect, lift->text + w.from, start - w.from);

		if (position <= plain)
			break;
		position -= plain;
		w.from = start;
		write_hole(&w, hole);

		size_t written = take_written(&w);
		if (position <= written) {
			w.from = start;
			position = 1;
			break;
		}
		position -= written;
	}
	buf_free(&piece);
	return sql_char_count(lift->dialect, lift->text, w.from) + position;
}
