/* subxacts.h: follows the savepoints of one transaction, to count its subtransactions as the server does.
 * A subtransaction counts from its first write, or that of one inside it, until it is rolled back.
 * Savepoints are known by a hash of their names. A zeroed struct is a transaction that has none. */
#pragma once

#include "base/buf.h"

enum {
	SUBXACTS_CACHED = 64, /* what a backend has room for in shared memory */
	SUBXACTS_DEPTH_MAX = 16384,
};

struct subxacts {
	struct buf open;  /* the open savepoints, outermost first */
	uint32_t writing; /* how many of those, from the outermost on, are counted */
	uint32_t count;
	bool overflowed; /* lasts until the transaction ends, as it does in the server */
};

/* The transaction has ended. Frees the memory. */
void subxacts_end(struct subxacts *subxacts);
void subxacts_savepoint(struct subxacts *subxacts, uint64_t name);
void subxacts_release(struct subxacts *subxacts, uint64_t name);
void subxacts_rollback_to(struct subxacts *subxacts, uint64_t name);
/* An error, which rolls back the innermost subtransaction. */
void subxacts_fail(struct subxacts *subxacts);
/* True if this write is the one that overflows. */
bool subxacts_write(struct subxacts *subxacts);

static inline bool subxacts_open(const struct subxacts *subxacts)
{
	return buf_len(&subxacts->open) > 0;
}
