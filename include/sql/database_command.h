/* database_command.h: finds the statements that PostgreSQL refuses while other sessions are in some database: DROP
 * DATABASE, ALTER DATABASE with RENAME or SET TABLESPACE, and CREATE DATABASE, for its template. Threads: any. */
#pragma once

#include "sql/lexer.h"

/* Whether the statement at the lexer is one of them. `name` is then the database that must have no other session. */
bool sql_needs_unused_database(struct sql_lexer lexer, char name[SQL_NAME_SIZE]);
