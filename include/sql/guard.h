/* guard.h: asks a server to write a statement's guard. It does no I/O. Threads: any.
 *
 * A prepared statement outlives some changes that a query would see. PostgreSQL keeps its parameter types and the
 * constants that it once read or worked out, and does not look at it again when a new object hides one that it uses,
 * or when a role's memberships change. A guard is a second statement, run between the first one's Bind and Execute,
 * which fails unless all that the first depends on is as it was when the guard was written. */
#pragma once

#include "sql/lexer.h"

struct sql_guarded {
	const char *text; /* of the statement, with its parameters */
	struct sql_dialect dialect;
	bool writes;
	bool infers;      /* the server chooses the type of a parameter */
	bool by_position; /* as in struct sql_plan */
};

/* Appends the text of a query with one row of two texts. The first is one of enum sql_guard_finding. The second is the
 * guard, or NULL if the statement depends on nothing. */
void sql_guard_query(struct buf *sql);

enum sql_guard_finding {
	SQL_GUARD_TABLES_ONLY = 't', /* it uses no view and no function of a user's */
	SQL_GUARD_CALLS_ONLY = 'n',  /* it calls a function or procedure of a user's, and names no relation */
	SQL_GUARD_OTHER = 'o',
	/* With the rest, no guard would be enough. */
	SQL_GUARD_ROW_SECURITY = 's',
	SQL_GUARD_FOLDED_FUNCTION = 'f', /* the planner may put its result or its body into the plan */
	SQL_GUARD_LOOKED_UP = 'l',       /* a constant in the plan may come from the catalog */
	SQL_GUARD_RULE_SELECTS = 'r',    /* the rows of a SELECT that a rule adds are sent only in answer to a Query */
	SQL_GUARD_COMMITS = 'c',         /* after a guard, a procedure could not end the transaction */
	SQL_GUARD_PARTITIONS = 'p',      /* a plan for all values would lock every partition or child */
	SQL_GUARD_PARTIAL_INDEX = 'i',   /* a plan for all values could not use it */
};

/* Appends that query's arguments, as Bind has them after its two names. False if a name in the text has Unicode
 * escapes. */
bool sql_guard_arguments(const struct sql_guarded *statement, struct buf *out);
