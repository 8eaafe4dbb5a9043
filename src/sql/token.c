/* What a token stands for: keyword matches, names and the values of strings. */
#include "sql/scan.h"

bool sql_token_spells(struct sql_token token, const char *text)
{
	if (token.kind != SQL_WORD && token.kind != SQL_OPERATOR && token.kind != SQL_PUNCTUATION)
		return false;
	for (size_t i = 0; i < token.len; i++)
		if (sql_fold(token.text[i]) != text[i])
			return false;
	return true;
}

bool sql_token_in(struct sql_token token, const char *list)
{
	for (;;) {
		const char *end = strchrnul(list, ' ');

		if ((size_t)(end - list) == token.len && sql_token_spells(token, list))
			return true;
		if (!*end)
			return false;
		list = end + 1;
	}
}

bool sql_token_names(struct sql_token token, const char *list)
{
	if (token.kind == SQL_QUOTED_NAME) {
		size_t opening = token.text[0] == '"' ? 1 : strlen("U&\"");

		token = (struct sql_token){token.text + opening, token.len - opening - 1, SQL_WORD};
	}
	return token.kind == SQL_WORD && sql_token_in(token, list);
}

bool sql_take(struct sql_lexer *lexer, const char *list)
{
	struct sql_lexer ahead = *lexer;

	if (!sql_token_in(sql_next(&ahead), list))
		return false;
	*lexer = ahead;
	return true;
}

bool sql_take_keywords(struct sql_lexer *lexer, const char *first, const char *second)
{
	struct sql_lexer ahead = *lexer;

	if (!sql_take(&ahead, first) || (second && !sql_take(&ahead, second)) || sql_token_is(sql_peek(ahead), "."))
		return false;
	*lexer = ahead;
	return true;
}

bool sql_token_name(struct sql_token token, struct sql_dialect dialect, char name[SQL_NAME_SIZE])
{
	const char *pos = token.text, *end = pos + token.len;
	bool quoted = token.kind == SQL_QUOTED_NAME;
	size_t len = 0;

	name[0] = '\0';
	if (quoted ? *pos != '"' && memchr(pos, '\\', token.len) : token.kind != SQL_WORD)
		return false;
	if (quoted) {
		pos += *pos == '"' ? 1 : 3;
		end--;
	}
	for (size_t n; pos < end; pos += n, len += n) {
		if (*pos == '"')
			pos++;
		n = sql_char_length(dialect, pos, (size_t)(end - pos));
		if (len + n >= SQL_NAME_SIZE)
			break;
		memcpy(name + len, pos, n);
		if (!quoted)
			name[len] = sql_fold(name[len]);
	}
	name[len] = '\0';
	return true;
}

/* A string being decoded. `end` is its last quote. */
struct decoder {
	const char *pos, *end;
	struct sql_dialect dialect;
	struct buf *out;
};

/* Reads from `least` to `most` digits. Returns -1 if there are fewer. */
static int64_t read_digits(struct decoder *d, int base, int least, int most)
{
	int64_t value = 0;
	int count = 0;

	for (; count < most && d->pos < d->end; count++, d->pos++) {
		char c = sql_fold(*d->pos);
		int digit = sql_is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : base;

		if (digit >= base)
			break;
		value = value * base + digit;
	}
	return count >= least ? value : -1;
}

/* A byte above 127 would be in the server's encoding, not the client's. */
static bool add_ascii(struct decoder *d, int64_t code)
{
	if (code <= 0 || code > 127)
		return false;
	buf_add(d->out, &(char){(char)code}, 1);
	return true;
}

