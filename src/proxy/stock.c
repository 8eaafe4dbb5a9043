#include "proxy/stock.h"

#include "proxy/errand.h"
#include "proxy/server.h"
#include "proxy/worker.h"
#include "wire/build.h"

void stock_finished(struct server *server, const struct owed *owed)
{
	bool succeeded = !(owed->flags & (OWED_FAILED | OWED_SKIPPED));
	struct cached_statement *entry = statement_cache_find(&server->statements, owed->statement);

	if (owed->flags & OWED_EVICTS) {
		/* It is still there, and must stay known to be closed later. */
		if (!succeeded && !entry)
			statement_cache_use(&server->statements, owed->statement);
		return;
	}
	if (succeeded && !owed->statement->accepted)
		owed->statement->accepted = true;
	if (entry && entry->pending)
		entry->pending--;
	if (entry && !succeeded)
		entry->parsed = 0;
}

void prepared_server_lost_all(struct server *server)
{
	list_each(link, &server->statements.lru) {
		struct cached_statement *entry = container_of(link, struct cached_statement, lru);

		if (!entry->pending)
			entry->parsed = 0;
	}
}

void prepared_distrust(struct server *server, const struct statement *statement)
{
	struct cached_statement *entry = statement_cache_find(&server->statements, statement);

	if (entry)
		entry->parsed = 0;
}

static bool is_usable(const struct server *server, const struct cached_statement *entry, usec_t since)
{
	return entry && entry->parsed && entry->parsed >= since &&
	       (!entry->pending || entry->batch == server->exchange.batch);
}

bool prepared_ready(const struct server *server, const struct statement *statement, usec_t since)
{
	return is_usable(server, statement_cache_find(&server->statements, statement), since);
}

struct owed *stock_expect(struct server *server, uint8_t request, struct errand *errand)
{
	struct owed *owed = server_expect(server, request, errand);

	if (!errand)
		owed->flags |= OWED_QUIET;
	return owed;
}

struct owed *stock_close(struct server *server, const char *name, struct errand *errand)
{
	build_target(server_output(server), 'C', 'S', name);
	return stock_expect(server, 'C', errand);
}

void stock_write_parse(struct server *server, const struct statement *statement)
{
	struct buf *out = server_output(server);

	put_u8(out, 'P');
	put_u32(out, (uint32_t)(sizeof(uint32_t) + strlen(statement->name) + 1 + statement->len));
	put_string(out, statement->name);
	conn_write(&server->conn, statement->body, statement->len);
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
	struct statement_cache *cache = &server->statements;

	disown_parses(&server->exchange, container_of(cache->lru.next, struct cached_statement, lru));

	struct statement *evicted = statement_cache_evict(cache);
	struct owed *owed = stock_close(server, evicted->name, errand);
	owed->flags |= OWED_EVICTS;
	owed->statement = evicted;
}

struct cached_statement *stock_make_place(struct server *server, struct statement *statement, struct errand *errand)
{
	struct statement_cache *cache = &server->statements;
	int configured = worker_settings()->max_prepared_statements;
	uint32_t limit = configured > 0 ? (uint32_t)configured : 1;

	/* Even without an entry it may be there, if the Close that evicted it is yet to be skipped. */
	stock_close(server, statement->name, errand);

	struct cached_statement *entry = statement_cache_use(cache, statement);
	while (entry && cache->count > limit)
		evict(server, errand);
	if (!entry)
		server_output(server)->failed = true;
	return entry;
}

void stock_note_parse(struct server *server, struct owed *owed, struct cached_statement *entry)
{
	counter_add(&server->shard->traffic.server_parse_count, 1);
	if (!entry)
		return;
	owed->flags |= OWED_PREPARES;
	owed->statement = statement_hold(entry->statement);
	entry->parsed = worker_now();
	entry->batch = server->exchange.batch;
	entry->pending++;
}

bool prepared_ensure(struct server *server, struct statement *statement, usec_t since, struct errand *errand)
{
	struct cached_statement *entry = statement_cache_find(&server->statements, statement);

	if (is_usable(server, entry, since)) {
		list_remove(&entry->lru);
		list_append(&server->statements.lru, &entry->lru);
		return false;
	}
	entry = stock_make_place(server, statement, errand);
	stock_write_parse(server, statement);
	stock_note_parse(server, stock_expect(server, 'P', errand), entry);
	return true;
}
