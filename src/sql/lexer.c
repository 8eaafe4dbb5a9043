/* Each skip_ function takes the place where its part of a token starts and returns the place after it,
 * or NULL if the text ends first. Long stretches are crossed with memchr, which the C library vectorises. */
#include "sql/lexer.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

static char peek(const char *pos, const char *end, ptrdiff_t ahead)
{
	return (char)(end - pos > ahead ? pos[ahead] : '\0');
}

static const char *find(const char *pos, const char *end, char wanted)
{
	return memchr(pos, wanted, (size_t)(end - pos));
}

/* The first a or b, or the end of the text. */
static const char *find_either(const struct sql_lexer *lexer, const char *pos, char a, char b)
{
	const char *end = lexer->end;

#ifdef __SSE2__
	for (; !lexer->portable && end - pos >= 16; pos += 16) {
		__m128i block = _mm_loadu_si128((const void *)pos);
		__m128i hits =
			_mm_or_si128(_mm_cmpeq_epi8(block, _mm_set1_epi8(a)), _mm_cmpeq_epi8(block, _mm_set1_epi8(b)));
		unsigned mask = (unsigned)_mm_movemask_epi8(hits);

		if (mask)
			return pos + __builtin_ctz(mask);
	}
#endif
	while (pos < end && *pos != a && *pos != b)
		pos++;
	return pos;
}

static const char *skip_char(const struct sql_lexer *lexer, const char *pos)
{
	if ((*pos & 0x80) && sql_has_ascii_trail_bytes(lexer->dialect))
		return pos + sql_char_length(lexer->dialect, pos, (size_t)(lexer->end - pos));
	return pos + 1;
}

static const char *skip_line(const struct sql_lexer *lexer, const char *pos)
{
	return find_either(lexer, pos, '\n', '\r');
}

/* Both marks of a comment have a star, so only stars are looked for. */
static const char *skip_block_comment(const char *pos, const char *end)
{
	pos += 2;
	for (size_t depth = 1; depth;) {
		const char *star = find(pos, end, '*');

		if (!star)
			return NULL;
		if (star > pos && star[-1] == '/') {
			depth++;
		} else if (peek(star, end, 1) == '/') {
			depth--;
			star++;
		}
		pos = star + 1;
	}
	return pos;
}

const char *sql_string_continuation(const char *pos, const char *end)
{
	bool newline = false;

	while (pos < end) {
		if (sql_is_space(*pos)) {
			newline |= *pos == '\n' || *pos == '\r';
			pos++;
		} else if (*pos == '-' && peek(pos, end, 1) == '-') {
			pos = skip_line(&(struct sql_lexer){.end = end, .portable = true}, pos);
		} else {
			return newline && *pos == '\'' ? pos + 1 : NULL;
		}
	}
	return NULL;
}

static const char *find_unescaped_quote(const struct sql_lexer *lexer, const char *pos)
{
	bool by_character = sql_has_ascii_trail_bytes(lexer->dialect);

	for (;; pos = skip_char(lexer, pos)) {
		if (!by_character)
			pos = find_either(lexer, pos, '\'', '\\');
		if (pos < lexer->end && *pos == '\'')
			return pos;
		if (pos == lexer->end || (*pos == '\\' && ++pos == lexer->end))
			return NULL;
	}
}

/* From just after the opening quote. */
static const char *skip_string(const struct sql_lexer *lexer, const char *pos, enum sql_token_kind kind)
{
	for (;;) {
		const char *quote =
			kind == SQL_ESCAPE_STRING ? find_unescaped_quote(lexer, pos) : find(pos, lexer->end, '\'');

		if (!quote)
			return NULL;
		if (kind != SQL_BIT_STRING && peek(quote, lexer->end, 1) == '\'')
			pos = quote + 2;
		else if (!(pos = sql_string_continuation(quote + 1, lexer->end)))
			return quote + 1;
	}
}

