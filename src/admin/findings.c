/* SHOW FINDINGS, and those of them that are about one query. */
#include "admin/findings.h"

#include <stdlib.h>

#include "admin/units.h"
#include "stats/changes.h"
#include "stats/groups.h"
#include "tally/table.h"

/* A query is new if its pool had been in use for this long when it first ran. */
#define SETTLING_TIME (5 * USEC_PER_SEC)

enum {
	HEAVY_TIME = USEC_PER_SEC, /* in all */
	HEAVY_PERCENT = 10,        /* of one server, since it first ran */
	GAIN_TIME = USEC_PER_SEC,
	GAIN_PERCENT = 10, /* of the query's own time */
};

#define AS_NAME(name) #name,
static const char *const kind_names[] = {FINDING_KINDS(AS_NAME)};

/* What a pool's queries add up to. */
struct pool_load {
	usec_t first_seen;
	uint64_t recent_time;
};

void finding_begin(struct report *report, enum finding_kind kind, const struct query_label *about, uint64_t weight)
{
	REPORT_NUMBERS(report, kind, weight);
	report_text(report, kind_names[kind]);
	report_text(report, about->database);
	report_text(report, about->user);
	if (about->query)
		report_printf(report, FINGERPRINT_FORMAT, about->fingerprint);
	else
		report_null(report);
	report_text(report, about->query);
}

const char *finding_text_at(const struct report *report, size_t row, const char *column)
{
	return report_cell_text(report, report_named_cell(report, row, column));
}

static const char *largest_name(const struct breakdown *breakdown)
{
	return breakdown->len ? breakdown->shares[0].name.text : "unknown";
}

static void find_slower(struct report *report, const struct query_row *row, struct moment now)
{
	struct slowdown slowdown;

	if (!query_became_slower(row, now, &slowdown))
		return;
	finding_begin(report, FINDING_slower, &row->label, slowdown.slow);
	report_printf(report, "Its last %u calls took about %s each. It usually takes %s.", slowdown.calls,
	              short_duration(slowdown.slow).text, short_duration(slowdown.usual).text);
	report_printf(report,
	              "Read SHOW PLAN " FINGERPRINT_FORMAT ", and look for locks on its tables. If it crowds out other "
	              "queries, cap it with a rule.",
	              row->label.fingerprint);
}

static void find_failing(struct report *report, const struct query_row *row, struct moment now)
{
	const struct query_counts *counts = &row->counts;
	struct failure_run run;

	if (!query_began_to_fail(row, now, &run))
		return;
	finding_begin(report, FINDING_failing, &row->label, run.failed);
	report_printf(report, "%" PRIu64 " of its last %" PRIu64 " calls failed. Its commonest SQLSTATE is %s%s%s.",
	              run.failed, run.calls, largest_name(&counts->sqlstates),
	              counts->error_applications.len ? ", and most of its errors go to the application " : "",
	              counts->error_applications.len ? largest_name(&counts->error_applications) : "");
	if (trend_recent_sum(&row->trend, now.wall).unsent_calls * 2 > run.failed)
		report_text(report,
		            "Most never reached a server. Read SHOW BLOCKERS for a full pool, and the log for a "
		            "refusal.");
	else
		report_text(report, "The server's log has the messages. Look at the latest release or migration.");
}

static void find_new_and_heavy(struct report *report, const struct query_row *row, struct pool_load pool,
                               struct moment now)
{
	usec_t age = now.wall - row->counts.first_seen;
	uint64_t time = row->counts.total_time;

	if (age > RECENT_SPAN || row->counts.first_seen - pool.first_seen < SETTLING_TIME || time < HEAVY_TIME)
		return;

	/* Both are in servers kept busy. Its first call began before it was first seen. */
	usec_t pool_age = now.wall - pool.first_seen;
	double own = (double)time / (double)(age + (usec_t)query_counts_mean(&row->counts));
	double others = (double)(pool.recent_time > time ? pool.recent_time - time : 0) /
	                (double)(pool_age < RECENT_SPAN ? pool_age : RECENT_SPAN);
	if (own * 100 < HEAVY_PERCENT || own * 2 < others)
		return;
	finding_begin(report, FINDING_new_heavy, &row->label, time);
	report_printf(
		report,
		"It first ran %s ago, and its %s calls have taken %s. That keeps %.1f servers busy, beside %.1f for "
		"the rest of its pool.",
		short_duration((uint64_t)age).text, short_count(row->counts.calls).text, short_duration(time).text, own,
		others);
	report_printf(report,
	              "Read SHOW PLAN " FINGERPRINT_FORMAT " for a missing index. A rule with max_active contains it "
	              "meanwhile.",
	              row->label.fingerprint);
}

