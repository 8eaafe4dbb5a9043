/* statements.h: a table of the names that SQL PREPARE has defined, for a client or on a server, oldest first.
 * Threads: those of its owner. */
#pragma once

#include "query/params.h"
#include "wire/statement.h"

struct sql_statement {
	UT_hash_handle hh;
	/* Held. The text of the PREPARE, made anew by each, so that a copy on a server is never older than it.
	 * NULL for a stand-in that only occupies the name. */
	struct statement *definition;
	const struct params *settings; /* held: those under which the text was read */
	char name[];
};

struct sql_statement *sql_statement_find(struct sql_statement *table, const char *name);
/* Adds or replaces. False without memory. */
bool sql_statement_put(struct sql_statement **table, const char *name, struct statement *definition,
                       const struct params *settings);
void sql_statement_remove(struct sql_statement **table, const char *name);
void sql_statements_clear(struct sql_statement **table);
