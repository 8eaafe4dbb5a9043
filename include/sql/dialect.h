/* dialect.h: the settings of a session that change how its SQL text splits into tokens. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Client encodings, grouped by how long their characters are. */
enum sql_encoding {
	SQL_ENCODING_UTF8,
	SQL_ENCODING_SINGLE_BYTE, /* LATIN1, WIN1252, SQL_ASCII, ... */
	SQL_ENCODING_EUC,         /* EUC_*, MULE_INTERNAL: every byte of a long character is above 127 */
	/* From here on, a later byte of a character can equal an ASCII character, such as the backslash. */
	SQL_ENCODING_SJIS,        /* SJIS, SHIFT_JIS_2004 */
	SQL_ENCODING_DOUBLE_BYTE, /* BIG5, GBK, UHC, JOHAB */
	SQL_ENCODING_GB18030,
};

/* Zeroed, it means UTF8 with standard_conforming_strings on. Pass it by value. */
struct sql_dialect {
	uint8_t encoding;       /* enum sql_encoding */
	bool backslash_escapes; /* standard_conforming_strings is off */
};

/* From the values of the two settings, in any spelling that the server accepts. NULL means the default. */
struct sql_dialect sql_dialect_of(const char *client_encoding, const char *standard_conforming_strings);
/* The length of the character that starts `text`: at least 1 and at most len, which must not be 0. */
size_t sql_char_length(struct sql_dialect dialect, const char *text, size_t len);
size_t sql_char_count(struct sql_dialect dialect, const void *text, size_t len);

static inline bool sql_has_ascii_trail_bytes(struct sql_dialect dialect)
{
	return dialect.encoding >= SQL_ENCODING_SJIS;
}

static inline bool sql_same_dialect(struct sql_dialect a, struct sql_dialect b)
{
	return a.encoding == b.encoding && a.backslash_escapes == b.backslash_escapes;
}
