/* lexer.h: splits SQL text into tokens as PostgreSQL 13 to 18 do. It allocates nothing and accepts any bytes.
 * Where versions differ it takes the reading of those that accept the text: 0x1F and 1_000 are numbers, and
 * "1from" is a number and a word.
 * Threads: any. Ownership: the lexer and its tokens borrow the text, which needs no terminator. */
#pragma once

#include "base/buf.h"
#include "sql/dialect.h"

enum sql_token_kind {
	SQL_END,
	SQL_WORD,        /* a keyword or a bare name. The N of N'text' is a word, as it is to the server */
	SQL_QUOTED_NAME, /* "name" or U&"name" */
	SQL_PARAMETER,   /* $1 */
	SQL_OPERATOR,    /* made of + - * / < > = ~ ! @ # % ^ & | ` ? */
	SQL_PUNCTUATION, /* ( ) [ ] , ; . : :: := .. and any byte that has no meaning */
	/* The text of the following kinds may hold secrets. A string token includes its continuations. */
	SQL_INTEGER,        /* plain decimal digits, up to 2147483647. A sign is an operator */
	SQL_NUMBER,         /* any other number */
	SQL_STRING,         /* 'text' in which a backslash is an ordinary character */
	SQL_ESCAPE_STRING,  /* E'text', or 'text' when strings do not conform */
	SQL_UNICODE_STRING, /* U&'text'; an UESCAPE clause is two further tokens */
	SQL_DOLLAR_STRING,  /* $tag$text$tag$ */
	SQL_BIT_STRING,     /* B'01' or X'ff' */
	SQL_COMMENT,
	SQL_INVALID, /* the rest of the text, from an unterminated quote or comment, or from a zero byte */
};

struct sql_token {
	const char *text;
	size_t len;
	enum sql_token_kind kind;
};

/* Copy it to look ahead. */
struct sql_lexer {
	const char *pos, *end;
	const char *signs_end; /* up to here, each + or - is known to be an operator by itself */
	struct sql_dialect dialect;
	bool portable; /* uses no vector instructions of its own */
};

static inline struct sql_lexer sql_lexer_start(const char *text, size_t len, struct sql_dialect dialect)
{
	return (struct sql_lexer){text, text + len, text, dialect, false};
}

/* The next token that is not a comment; SQL_END for ever after the last. */
struct sql_token sql_next(struct sql_lexer *lexer);
struct sql_token sql_next_or_comment(struct sql_lexer *lexer);

/* sql_token_is, for a text that has the token's length. */
bool sql_token_spells(struct sql_token token, const char *text);

/* Whether the token is this word (given in lower case, matched in any), operator or punctuation. */
static inline bool sql_token_is(struct sql_token token, const char *text)
{
	return token.len == strlen(text) && sql_token_spells(token, text);
}

/* The same for a list with a space between its entries: sql_token_in(token, "insert update delete"). */
bool sql_token_in(struct sql_token token, const char *list);
/* Whether it is a word in the list, or a quoted name that spells one in any case. */
bool sql_token_names(struct sql_token token, const char *list);

static inline struct sql_token sql_peek(struct sql_lexer lexer)
{
	return sql_next(&lexer);
}

/* Consumes the next token if it is in the list. */
bool sql_take(struct sql_lexer *lexer, const char *list);
/* Consumes a token from each list (`second` may be NULL), unless they start a name such as local.mode. */
bool sql_take_keywords(struct sql_lexer *lexer, const char *first, const char *second);

enum { SQL_NAME_SIZE = 64 };

/* The name that a word or quoted name stands for: folded or unquoted, and cut to 63 bytes at a character boundary.
 * False for other tokens and for a U&"name" with escapes. */
bool sql_token_name(struct sql_token token, struct sql_dialect dialect, char name[SQL_NAME_SIZE]);
/* The same for a token that `rest` stands after. It also reads escapes, and consumes an UESCAPE clause. False where
 * only the server can tell the name. */
bool sql_read_name(struct sql_token token, struct sql_lexer *rest, char name[SQL_NAME_SIZE]);
/* Appends the value of a string token of any spelling except a bit string, in the client's encoding.
 * False, with part of it appended, for other tokens and where only the server can tell the value: escapes that
 * are malformed, or that give a zero byte or a character that the client's encoding might spell differently.
 * The caller must rule out an UESCAPE clause after a U& string. */
bool sql_token_string(struct sql_token token, struct sql_dialect dialect, struct buf *out);

static inline bool sql_is_string(enum sql_token_kind kind)
{
	return kind >= SQL_STRING && kind <= SQL_DOLLAR_STRING;
}

static inline bool sql_is_literal(enum sql_token_kind kind)
{
	return kind >= SQL_INTEGER && kind <= SQL_BIT_STRING;
}

static inline bool sql_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool sql_is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool sql_starts_word(char c)
{
	return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (c & 0x80);
}

static inline bool sql_continues_word(char c)
{
	return sql_starts_word(c) || sql_is_digit(c) || c == '$';
}

static inline char sql_fold(char c)
{
	return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

/* Given the place just after a closing quote, the place just after the quote that continues the string, or NULL. */
const char *sql_string_continuation(const char *pos, const char *end);
