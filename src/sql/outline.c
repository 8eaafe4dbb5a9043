#include "sql/outline.h"

#include "sql/split.h"

enum { HOLE_SIZE = 2 };

static enum sql_token_kind kind_of_hole(uint8_t hole)
{
	switch (hole) {
	case SQL_HOLE_INTEGER:
		return SQL_INTEGER;
	case SQL_HOLE_NUMBER:
		return SQL_NUMBER;
	case SQL_HOLE_STRING:
		return SQL_STRING;
	case SQL_HOLE_BITS:
		return SQL_BIT_STRING;
	case SQL_HOLE_COMMENT:
		return SQL_COMMENT;
	default:
		return SQL_INVALID;
	}
}

struct sql_token sql_outline_next(struct sql_outline *outline)
{
	struct sql_token token;

	do {
		struct sql_lexer lexer = sql_lexer_start((const char *)outline->bytes, outline->len, outline->dialect);

		/* The lexer takes the zero byte of a hole for the start of an invalid tail. */
		token = sql_next(&lexer);
		if (token.kind == SQL_INVALID && token.len >= HOLE_SIZE && !token.text[0]) {
			token = (struct sql_token){token.text, HOLE_SIZE, kind_of_hole((uint8_t)token.text[1])};
			lexer.pos = token.text + HOLE_SIZE;
		}
		outline->bytes = (const uint8_t *)lexer.pos;
		outline->len = (size_t)(lexer.end - lexer.pos);
	} while (token.kind == SQL_COMMENT);
	return token;
}

bool sql_outline_statement(struct sql_outline *outline, struct sql_outline *statement)
{
	struct sql_token token = sql_outline_next(outline);
	struct sql_split split = {0};

	while (sql_token_is(token, ";"))
		token = sql_outline_next(outline);
	*statement = (struct sql_outline){(const uint8_t *)token.text, 0, outline->dialect};
	for (; token.kind != SQL_END && !sql_split_ends(&split, token); token = sql_outline_next(outline))
		statement->len = (size_t)(outline->bytes - statement->bytes);
	return statement->len > 0;
}

void sql_outline_last_name(struct sql_outline outline, char name[SQL_NAME_SIZE])
{
	struct sql_token last = {0};

	for (struct sql_token token; (token = sql_outline_next(&outline)).kind != SQL_END;) {
		if (!sql_token_is(token, ";"))
			last = token;
	}
	sql_token_name(last, outline.dialect, name);
}

struct sql_outline sql_outline_second_name(struct sql_outline outline, char name[SQL_NAME_SIZE])
{
	while (sql_token_is(sql_outline_next(&outline), ";"))
		continue;
	sql_token_name(sql_outline_next(&outline), outline.dialect, name);
	return outline;
}

bool sql_outline_skip_to(struct sql_outline *outline, const char *words)
{
	for (struct sql_token token; (token = sql_outline_next(outline)).kind != SQL_END;) {
		if (sql_token_in(token, words))
			return true;
	}
	return false;
}