static void find_in_transactions(struct report *report, const struct query_row *row, struct moment now)
{
	const struct query_counts *counts = &row->counts;

	if (now.wall - row->last_repeated < RECENT_SPAN) {
		finding_begin(report, FINDING_n_plus_one, &row->label, counts->total_time);
		report_printf(report,
		              "%" PRIu64
		              " transaction(s) ran it %d times or more, and held a server for a round trip each "
		              "time.",
		              counts->repeated_in_xact, REPEATS_WORTH_NOTING);
		report_text(report, "Fetch the rows with one query: a join, = ANY($1), or the ORM's eager loading.");
	}
	if (now.wall - row->last_overflowed < RECENT_SPAN) {
		finding_begin(report, FINDING_subxact_overflow, &row->label, counts->subxact_overflows);
		report_printf(report,
		              "It took %" PRIu64
		              " transaction(s) past 64 subtransactions, which slows every session of the "
		              "server while such a transaction is open.",
		              counts->subxact_overflows);
		report_text(report,
		            "Use fewer savepoints, or commit more often. SHOW ACTIVITY has each client's subxacts.");
	}
}

static void find_in_queries(struct report *report, const struct query_group *pool)
{
	struct moment now = {clock_read(CLOCK_REALTIME), clock_now()};
	struct pool_load load = {.first_seen = now.wall};

	for (size_t i = 0; i < pool->count; i++) {
		if (pool->rows[i]->counts.first_seen < load.first_seen)
			load.first_seen = pool->rows[i]->counts.first_seen;
		load.recent_time += trend_recent_sum(&pool->rows[i]->trend, now.wall).total_time;
	}
	for (size_t i = 0; i < pool->count; i++) {
		if (query_row_is_overflow(pool->rows[i]))
			continue;
		find_slower(report, pool->rows[i], now);
		find_failing(report, pool->rows[i], now);
		find_new_and_heavy(report, pool->rows[i], load, now);
		find_in_transactions(report, pool->rows[i], now);
	}
}

static void find_rewrite_gain(struct report *report, const struct report *rewrites, size_t row)
{
	int64_t gain = report_named_cell(rewrites, row, "gain_time")->value;
	int64_t spent = report_named_cell(rewrites, row, "simple_time")->value *
	                report_named_cell(rewrites, row, "simple_calls")->value;

	if (gain < GAIN_TIME || gain * 100 < spent * GAIN_PERCENT)
		return;

	struct query_label about = {finding_text_at(rewrites, row, "database"), finding_text_at(rewrites, row, "user"),
	                            strtoull(finding_text_at(rewrites, row, "fingerprint"), NULL, 16),
	                            finding_text_at(rewrites, row, "query")};
	finding_begin(report, FINDING_rewrite_gain, &about, (uint64_t)gain);
	report_printf(report,
	              "Running it as a prepared statement would have saved about %s of the server's time so far.",
	              short_duration((uint64_t)gain).text);
	report_text(report, "Turn auto_prepare on for this pool, or have the application prepare it. SHOW REWRITES has "
	                    "the figures.");
}

static void find_in_rewrites(struct showing *showing)
{
	struct showing rewrites = {.config = showing->config};

	show_rewrites(&rewrites);
	for (size_t row = 0; row < report_rows(&rewrites.report) && report_find(&rewrites.report, "gain_time") >= 0;
	     row++)
		find_rewrite_gain(&showing->report, &rewrites.report, row);
	showing->report.cells.failed |= report_failed(&rewrites.report);
	report_free(&rewrites.report);
}

void show_findings(struct showing *showing)
{
	struct report *report = &showing->report;
	const struct query_row **rows = query_table_list(tally_table());
	struct query_grouping pools = {0};

	report_columns(report, COLUMN_INT8, "urgency weight");
	report_columns(report, COLUMN_TEXT, "kind database user fingerprint query finding advice");
	report->cells.failed |= !rows || !query_grouping_make(&pools, rows, query_table_size(tally_table()),
	                                                      GROUP_BY_DATABASE | GROUP_BY_USER);
	for (size_t i = 0; i < pools.count; i++)
		find_in_queries(report, &pools.groups[i]);
	find_in_pools(showing, &pools);
	find_in_rewrites(showing);
	query_grouping_free(&pools);
	free(rows);
	report_sort(report, 1, true);
	report_sort(report, 0, false);
	if (!report_failed(report))
		report_keep_columns(report, (size_t[]){2, 3, 4, 5, 6, 7, 8}, 7);
}