/* From just after the opening quote. */
static const char *skip_quoted_name(const struct sql_lexer *lexer, const char *pos)
{
	const char *end = lexer->end;

	for (;; pos += 2) {
		pos = find_either(lexer, pos, '"', '\0');
		if (pos == end || !*pos)
			return NULL;
		if (peek(pos, end, 1) != '"')
			return pos + 1;
	}
}

static bool is_digit_in(char c, int base)
{
	if (base == 16)
		return sql_is_digit(c) || (sql_fold(c) >= 'a' && sql_fold(c) <= 'f');
	return c >= '0' && c < '0' + base;
}

/* Digits, each with an optional underscore before it. */
static const char *skip_digits(const char *pos, const char *end, int base)
{
	for (;;) {
		if (is_digit_in(peek(pos, end, 0), base))
			pos++;
		else if (peek(pos, end, 0) == '_' && is_digit_in(peek(pos, end, 1), base))
			pos += 2;
		else
			return pos;
	}
}

/* A number with the prefix 0x, 0o or 0b, or nothing. */
static const char *skip_prefixed_number(const char *start, const char *end)
{
	char letter = sql_fold(peek(start, end, 1));
	int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
	const char *pos = *start == '0' && base ? skip_digits(start + 2, end, base) : start;

	return pos - start > 2 ? pos : start;
}

/* What may follow a number's first plain digits. */
static const char *skip_decimal_rest(const char *pos, const char *end)
{
	pos = skip_digits(pos, end, 10);
	if (peek(pos, end, 0) == '.' && peek(pos, end, 1) != '.')
		pos = sql_is_digit(peek(pos, end, 1)) ? skip_digits(pos + 1, end, 10) : pos + 1;
	if (sql_fold(peek(pos, end, 0)) == 'e') {
		int digit = peek(pos, end, 1) == '+' || peek(pos, end, 1) == '-' ? 2 : 1;

		if (sql_is_digit(peek(pos, end, digit)))
			pos = skip_digits(pos + digit, end, 10);
	}
	return pos;
}

/* Moves the lexer to the end of a token, or to the end of the text if the token has none. */
static enum sql_token_kind take(struct sql_lexer *lexer, const char *after, enum sql_token_kind kind)
{
	lexer->pos = after ? after : lexer->end;
	return after ? kind : SQL_INVALID;
}

static enum sql_token_kind take_number(struct sql_lexer *lexer)
{
	const char *start = lexer->pos, *end = lexer->end, *digits = start;
	uint64_t value = 0;

	for (; digits < end && sql_is_digit(*digits); digits++)
		if (value <= INT32_MAX)
			value = value * 10 + (uint64_t)(*digits - '0');

	const char *after = digits;
	if (digits < end && *digits >= '.' && *digits != ';') {
		after = skip_prefixed_number(start, end);
		if (after == start)
			after = skip_decimal_rest(digits, end);
	}
	return take(lexer, after, after == digits && value <= INT32_MAX ? SQL_INTEGER : SQL_NUMBER);
}

static enum sql_token_kind take_string(struct sql_lexer *lexer, size_t prefix, enum sql_token_kind kind)
{
	return take(lexer, skip_string(lexer, lexer->pos + prefix + 1, kind), kind);
}

static bool is_ascii_word_byte(char c)
{
	return (unsigned)((c | 0x20) - 'a') < 26 || c == '_' || sql_is_digit(c);
}

static enum sql_token_kind take_word(struct sql_lexer *lexer)
{
	const char *pos = lexer->pos, *end = lexer->end;
	char first = sql_fold(*pos), second = peek(pos, end, 1);

	if (second == '\'' && first == 'e')
		return take_string(lexer, 1, SQL_ESCAPE_STRING);
	if (second == '\'' && (first == 'b' || first == 'x'))
		return take_string(lexer, 1, SQL_BIT_STRING);
	if (first == 'u' && second == '&' && peek(pos, end, 2) == '\'')
		return take_string(lexer, 2, SQL_UNICODE_STRING);
	if (first == 'u' && second == '&' && peek(pos, end, 2) == '"')
		return take(lexer, skip_quoted_name(lexer, pos + 3), SQL_QUOTED_NAME);
	while (pos < end && is_ascii_word_byte(*pos))
		pos++;
	while (pos < end && sql_continues_word(*pos))
		pos = skip_char(lexer, pos);
	return take(lexer, pos, SQL_WORD);
}

