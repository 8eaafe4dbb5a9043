/* SHOW STATS and its relatives. An average covers the period in progress and the whole one before it. */
#include "admin/traffic.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "admin/view.h"
#include "pool/registry.h"
#include "relay/proxy.h"
#include "wire/build.h"

#define AS_INDEX(name) TRAFFIC_##name,
enum { TRAFFIC_COUNTERS(AS_INDEX) TRAFFIC_COUNT };

struct sums {
	uint64_t of[TRAFFIC_COUNT];
};

/* A database's totals at the start of the last whole period, and at its end. */
struct history {
	UT_hash_handle hh;
	uint64_t database_id;
	struct sums older, newer;
	struct sums given; /* to a process that takes over */
};

static struct history *histories; /* guarded by the registry's lock */
static _Atomic usec_t older_time, newer_time;

static void add_traffic(struct sums *sums, const struct traffic *traffic)
{
#define ADD_COUNTER(name) sums->of[TRAFFIC_##name] += counter_get(&traffic->name);
	TRAFFIC_COUNTERS(ADD_COUNTER)
}

static struct sums totals_locked(const struct database *database)
{
	struct sums sums = {0};

	add_traffic(&sums, &database->past_traffic);
	list_each(node, &database->pools) {
		const struct pool *pool = container_of(node, struct pool, in_database);

		for (unsigned i = 0; i < proxy_worker_count(); i++)
			add_traffic(&sums, &pool->shards[i].traffic);
	}
	return sums;
}

static struct history history_of(const struct database *database)
{
	struct history *history;

	HASH_FIND(hh, histories, &database->id, sizeof database->id, history);
	return history ? *history : (struct history){.database_id = database->id};
}

static void add_growth(struct sums *into, const struct sums *from, const struct sums *to)
{
	for (int i = 0; i < TRAFFIC_COUNT; i++)
		into->of[i] += to->of[i] > from->of[i] ? to->of[i] - from->of[i] : 0;
}

static uint64_t ratio(uint64_t amount, uint64_t count)
{
	return count ? amount / count : 0;
}

static struct sums averages(const struct sums *growth, usec_t elapsed)
{
	struct sums mean = {0};
	const uint64_t *of = growth->of;

	for (int i = 0; elapsed > 0 && i < TRAFFIC_COUNT; i++)
		mean.of[i] = (uint64_t)((double)of[i] * USEC_PER_SEC / (double)elapsed);
	mean.of[TRAFFIC_xact_time] = ratio(of[TRAFFIC_xact_time], of[TRAFFIC_xact_count]);
	mean.of[TRAFFIC_query_time] = ratio(of[TRAFFIC_query_time], of[TRAFFIC_query_count]);
	mean.of[TRAFFIC_wait_time] = ratio(of[TRAFFIC_wait_time], of[TRAFFIC_server_assignment_count]);
	return mean;
}

enum parts { TOTALS = 1, AVERAGES = 2 };

struct listing {
	struct report *report;
	unsigned parts; /* of each database's row */
	struct sums totals, growth;
};

static void add_cells(struct report *report, struct sums sums)
{
	for (int i = 0; i < TRAFFIC_COUNT; i++)
		report_number(report, (int64_t)sums.of[i]);
}

static void list_database(struct database *database, void *arg)
{
	struct listing *listing = arg;
	struct history history = history_of(database);
	struct sums totals = totals_locked(database);
	struct sums growth = {0};

	add_growth(&growth, &history.older, &totals);
	add_growth(&listing->growth, &history.older, &totals);
	add_growth(&listing->totals, &(struct sums){0}, &totals);
	if (!listing->parts || (list_empty(&database->pools) && !totals.of[TRAFFIC_query_count]))
		return;
	report_text(listing->report, database->name);
	if (listing->parts & TOTALS)
		add_cells(listing->report, totals);
	if (listing->parts & AVERAGES)
		add_cells(listing->report, averages(&growth, clock_now() - older_time));
}

static void list_databases(struct showing *showing, unsigned parts, const char *columns)
{
	report_columns(&showing->report, COLUMN_TEXT, "database");
	report_columns(&showing->report, COLUMN_NUMERIC, columns);
	registry_each_database(list_database, &(struct listing){.report = &showing->report, .parts = parts});
}

#define AS_TOTAL_COLUMN(name) "total_" #name " "
#define PLAIN_COLUMNS \
	"server_assignment_count xact_count query_count bytes_received bytes_sent xact_time query_time wait_time "
#define AVERAGE_PARSE_COLUMNS "avg_client_parse_count avg_server_parse_count avg_bind_count"

void show_stats(struct showing *showing)
{
	list_databases(showing, TOTALS | AVERAGES,
	               TRAFFIC_COUNTERS(AS_TOTAL_COLUMN) "avg_server_assignment_count avg_xact_count avg_query_count "
	                                                 "avg_recv avg_sent avg_xact_time avg_query_time "
	                                                 "avg_wait_time " AVERAGE_PARSE_COLUMNS);
}

void show_stats_totals(struct showing *showing)
{
	list_databases(showing, TOTALS, PLAIN_COLUMNS "client_parse_count server_parse_count bind_count");
}

void show_stats_averages(struct showing *showing)
{
	list_databases(showing, AVERAGES, PLAIN_COLUMNS AVERAGE_PARSE_COLUMNS);
}

