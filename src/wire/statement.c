#include "wire/statement.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

/* A count falls to zero, and an interned statement is found, only under the lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct statement *interned;
static _Atomic uint64_t names_given;

static void give_name(struct statement *statement)
{
	snprintf(statement->name, sizeof statement->name, STATEMENT_PREFIX "%" PRIu64,
	         atomic_fetch_add(&names_given, 1) + 1);
}

struct statement *statement_private(const void *body, size_t len, bool named)
{
	struct statement *statement = malloc(sizeof *statement + len);

	if (!statement)
		return NULL;
	*statement = (struct statement){.refs = 1, .len = len};
	memcpy(statement->body, body, len);
	if (named)
		give_name(statement);
	return statement;
}

struct statement *statement_intern(uint64_t context, const void *body, size_t len)
{
	struct statement *fresh = statement_private(body, len, false);
	struct statement *found;
	unsigned key_len = (unsigned)(sizeof context + len);
	unsigned hash;

	if (!fresh)
		return NULL;
	fresh->context = context;

	const uint8_t *key = (const uint8_t *)fresh + offsetof(struct statement, context);
	HASH_VALUE(key, key_len, hash);
	pthread_mutex_lock(&lock);
	HASH_FIND_BYHASHVALUE(hh, interned, key, key_len, hash, found);
	if (found) {
		statement_hold(found);
	} else {
		give_name(fresh);
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, interned, key, key_len, hash, fresh);
		fresh->interned = fresh->hh.tbl;
	}
	pthread_mutex_unlock(&lock);
	if (!found)
		return fresh;
	free(fresh);
	return found;
}

struct statement *statement_hold(struct statement *statement)
{
	if (statement)
		atomic_fetch_add_explicit(&statement->refs, 1, memory_order_relaxed);
	return statement;
}

static bool drop_interned(struct statement *statement)
{
	for (uint32_t refs = atomic_load(&statement->refs); refs > 1;) {
		if (atomic_compare_exchange_weak(&statement->refs, &refs, refs - 1))
			return false;
	}
	pthread_mutex_lock(&lock);
	bool last = atomic_fetch_sub(&statement->refs, 1) == 1;
	if (last)
		HASH_DELETE(hh, interned, statement);
	pthread_mutex_unlock(&lock);
	return last;
}

void statement_drop(struct statement *statement)
{
	if (statement && (statement->interned ? drop_interned(statement) : atomic_fetch_sub(&statement->refs, 1) == 1))
		free(statement);
}

void statement_cache_init(struct statement_cache *cache)
{
	*cache = (struct statement_cache){0};
	list_init(&cache->lru);
}

void statement_cache_clear(struct statement_cache *cache)
{
	while (cache->count)
		statement_drop(statement_cache_evict(cache));
}

struct cached_statement *statement_cache_find(const struct statement_cache *cache, const struct statement *statement)
{
	struct cached_statement *entry;

	HASH_FIND_PTR(cache->table, &statement, entry);
	return entry;
}

struct cached_statement *statement_cache_use(struct statement_cache *cache, struct statement *statement)
{
	struct cached_statement *entry = statement_cache_find(cache, statement);

	if (entry) {
		list_remove(&entry->lru);
		list_append(&cache->lru, &entry->lru);
		return entry;
	}
	entry = calloc(1, sizeof *entry);
	if (!entry)
		return NULL;
	entry->statement = statement;
	HASH_ADD_PTR(cache->table, statement, entry);
	if (!entry->hh.tbl) {
		free(entry);
		return NULL;
	}
	statement_hold(statement);
	list_append(&cache->lru, &entry->lru);
	cache->count++;
	return entry;
}

struct statement *statement_cache_evict(struct statement_cache *cache)
{
	struct cached_statement *entry = container_of(list_pop(&cache->lru), struct cached_statement, lru);
	struct statement *statement = entry->statement;

	HASH_DELETE(hh, cache->table, entry); /* NOLINT(clang-analyzer-core.NullDereference): the table holds it */
	cache->count--;
	free(entry);
	return statement;
}
