/* split.h: which semicolons end a statement. Those in the actions of a rule and in BEGIN ATOMIC ... END do not.
 * It agrees with the server on every text that the server would run. Threads: any. */
#pragma once

#include "sql/lexer.h"

/* Zeroed, it stands before a statement. */
struct sql_split {
	size_t depth; /* of parentheses */
	uint8_t place;
};

/* Give it each token but comments, in order. After the one for which it is true, it stands before a statement again. */
bool sql_split_ends(struct sql_split *split, struct sql_token token);
