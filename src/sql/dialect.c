#include "sql/dialect.h"

#include <string.h>

#include "base/list.h"
#include "sql/lexer.h"

/* Each name or alias, as the server compares them, between spaces. */
static const struct {
	enum sql_encoding encoding;
	const char *names;
} families[] = {
	{SQL_ENCODING_UTF8, " utf8 unicode "},
	{SQL_ENCODING_EUC, " euccn eucjis2004 eucjp euckr euctw muleinternal "},
	{SQL_ENCODING_SJIS, " sjis shiftjis shiftjis2004 mskanji win932 windows932 "},
	{SQL_ENCODING_DOUBLE_BYTE, " big5 win950 windows950 gbk win936 windows936 uhc win949 windows949 johab "},
	{SQL_ENCODING_GB18030, " gb18030 "},
};

/* The server ignores case and everything but letters and digits. */
static enum sql_encoding family_of(const char *name)
{
	char clean[SQL_NAME_SIZE] = " ";
	size_t len = 1;

	for (; *name && len < sizeof(clean) - 2; name++) {
		char c = sql_fold(*name);

		if (sql_is_digit(c) || (c >= 'a' && c <= 'z'))
			clean[len++] = c;
	}
	clean[len] = ' ';
	for (size_t i = 0; i < lengthof(families); i++)
		if (strstr(families[i].names, clean))
			return families[i].encoding;
	return SQL_ENCODING_SINGLE_BYTE;
}

static bool is_off(const char *value)
{
	struct sql_token word = {value, strlen(value), SQL_WORD};

	return sql_token_in(word, "off of false fals fal fa f no n 0");
}

struct sql_dialect sql_dialect_of(const char *client_encoding, const char *standard_conforming_strings)
{
	return (struct sql_dialect){
		.encoding = (uint8_t)(client_encoding ? family_of(client_encoding) : SQL_ENCODING_UTF8),
		.backslash_escapes = standard_conforming_strings && is_off(standard_conforming_strings),
	};
}

static size_t claimed_length(enum sql_encoding encoding, const uint8_t *bytes, size_t len)
{
	switch (encoding) {
	case SQL_ENCODING_UTF8:
		return 1U + (bytes[0] >= 0xc0) + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	case SQL_ENCODING_SINGLE_BYTE:
		return 1;
	case SQL_ENCODING_EUC:
		return bytes[0] == 0x8f ? 3 : 2;
	case SQL_ENCODING_SJIS:
		return bytes[0] >= 0xa1 && bytes[0] <= 0xdf ? 1 : 2;
	case SQL_ENCODING_GB18030:
		return len > 1 && sql_is_digit((char)bytes[1]) ? 4 : 2;
	default:
		return 2;
	}
}

size_t sql_char_length(struct sql_dialect dialect, const char *text, size_t len)
{
	const uint8_t *bytes = (const uint8_t *)text;

	if (bytes[0] < 0x80)
		return 1;

	/* A byte that no character has in that place ends a broken one, so a quote is never swallowed. */
	uint8_t lowest_trail = sql_has_ascii_trail_bytes(dialect) ? '0' : 0x80;
	size_t claimed = claimed_length(dialect.encoding, bytes, len), n = 1;
	while (n < claimed && n < len && bytes[n] >= lowest_trail)
		n++;
	return n;
}

size_t sql_char_count(struct sql_dialect dialect, const void *text, size_t len)
{
	size_t count = 0;

	for (size_t at = 0; at < len; count++)
		at += sql_char_length(dialect, (const char *)text + at, len - at);
	return count;
}
