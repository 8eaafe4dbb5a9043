#include "rewrite/failure.h"

#include "wire/build.h"

static bool is_class(const char *sqlstate, const char *class)
{
	return strncmp(sqlstate, class, 2) == 0;
}

/* The errors of an operator, a function or an assignment that does not fit its operands' types. */
static bool is_mismatch(const char *sqlstate)
{
	return strlen(sqlstate) == 5 && strstr("42883 42725 42804 42846", sqlstate);
}

enum failure failure_of(const struct message *error, bool in_guard, bool kept_types)
{
	const char *sqlstate = error_field(message_body(error), 'C'), *routine = error_field(message_body(error), 'R');

	if (is_class(sqlstate, "57") || is_class(sqlstate, "40") || strcmp(sqlstate, "55P03") == 0)
		return FAILURE_INTERRUPTED;
	if (is_class(sqlstate, "26"))
		return FAILURE_LOST;
	/* That routine raises "cached plan must not change result type". */
	if (in_guard || (kept_types && is_mismatch(sqlstate)) ||
	    (routine && strcmp(routine, "RevalidateCachedQuery") == 0))
		return FAILURE_OUT_OF_DATE;
	return is_class(sqlstate, "22") ? FAILURE_BAD_VALUE : FAILURE_OTHER;
}

void failure_build_retry_error(struct buf *out)
{
	build_detailed_error(out, "ERROR", "40001",
	                     "the schema changed under a rewritten statement: retry the transaction",
	                     "The statement did not run. From now on pgtally sends it as it is written.");
}