static void add_named_rows(struct report *report, const char *prefix, struct sums sums)
{
	static const char *const names[TRAFFIC_COUNT] = {"server_assignment_count",
	                                                 "xact_count",
	                                                 "query_count",
	                                                 "client_bytes",
	                                                 "server_bytes",
	                                                 "xact_time",
	                                                 "query_time",
	                                                 "wait_time",
	                                                 "ps_client_parse_count",
	                                                 "ps_server_parse_count",
	                                                 "ps_bind_count"};

	for (int i = 0; i < TRAFFIC_COUNT; i++) {
		report_printf(report, "%s_%s", prefix, names[i]);
		report_number(report, (int64_t)sums.of[i]);
	}
}

void show_totals(struct showing *showing)
{
	struct listing listing = {0};

	report_columns(&showing->report, COLUMN_TEXT, "name");
	report_columns(&showing->report, COLUMN_NUMERIC, "value");
	registry_each_database(list_database, &listing);
	add_named_rows(&showing->report, "total", listing.totals);
	add_named_rows(&showing->report, "avg", averages(&listing.growth, clock_now() - older_time));
}

struct period_end {
	struct history *histories;
	struct sums growth;
};

static void end_period(struct database *database, void *arg)
{
	struct period_end *ending = arg;
	struct history *history = malloc(sizeof *history);

	if (!history)
		return;
	*history = history_of(database);
	history->older = history->newer;
	history->newer = totals_locked(database);
	add_growth(&ending->growth, &history->older, &history->newer);
	HASH_ADD(hh, ending->histories, database_id, sizeof history->database_id, history);
	if (!history->hh.tbl)
		free(history);
}

static void replace_histories(struct history *newer)
{
	registry_lock();
	struct history *old = histories;
	histories = newer;
	registry_unlock();

	struct history *history = old;
	HASH_CLEAR(hh, old);
	while (history) {
		struct history *next = history->hh.next;

		free(history);
		history = next;
	}
}

void traffic_start(void)
{
	older_time = newer_time = clock_now();
}

void traffic_end_period(char *line, size_t size)
{
	struct period_end ending = {0};

	registry_each_database(end_period, &ending);
	replace_histories(ending.histories);
	older_time = newer_time;
	newer_time = clock_now();

	struct sums mean = averages(&ending.growth, newer_time - older_time);
	snprintf(line, size,
	         "stats: %" PRIu64 " xacts/s, %" PRIu64 " queries/s, %" PRIu64 " client parses/s, %" PRIu64
	         " server parses/s, %" PRIu64 " binds/s, in %" PRIu64 " B/s, out %" PRIu64 " B/s, xact %" PRIu64
	         " us, query %" PRIu64 " us, wait %" PRIu64 " us",
	         mean.of[TRAFFIC_xact_count], mean.of[TRAFFIC_query_count], mean.of[TRAFFIC_client_parse_count],
	         mean.of[TRAFFIC_server_parse_count], mean.of[TRAFFIC_bind_count], mean.of[TRAFFIC_received],
	         mean.of[TRAFFIC_sent], mean.of[TRAFFIC_xact_time], mean.of[TRAFFIC_query_time],
	         mean.of[TRAFFIC_wait_time]);
}

/* With the registry locked. NULL without memory. */
static struct history *kept_history(const struct database *database)
{
	struct history *history;

	HASH_FIND(hh, histories, &database->id, sizeof database->id, history);
	if (history || !(history = calloc(1, sizeof *history)))
		return history;
	history->database_id = database->id;
	HASH_ADD(hh, histories, database_id, sizeof history->database_id, history);
	if (history->hh.tbl)
		return history;
	free(history);
	return NULL;
}

struct giving {
	struct buf *out;
	bool from_start;
};

static void put_growth(struct database *database, void *arg)
{
	const struct giving *giving = arg;
	struct history *history = kept_history(database);
	struct sums totals = totals_locked(database), growth = {0};

	if (!history)
		return;
	add_growth(&growth, giving->from_start ? &(struct sums){0} : &history->given, &totals);
	history->given = totals;
	if (memcmp(&growth, &(struct sums){0}, sizeof growth) == 0)
		return;
	put_string(giving->out, database->name);
	for (int i = 0; i < TRAFFIC_COUNT; i++)
		put_u64(giving->out, growth.of[i]);
}

void traffic_put(struct buf *out, bool from_start)
{
	put_u8(out, from_start);
	registry_each_database(put_growth, &(struct giving){out, from_start});
}

static void add_taken(struct database *database, struct sums taken, bool from_start)
{
	registry_lock();
#define ADD_TAKEN(name) counter_add(&database->past_traffic.name, taken.of[TRAFFIC_##name]);
	TRAFFIC_COUNTERS(ADD_TAKEN)

	struct history *history = from_start ? kept_history(database) : NULL;
	if (history)
		history->older = history->newer = totals_locked(database);
	registry_unlock();
}

void traffic_read(struct reader *in)
{
	bool from_start = read_u8(in);

	while (in->left && !in->failed) {
		struct database *database = database_named(proxy_config(), read_string(in));
		struct sums taken;

		for (int i = 0; i < TRAFFIC_COUNT; i++)
			taken.of[i] = read_u64(in);
		if (database && !in->failed)
			add_taken(database, taken, from_start);
		database_drop(database);
	}
}

void traffic_stop(void)
{
	replace_histories(NULL);
}
