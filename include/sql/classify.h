/* classify.h: what a query's keywords say about it, without the parser. The answer is the same for all texts of one
 * shape, so it is worked out once and cached. It allocates nothing. Threads: any. */
#pragma once

#include "sql/dialect.h"

enum sql_kind {
	SQL_KIND_EMPTY,
	SQL_KIND_SELECT, /* also VALUES and TABLE. After WITH, the kind is that of the main statement */
	SQL_KIND_INSERT,
	SQL_KIND_UPDATE,
	SQL_KIND_DELETE,
	SQL_KIND_MERGE,
	SQL_KIND_CALL,
	SQL_KIND_DO,
	SQL_KIND_SET, /* also RESET */
	SQL_KIND_SHOW,
	SQL_KIND_BEGIN,    /* also START TRANSACTION */
	SQL_KIND_COMMIT,   /* also END, PREPARE TRANSACTION and COMMIT PREPARED */
	SQL_KIND_ROLLBACK, /* also ABORT and ROLLBACK PREPARED */
	SQL_KIND_SAVEPOINT,
	SQL_KIND_RELEASE,
	SQL_KIND_ROLLBACK_TO,
	SQL_KIND_COPY,
	SQL_KIND_PREPARE,
	SQL_KIND_EXECUTE,
	SQL_KIND_DEALLOCATE,
	SQL_KIND_DISCARD,
	SQL_KIND_CURSOR, /* DECLARE, FETCH, MOVE, CLOSE */
	SQL_KIND_EXPLAIN,
	SQL_KIND_DDL, /* CREATE, ALTER, DROP, GRANT, SELECT INTO, ... */
	SQL_KIND_OTHER,
};

struct sql_class {
	uint32_t statements; /* not counting empty ones */
	enum sql_kind kind;  /* of the first */
	/* Some statement changes the catalog, or is a DO block or COMMIT PREPARED, which may. What a called function or
	 * procedure does cannot be seen. */
	bool may_be_ddl;
	/* One SELECT, VALUES or TABLE with no INTO, locking clause or data-modifying CTE, that calls only built-in
	 * functions known to have no side effect. Views, operators and casts are taken on trust. */
	bool read_only;
};

/* `whole` is false if the text is only the start of the query, which is then never read_only. */
struct sql_class sql_classify(const char *text, size_t len, struct sql_dialect dialect, bool whole);

static inline bool sql_can_prepare(struct sql_class class)
{
	return class.statements == 1 && class.kind >= SQL_KIND_SELECT && class.kind <= SQL_KIND_CALL &&
	       !class.may_be_ddl;
}
