/* statement.h: the content of a Parse message, and one server's cache of those it has prepared.
 * Shared statements are interned for the whole process: equal context and equal bytes give one statement.
 * Threads: a statement is immutable, and any thread may hold or drop it. A cache belongs to its server. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/list.h"

#define STATEMENT_PREFIX "PGBOUNCER_"

/* What a Describe says of a statement, as two hashes. Each is 0 until it is known. */
struct signature {
	uint64_t parameters; /* their types */
	uint64_t columns;    /* their names and types, or one of the following */
};
enum {
	COLUMNS_NONE = 1,    /* it returns no rows */
	COLUMNS_CHANGED = 2, /* they changed before they were ever described */
};

struct statement {
	UT_hash_handle hh;
	_Atomic uint32_t refs;
	bool interned;
	/* The signature that a server last gave it. The columns are 0 if none has, or if it has failed since. */
	_Atomic uint64_t accepted_parameters, accepted_columns;
	char name[32]; /* on every server; empty if it goes in no cache */
	size_t len;
	uint64_t context; /* identifies the settings under which the text is read; the key starts here */
	uint8_t body[];   /* Parse after the name: the text, its terminator, the parameter types */
};

/* Each returns a statement that the caller holds, or NULL without memory. */
struct statement *statement_intern(uint64_t context, const void *body, size_t len);
/* One that nobody else shares. Only if `named` can it go in a cache. */
struct statement *statement_private(const void *body, size_t len, bool named);
/* Both accept NULL. */
struct statement *statement_hold(struct statement *statement);
void statement_drop(struct statement *statement);

/* Invariant: a statement that may exist on the server has an entry. An entry with `parsed` 0 promises nothing. */
struct cached_statement {
	UT_hash_handle hh;
	struct list lru;
	struct statement *statement; /* held */
	usec_t parsed;               /* when its latest Parse was sent */
	uint32_t pending;            /* Parse messages not yet answered */
	uint32_t batch;              /* the exchange's batch that holds the latest */
	uint64_t made_for;           /* the id of the definition that the latest was sent for, or 0 */
	struct signature signature;  /* of the latest */
};

struct statement_cache {
	struct cached_statement *table;
	struct list lru; /* least recently used first */
	uint32_t count;
};

void statement_cache_init(struct statement_cache *cache);
void statement_cache_clear(struct statement_cache *cache);
struct cached_statement *statement_cache_find(const struct statement_cache *cache, const struct statement *statement);
/* Finds or adds the entry and makes it the most recently used. NULL without memory. */
struct cached_statement *statement_cache_use(struct statement_cache *cache, struct statement *statement);
/* Removes the least recently used entry and returns its statement, held. The cache must not be empty. */
struct statement *statement_cache_evict(struct statement_cache *cache);
