/* failure.h: what an error says about the rewritten statement that raised it. It does no I/O. Threads: any. */
#pragma once

#include "base/buf.h"
#include "wire/reader.h"

enum failure {
	FAILURE_INTERRUPTED, /* a cancel, a timeout, a deadlock or a conflict. To go on after it would be to ignore it
	                      */
	FAILURE_LOST,        /* the server no longer has the statement */
	FAILURE_OUT_OF_DATE, /* something that the statement depends on has changed */
	FAILURE_BAD_VALUE,
	FAILURE_OTHER,
};

/* `in_guard`: the guard raised it. `kept_types`: it came from a Bind, with types that the server chose earlier. */
enum failure failure_of(const struct message *error, bool in_guard, bool kept_types);
/* Appends the error that a client gets for FAILURE_LOST and FAILURE_OUT_OF_DATE inside a transaction block. */
void failure_build_retry_error(struct buf *out);
