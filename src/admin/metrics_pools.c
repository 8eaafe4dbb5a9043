/* pgtally_statement_* and pgtally_pool_*. Every pool has the four figures that alerts need. Only the metrics_max_pools
 * busiest have the rest; what the others add between two scrapes goes to series labelled "*", which therefore never
 * fall when pools change places. */
#include <stdlib.h>

#include "admin/exposition.h"
#include "admin/metrics.h"
#include "admin/query_series.h"
#include "pool/registry.h"
#include "pool/workers.h"
#include "stats/groups.h"
#include "tally/table.h"

#define STATEMENT "pgtally_statement_"
#define POOL_WAIT "pgtally_pool_wait_seconds"
#define POOL_PINNED "pgtally_pool_pinned_servers"
#define POOL_FAILED_WAITS "pgtally_pool_failed_waits_total"

struct pool_figures {
	struct query_series statements;
	struct coarse_histogram waits;
	uint64_t failed_waits, pinned;
};

/* Kept from one scrape to the next. */
struct pool_series {
	UT_hash_handle hh;
	struct pool_figures now, before; /* only `now` has labels */
	uint64_t load;
	bool is_open;  /* it is in the registry */
	bool has_rows; /* in the query table */
	char names[];  /* of the database and the user, which are the key */
};

struct scrape {
	struct buf key;
	bool failed;
};

static struct pool_series *pools;
static struct pool_figures others;

static void set_labels(struct pool_figures *figures, const char *database, const char *user)
{
	buf_clear(&figures->statements.labels);
	expose_label(&figures->statements.labels, "database", database);
	expose_label(&figures->statements.labels, "user", user);
}

static struct pool_series *series_for(struct scrape *scrape, const char *database, const char *user)
{
	struct buf *key = &scrape->key;
	struct pool_series *pool = NULL;

	buf_clear(key);
	buf_add(key, database, strlen(database) + 1);
	buf_add(key, user, strlen(user) + 1);
	if (!key->failed)
		HASH_FIND(hh, pools, buf_bytes(key), buf_len(key), pool);
	if (!pool && !key->failed && (pool = calloc(1, sizeof *pool + buf_len(key)))) {
		memcpy(pool->names, buf_bytes(key), buf_len(key));
		HASH_ADD_KEYPTR(hh, pools, pool->names, buf_len(key), pool);
		if (!pool->hh.tbl) {
			free(pool);
			pool = NULL;
		}
	}
	scrape->failed |= !pool;
	return pool;
}

static void forget(struct pool_series *pool)
{
	HASH_DEL(pools, pool); // NOLINT(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference)
	buf_free(&pool->now.statements.labels);
	free(pool);
}

static void read_waits(struct database *database, void *scrape)
{
	if (database->is_console)
		return;
	list_each(node, &database->pools) {
		const struct pool *pool = container_of(node, struct pool, in_database);
		struct pool_series *series = series_for(scrape, database->name, pool->user->name);

		if (series)
			series->now.pinned += (uint64_t)pool->pinned;
		for (unsigned i = 0; series && i < proxy_worker_count(); i++) {
			coarse_histogram_merge(&series->now.waits, &pool->shards[i].waits);
			series->now.failed_waits += counter_get(&pool->shards[i].failed_waits);
			series->is_open = true;
		}
	}
}

static void read_statements(struct scrape *scrape)
{
	usec_t now = clock_read(CLOCK_REALTIME);

	query_table_each(row, tally_table()) {
		struct pool_series *series = series_for(scrape, row->label.database, row->label.user);

		if (!series)
			return;
		query_series_add(&series->now.statements, &row->counts);
		series->load += query_recent_load(row, now);
		series->has_rows = true;
	}
}

/* A figure that has fallen was reset. */
static uint64_t growth(uint64_t before, uint64_t now)
{
	return now >= before ? now - before : now;
}

static void add_histogram_growth(struct coarse_histogram *sum, const struct coarse_histogram *before,
                                 const struct coarse_histogram *now)
{
	for (size_t i = 0; i <= COARSE_BOUNDS; i++)
		counter_add(&sum->counts[i], growth(counter_get(&before->counts[i]), counter_get(&now->counts[i])));
	counter_add(&sum->sum, growth(counter_get(&before->sum), counter_get(&now->sum)));
}

