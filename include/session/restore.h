/* restore.h: the SQL that gives a server other settings. It is plain ASCII, so it reads the same under any
 * client_encoding, and no name or value can become SQL. Statements end with a semicolon. Threads: any. */
#pragma once

#include "query/params.h"

enum restore_option {
	RESTORE_LOCAL = 1 << 0,   /* only until the transaction ends */
	RESTORE_AS_ROLE = 1 << 1, /* with the privileges of the role that is being set, not those of the login role */
	/* The role may not call set_config. A list such as search_path may then come out with other blanks and quotes.
	 */
	RESTORE_BY_SET = 1 << 2,
};

/* Appends one statement that sets a setting, or resets it if `value` is NULL. */
void restore_one(struct buf *sql, const char *name, const char *value, unsigned options);
/* Appends the statements that take a session from one set to the other, which is nothing if they are equal. Names
 * must be in lower case. Sent as one query, they take effect together or not at all. */
void restore_difference(struct buf *sql, const struct params *from, const struct params *to, unsigned options);
/* Whether restore_one would call set_config. */
bool restore_calls_function(const char *name, const char *value);
/* Appends an expression of type text for these bytes, which are in the encoding that the expression `encoding` names,
 * or in the server's if that is NULL. */
void restore_text(struct buf *sql, const char *text, const char *encoding);
