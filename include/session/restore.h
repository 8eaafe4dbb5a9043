/* restore.h: the SQL that gives a server other settings. It is plain ASCII, so it reads the same under any
 * client_encoding, and no name or value can become SQL. Statements end with a semicolon. Threads: any. */
#pragma once

#include "query/params.h"

/* Appends one statement that sets a setting for the session, or resets it if `value` is NULL. */
void restore_one(struct buf *sql, const char *name, const char *value);
/* The same, or with `local` only until the transaction ends. */
void restore_scoped(struct buf *sql, const char *name, const char *value, bool local);
/* Appends the statements that take a session from one set to the other, which is nothing if they are equal. Names
 * must be in lower case. Sent as one query, they take effect together or not at all.
 * Settings are changed with the privileges of the login role, unless `as_role` asks for those of the role in `to`. */
void restore_difference(struct buf *sql, const struct params *from, const struct params *to, bool as_role);
/* Appends an expression of type text for these bytes, which are in the encoding that the expression `encoding` names,
 * or in the server's if that is NULL. */
void restore_text(struct buf *sql, const char *text, const char *encoding);
bool is_ascii(const char *text);
