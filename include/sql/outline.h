/* outline.h: reads a shape (see scan.h) as tokens and as statements. It allocates nothing. Threads: any. */
#pragma once

#include "sql/scan.h"

/* A shape, or a run of whole tokens in one. Borrowed. */
struct sql_outline {
	const uint8_t *bytes;
	size_t len;
	struct sql_dialect dialect;
};

/* The next token that is not a comment, which is taken off the front. A hole gives a token of its kind whose text
 * is the hole's two bytes. */
struct sql_token sql_outline_next(struct sql_outline *outline);
/* Takes the next statement that is not empty off the front, without its semicolon. False if there is none. */
bool sql_outline_statement(struct sql_outline *outline, struct sql_outline *statement);
/* The name that the statement ends in, as SAVEPOINT, RELEASE, ROLLBACK TO and DEALLOCATE do; "" if there is none. */
void sql_outline_last_name(struct sql_outline outline, char name[SQL_NAME_SIZE]);
/* The name that follows the first word, as in PREPARE and EXECUTE; "" if there is none. Returns what follows it. */
struct sql_outline sql_outline_second_name(struct sql_outline outline, char name[SQL_NAME_SIZE]);
/* Takes everything off the front up to and including one of these, given as for sql_token_in. False without any. */
bool sql_outline_skip_to(struct sql_outline *outline, const char *words);