static void add_to_others(const struct pool_series *pool)
{
	const struct query_series *before = &pool->before.statements;
	const struct query_series *now = &pool->now.statements;

	for (size_t i = 0; i < SERIES_COUNTER_COUNT; i++)
		others.statements.counters[i] += growth(before->counters[i], now->counters[i]);
	add_histogram_growth(&others.statements.duration, &before->duration, &now->duration);
	add_histogram_growth(&others.waits, &pool->before.waits, &pool->now.waits);
}

static void read_pools(struct scrape *scrape)
{
	for (struct pool_series *pool = pools; pool; pool = pool->hh.next) {
		pool->before = pool->now;
		pool->now = (struct pool_figures){.statements.labels = pool->before.statements.labels};
		pool->load = 0;
		pool->is_open = pool->has_rows = false;
	}
	registry_each_database(read_waits, scrape);
	read_statements(scrape);
	for (struct pool_series *pool = pools, *next; pool; pool = next) {
		next = pool->hh.next;
		/* This is all the load that is known of a pool whose queries are not tracked. */
		pool->load += growth(counter_get(&pool->before.waits.sum), counter_get(&pool->now.waits.sum));
		if (pool->is_open || pool->has_rows)
			set_labels(&pool->now, pool->names, pool->names + strlen(pool->names) + 1);
		else
			forget(pool);
	}
}

static const struct pool_series *pool_of(const struct query_series *statements)
{
	return container_of(statements, const struct pool_series, now.statements);
}

static int busiest_first(const void *left, const void *right)
{
	const struct pool_series *a = pool_of(*(const struct query_series *const *)left);
	const struct pool_series *b = pool_of(*(const struct query_series *const *)right);

	return (a->load < b->load) - (a->load > b->load);
}

static void write_for_every_pool(struct buf *out, const struct query_series *const *series, size_t count)
{
	query_series_write_counter(out, STATEMENT, SERIES_calls, series, count);
	query_series_write_counter(out, STATEMENT, SERIES_errors, series, count);
	expose_family(out, POOL_FAILED_WAITS, "counter", "Times that a client left the queue without getting a server");
	for (size_t i = 0; i < count; i++)
		expose_sample(out, POOL_FAILED_WAITS, &series[i]->labels, pool_of(series[i])->now.failed_waits);
	expose_family(out, POOL_PINNED, "gauge",
	              "Servers that a client keeps between transactions for its session state");
	for (size_t i = 0; i < count; i++)
		expose_sample(out, POOL_PINNED, &series[i]->labels, pool_of(series[i])->now.pinned);
}

static void write_details(struct buf *out, const struct query_series *const *series, size_t count)
{
	for (size_t counter = SERIES_errors + 1; counter < SERIES_COUNTER_COUNT; counter++)
		query_series_write_counter(out, STATEMENT, counter, series, count);
	query_series_write_duration(out, STATEMENT, series, count);
	expose_family(out, POOL_WAIT, "histogram", "Time that a client was queued for a server");
	for (size_t i = 0; i < count; i++)
		expose_histogram(out, POOL_WAIT, &series[i]->labels,
		                 &container_of(series[i], const struct pool_figures, statements)->waits);
}

void metrics_write_pools(const struct config *config, struct buf *out)
{
	size_t limit = (size_t)config->settings.metrics_max_pools;
	struct scrape scrape = {0};
	size_t count = 0;

	read_pools(&scrape);
	buf_free(&scrape.key);

	const struct query_series **series = calloc(HASH_COUNT(pools) + 1, sizeof(void *));
	out->failed |= scrape.failed || !series;
	if (!series)
		return;
	for (const struct pool_series *pool = pools; pool; pool = pool->hh.next)
		series[count++] = &pool->now.statements;
	write_for_every_pool(out, series, count);
	if (count > limit) {
		qsort(series, count, sizeof(void *), busiest_first);
		while (count > limit)
			add_to_others(pool_of(series[--count]));
		set_labels(&others, GROUP_SEVERAL, GROUP_SEVERAL);
		series[count++] = &others.statements;
	}
	write_details(out, series, count);
	free(series);
}

void metrics_free(void)
{
	while (pools)
		forget(pools);
	buf_free(&others.statements.labels);
	others = (struct pool_figures){0};
}