static bool add_code_point(struct decoder *d, int64_t code)
{
	if (code <= 127)
		return add_ascii(d, code);
	if (d->dialect.encoding != SQL_ENCODING_UTF8 || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return false;

	uint8_t bytes[4];
	size_t len = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
	for (size_t i = len - 1; i > 0; i--, code >>= 6)
		bytes[i] = (uint8_t)(0x80 | (code & 0x3f));
	bytes[0] = (uint8_t)(0xf00 >> len | code);
	buf_add(d->out, bytes, len);
	return true;
}

/* After a backslash in E'...'. */
static bool decode_c_escape(struct decoder *d)
{
	static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
	char c = *d->pos;

	if (c >= '0' && c <= '7')
		return add_ascii(d, read_digits(d, 8, 1, 3));
	d->pos++;
	if (c == 'u' || c == 'U')
		return add_code_point(d, c == 'u' ? read_digits(d, 16, 4, 4) : read_digits(d, 16, 8, 8));
	if (c == 'x') {
		int64_t code = read_digits(d, 16, 1, 2);

		return add_ascii(d, code < 0 ? 'x' : code);
	}

	/* Only the newer servers read \v as a control character. */
	const char *letter = memchr(letters, c, sizeof(letters) - 1);
	return c != 'v' && add_ascii(d, letter ? controls[letter - letters] : (uint8_t)c);
}

/* After the escape character in U&'...' or U&"...". */
static bool decode_unicode_escape(struct decoder *d, char escape)
{
	if (*d->pos != escape && *d->pos != '+')
		return add_code_point(d, read_digits(d, 16, 4, 4));
	return *d->pos++ == '+' ? add_code_point(d, read_digits(d, 16, 6, 6)) : add_ascii(d, escape);
}

static bool decode_quoted(struct decoder *d, enum sql_token_kind kind)
{
	while (d->pos < d->end) {
		const char *run = d->pos;

		if (kind == SQL_STRING)
			d->pos = memchr(run, '\'', (size_t)(d->end - run) + 1);
		while (d->pos < d->end && *d->pos != '\'' && *d->pos != '\\')
			d->pos += sql_char_length(d->dialect, d->pos, (size_t)(d->end - d->pos));
		buf_add(d->out, run, (size_t)(d->pos - run));
		if (d->pos == d->end)
			break;
		if (*d->pos++ == '\\') {
			if (!(kind == SQL_ESCAPE_STRING ? decode_c_escape(d) : decode_unicode_escape(d, '\\')))
				return false;
		} else if (*d->pos == '\'') {
			buf_add(d->out, d->pos++, 1);
		} else if (!(d->pos = sql_string_continuation(d->pos, d->end))) {
			return false;
		}
	}
	return true;
}

bool sql_token_string(struct sql_token token, struct sql_dialect dialect, struct buf *out)
{
	if (!sql_is_string(token.kind))
		return false;
	if (token.kind == SQL_DOLLAR_STRING) {
		size_t tag = (size_t)((const char *)memchr(token.text + 1, '$', token.len - 1) - token.text) + 1;

		buf_add(out, token.text + tag, token.len - 2 * tag);
		return true;
	}

	const char *quote = memchr(token.text, '\'', token.len);
	return decode_quoted(&(struct decoder){quote + 1, token.text + token.len - 1, dialect, out}, token.kind);
}

/* Consumes an UESCAPE clause, if there is one. Returns the escape character, or 0 if it cannot be told. */
static char read_escape_character(struct sql_lexer *rest)
{
	struct buf clause = {0};
	char escape = 0;

	if (!sql_take(rest, "uescape"))
		return '\\';
	if (sql_token_string(sql_next(rest), rest->dialect, &clause) && buf_len(&clause) == 1)
		escape = (char)*buf_bytes(&clause);
	buf_free(&clause);
	return escape;
}

bool sql_read_name(struct sql_token token, struct sql_lexer *rest, char name[SQL_NAME_SIZE])
{
	if (token.kind != SQL_QUOTED_NAME || token.text[0] == '"')
		return sql_token_name(token, rest->dialect, name);

	struct buf quoted = {0};
	struct decoder d = {token.text + strlen("U&"), token.text + token.len, rest->dialect, &quoted};
	char escape = read_escape_character(rest);
	bool ok = escape != 0;

	while (ok && d.pos < d.end) {
		size_t len = sql_char_length(d.dialect, d.pos, (size_t)(d.end - d.pos));

		if (*d.pos != escape) {
			buf_add(&quoted, d.pos, len);
			d.pos += len;
			continue;
		}
		ok = ++d.pos < d.end && decode_unicode_escape(&d, escape) && !quoted.failed;
		if (ok && buf_bytes(&quoted)[buf_len(&quoted) - 1] == '"')
			buf_add_text(&quoted, "\"");
	}
	token = (struct sql_token){(const char *)buf_bytes(&quoted), buf_len(&quoted), SQL_QUOTED_NAME};
	name[0] = '\0';
	ok = ok && token.text && !quoted.failed && sql_token_name(token, d.dialect, name);
	buf_free(&quoted);
	return ok;
}

static bool is_letter(char c)
{
	return sql_fold(c) >= 'a' && sql_fold(c) <= 'z';
}

bool sql_token_reads_clock(struct sql_token token)
{
	const char *end = token.text + token.len;

	if (!sql_is_string(token.kind))
		return false;
	for (const char *pos = token.text; pos < end; pos++) {
		const char *word = pos;

		while (pos < end && is_letter(*pos))
			pos++;
		if (pos - word >= 3 && sql_token_in((struct sql_token){word, (size_t)(pos - word), SQL_WORD},
		                                    "now today tomorrow yesterday"))
			return true;
		/* A word can be put together by escapes, by a continuation, or by the escapes of an array or range. */
		if (pos < end && (*pos == '\\' || (*pos == '\'' && sql_string_continuation(pos + 1, end))))
			return true;
	}
	return token.kind == SQL_UNICODE_STRING; /* UESCAPE can make any character an escape */
}
