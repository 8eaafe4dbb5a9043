/* BEGIN, ATOMIC, CASE and END can all be names, so they are known only by their place in the grammar:
 * CREATE [OR REPLACE] FUNCTION|PROCEDURE ... BEGIN ATOMIC [statement ;]... END */
#include "sql/split.h"

enum place { AT_START, AFTER_CREATE, IN_ROUTINE, AFTER_BEGIN, BETWEEN_BODY_STATEMENTS, IN_BODY_STATEMENT, ELSEWHERE };

static enum place place_after(enum place place, struct sql_token token)
{
	switch (place) {
	case AT_START:
		return sql_token_is(token, "create") ? AFTER_CREATE : ELSEWHERE;
	case AFTER_CREATE:
		if (sql_token_in(token, "or replace"))
			return AFTER_CREATE;
		return sql_token_in(token, "function procedure") ? IN_ROUTINE : ELSEWHERE;
	case IN_ROUTINE:
	case AFTER_BEGIN:
		if (place == AFTER_BEGIN && sql_token_is(token, "atomic"))
			return BETWEEN_BODY_STATEMENTS;
		return sql_token_is(token, "begin") ? AFTER_BEGIN : IN_ROUTINE;
	case BETWEEN_BODY_STATEMENTS:
		return sql_token_is(token, "end") ? ELSEWHERE : IN_BODY_STATEMENT;
	default:
		return place;
	}
}

bool sql_split_ends(struct sql_split *split, struct sql_token token)
{
	if (split->depth) {
		split->depth += sql_token_is(token, "(");
		split->depth -= sql_token_is(token, ")");
		return false;
	}
	if (!sql_token_is(token, ";")) {
		split->depth = sql_token_is(token, "(");
		split->place = (uint8_t)place_after(split->place, token);
		return false;
	}

	bool in_body = split->place == BETWEEN_BODY_STATEMENTS || split->place == IN_BODY_STATEMENT;
	split->place = in_body ? BETWEEN_BODY_STATEMENTS : AT_START;
	return !in_body;
}
