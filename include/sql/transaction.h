/* transaction.h: recognises the statements that begin and end a transaction block, in the forms that cannot fail to
 * parse on PostgreSQL 13 to 18. It allocates nothing. Threads: any. */
#pragma once

#include "sql/dialect.h"

enum sql_boundary {
	SQL_NO_BOUNDARY, /* any other text, such as one with AND CHAIN or a second statement */
	SQL_BEGIN,
	SQL_START_TRANSACTION,
	SQL_COMMIT,   /* also END */
	SQL_ROLLBACK, /* also ABORT */
};

enum sql_boundary sql_boundary_of(const char *text, size_t len, struct sql_dialect dialect);
