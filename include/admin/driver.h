/* driver.h: the SQL that drivers and connection pools send by themselves to open, check and reset a connection, and
 * what the console answers to it. None of it changes the pooler. It does no I/O. Threads: any. */
#pragma once

#include "admin/report.h"
#include "sql/lexer.h"

/* Zero it and set `user`. Free the report afterwards. */
struct driver_answer {
	const char *user;
	const char *tag;
	struct report report; /* has no column if the statement returns no rows */
	bool ignored;         /* it is a SET, which has no effect */
	bool ends_transaction, begins_transaction;
	bool deallocates;
	char statement[SQL_NAME_SIZE]; /* the one that it deallocates, or "" for all */
};

/* False if the text, which is one statement without its semicolon, is not such SQL. */
bool driver_answer(const char *text, size_t len, struct driver_answer *answer);