static enum sql_token_kind take_dollar(struct sql_lexer *lexer)
{
	const char *start = lexer->pos, *end = lexer->end, *pos = start + 1;

	while (pos < end && sql_is_digit(*pos))
		pos++;
	if (pos > start + 1)
		return take(lexer, pos, SQL_PARAMETER);
	while (pos < end && *pos != '$' && sql_continues_word(*pos))
		pos = skip_char(lexer, pos);
	if (peek(pos++, end, 0) != '$')
		return take(lexer, start + 1, SQL_PUNCTUATION);

	size_t tag = (size_t)(pos - start);
	const char *closing = memmem(pos, (size_t)(end - pos), start, tag);
	return take(lexer, closing ? closing + tag : NULL, SQL_DOLLAR_STRING);
}

static bool starts_comment(const char *pos, const char *end)
{
	return (*pos == '-' && peek(pos, end, 1) == '-') || (*pos == '/' && peek(pos, end, 1) == '*');
}

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

/* An operator ends before a comment, and ends in + or - only if it has a character that standard SQL does not. */
static enum sql_token_kind take_operator(struct sql_lexer *lexer)
{
	const char *start = lexer->pos, *pos = start;
	bool standard = true;

	if (start < lexer->signs_end)
		return take(lexer, start + 1, SQL_OPERATOR);
	for (; pos < lexer->end && !starts_comment(pos, lexer->end); pos++) {
		if (is_one_of(*pos, "~!@#^&|`?%"))
			standard = false;
		else if (!is_one_of(*pos, "+-*/<>="))
			break;
	}
	if (pos == start)
		return take(lexer, start + 1, SQL_PUNCTUATION);
	lexer->signs_end = pos;
	while (standard && pos > start + 1 && (pos[-1] == '+' || pos[-1] == '-'))
		pos--;
	return take(lexer, pos, SQL_OPERATOR);
}

static enum sql_token_kind take_token(struct sql_lexer *lexer)
{
	const char *pos = lexer->pos, *end = lexer->end;

	if (sql_is_digit(*pos))
		return take_number(lexer);
	if (sql_starts_word(*pos))
		return take_word(lexer);

	char second = peek(pos, end, 1);
	switch (*pos) {
	case '\0':
		return take(lexer, NULL, SQL_INVALID);
	case '\'':
		return take_string(lexer, 0, lexer->dialect.backslash_escapes ? SQL_ESCAPE_STRING : SQL_STRING);
	case '"':
		return take(lexer, skip_quoted_name(lexer, pos + 1), SQL_QUOTED_NAME);
	case '$':
		return take_dollar(lexer);
	case '(':
	case ')':
	case ',':
	case ';':
		return take(lexer, pos + 1, SQL_PUNCTUATION);
	case '.':
		return sql_is_digit(second) ? take_number(lexer)
		                            : take(lexer, pos + 1 + (second == '.'), SQL_PUNCTUATION);
	case ':':
		return take(lexer, pos + 1 + (second == ':' || second == '='), SQL_PUNCTUATION);
	default:
		if (!starts_comment(pos, end))
			return take_operator(lexer);
		return take(lexer, *pos == '-' ? skip_line(lexer, pos) : skip_block_comment(pos, end), SQL_COMMENT);
	}
}

struct sql_token sql_next_or_comment(struct sql_lexer *lexer)
{
	while (lexer->pos < lexer->end && sql_is_space(*lexer->pos))
		lexer->pos++;

	const char *start = lexer->pos;
	enum sql_token_kind kind = start < lexer->end ? take_token(lexer) : SQL_END;
	return (struct sql_token){start, (size_t)(lexer->pos - start), kind};
}

struct sql_token sql_next(struct sql_lexer *lexer)
{
	struct sql_token token;

	do
		token = sql_next_or_comment(lexer);
	while (token.kind == SQL_COMMENT);
	return token;
}
