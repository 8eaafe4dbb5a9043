#include "prepared/cache.h"

const struct statement_cache *prepared_cache(const struct server *server)
{
	return &server->prepared->cache;
}

void cache_finished(struct server *server, const struct owed *owed)
{
	bool succeeded = owed_succeeded(owed);
	struct cached_statement *entry = statement_cache_find(&server->prepared->cache, owed->statement);

	if (owed->flags & OWED_EVICTS) {
		/* It is still there, and must stay known to be closed later. */
		if (!succeeded && !entry)
			statement_cache_use(&server->prepared->cache, owed->statement);
		return;
	}
	if (owed->flags & OWED_FAILED)
		owed->statement->accepted_columns = 0;
	if (entry && entry->pending)
		entry->pending--;
	if (entry && !succeeded)
		entry->parsed = 0;
}

void prepared_server_lost_all(struct server *server)
{
	list_each(link, &server->prepared->cache.lru) {
		struct cached_statement *entry = container_of(link, struct cached_statement, lru);

		if (!entry->pending)
			entry->parsed = 0;
	}
}

void prepared_distrust(struct server *server, const struct statement *statement)
{
	struct cached_statement *entry = statement_cache_find(&server->prepared->cache, statement);

	if (entry)
		entry->parsed = 0;
}

struct cached_statement *cache_usable(const struct server *server, const struct statement *statement, usec_t since)
{
	struct cached_statement *entry = statement_cache_find(&server->prepared->cache, statement);

	return entry && entry->parsed && entry->parsed >= since &&
	                       (!entry->pending || entry->batch == server->exchange.batch)
	               ? entry
	               : NULL;
}

void cache_note_use(struct server *server, struct cached_statement *entry)
{
	list_remove(&entry->lru);
	list_append(&server->prepared->cache.lru, &entry->lru);
}

bool prepared_ready(const struct server *server, const struct statement *statement, usec_t since)
{
	return cache_usable(server, statement, since);
}

/* If the statement comes back into the cache, the answers to these must not pass for those to its later Parse. */
static void disown_parses(const struct exchange *x, const struct cached_statement *entry)
{
	for (uint32_t i = x->count, left = entry->pending; i && left;) {
		struct owed *owed = exchange_at(x, --i);

		if (owed->flags & OWED_PREPARES && owed->statement == entry->statement) {
			owed->flags &= (uint16_t)~OWED_PREPARES;
			left--;
		}
	}
}

static void evict(struct server *server, struct errand *errand)
{
	struct statement_cache *cache = &server->prepared->cache;

	disown_parses(&server->exchange, container_of(cache->lru.next, struct cached_statement, lru));

	struct statement *evicted = statement_cache_evict(cache);
	struct owed *owed = send_close(server, 'S', evicted->name, errand);
	owed->flags |= OWED_EVICTS;
	owed->statement = evicted;
}

void cache_close_all(struct server *server)
{
	while (server->prepared->cache.count)
		evict(server, NULL);
}

struct cached_statement *cache_make_place(struct server *server, struct statement *statement, struct errand *errand)
{
	struct statement_cache *cache = &server->prepared->cache;
	int configured = worker_settings()->max_prepared_statements;
	uint32_t limit = configured > 0 ? (uint32_t)configured : 1;

	/* Even without an entry it may be there, if the Close that evicted it is yet to be skipped. */
	send_close(server, 'S', statement->name, errand);

	struct cached_statement *entry = statement_cache_use(cache, statement);
	while (entry && cache->count > limit)
		evict(server, errand);
	if (!entry)
		out_of_memory(server);
	return entry;
}

void cache_note_parse(struct server *server, struct owed *owed, struct cached_statement *entry, uint64_t made_for)
{
	counter_add(&server->shard->traffic.server_parse_count, 1);
	if (!entry)
		return;
	owed->flags |= OWED_PREPARES;
	owed->statement = statement_hold(entry->statement);
	entry->parsed = worker_now();
	entry->batch = server->exchange.batch;
	entry->pending++;
	entry->made_for = made_for;
	entry->signature = (struct signature){0};
}

bool prepared_ensure(struct server *server, struct statement *statement, usec_t since, struct errand *errand)
{
	struct cached_statement *entry = cache_usable(server, statement, since);

	if (entry) {
		cache_note_use(server, entry);
		return false;
	}
	entry = cache_make_place(server, statement, errand);
	cache_note_parse(server, send_parse(server, statement->name, statement->body, statement->len, errand), entry,
	                 0);
	return true;
}
