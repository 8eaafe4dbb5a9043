/* The reports drawn from the query table. */
#include "admin/view.h"
#include "tally/report.h"

#define RECENT_FIELDS(X) X(calls) X(errors) X(total_time) X(mean_time) X(p50_time) X(p95_time) X(p99_time)
#define AS_RECENT_COLUMN(name) "recent_" #name " "
#define AS_COLUMN(name, help) #name " "

typedef void row_adder(struct report *report, const struct query_row *row, usec_t now);

static void add_rows(struct showing *showing, row_adder *add)
{
	usec_t now = clock_read(CLOCK_REALTIME);

	query_table_each(row, tally_table()) {
		if (showing_wants(showing, row->label.fingerprint))
			add(&showing->report, row, now);
	}
}

static void add_identity(struct report *report, const struct query_label *label)
{
	report_text(report, label->database);
	report_text(report, label->user);
	report_printf(report, FINGERPRINT_FORMAT, label->fingerprint);
}

static void add_breakdown_text(struct report *report, const struct breakdown *breakdown)
{
	struct buf text = {0};

	breakdown_format(breakdown, &text);
	report_text(report, buf_string(&text));
	report->strings.failed |= text.failed;
	buf_free(&text);
}

static void add_query(struct report *report, const struct query_row *row, usec_t now)
{
	const struct query_counts *c = &row->counts;
	struct recent recent = trend_recent(&row->trend, now);

	add_identity(report, &row->label);
	report_text(report, row->label.query);
	REPORT_NUMBERS(report, c->calls, c->errors, c->rows, c->total_time, c->min_time, query_counts_mean(c),
	               query_counts_percentile(c, 50), query_counts_percentile(c, 95), query_counts_percentile(c, 99),
	               c->max_time, c->wait_time, c->bytes_received, c->bytes_sent, c->prepared_calls,
	               c->idle_in_xact_time, c->subxact_overflows, c->unparsed_calls, c->unanalysed_calls);
#define ADD_RECENT(name) report_number(report, (int64_t)recent.name);
	RECENT_FIELDS(ADD_RECENT)
	report_moment(report, c->first_seen);
	report_moment(report, c->last_seen);
	for (size_t i = 0; i < QUERY_BREAKDOWN_COUNT; i++)
		add_breakdown_text(report, query_breakdown(c, i));
}

void show_queries(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_TEXT, "database user fingerprint query");
	report_columns(&showing->report, COLUMN_INT8,
	               "calls errors rows total_time min_time mean_time p50_time p95_time p99_time max_time wait_time "
	               "bytes_received bytes_sent prepared_calls idle_in_xact_time subxact_overflows unparsed_calls "
	               "unanalysed_calls " RECENT_FIELDS(AS_RECENT_COLUMN));
	report_columns(&showing->report, COLUMN_TEXT, "first_seen last_seen " QUERY_BREAKDOWNS(AS_COLUMN));
	add_rows(showing, add_query);
}

void show_query_totals(struct showing *showing)
{
	const struct query_table *table = tally_table();
	struct report *report = &showing->report;
	usec_t now = clock_read(CLOCK_REALTIME);
	uint64_t totals[QUERY_COUNTER_COUNT] = {0};
	struct trend_point recent = {0};

	query_table_each(row, table) {
		for (size_t i = 0; i < QUERY_COUNTER_COUNT; i++)
			totals[i] += *query_counter(&row->counts, i);
		for (unsigned age = 0; age < RECENT_MINUTES; age++) {
			struct trend_point point = trend_at(&row->trend, now, age);

			recent.calls += point.calls;
			recent.errors += point.errors;
			recent.total_time += point.total_time;
		}
	}
	report_columns(report, COLUMN_TEXT, "since");
	report_columns(report, COLUMN_INT8,
	               "tracked evicted " QUERY_COUNTERS(AS_COLUMN) "recent_calls recent_errors recent_total_time");
	report_moment(report, table->since);
	REPORT_NUMBERS(report, query_table_size(table), table->evicted);
	report_numbers(report, totals, QUERY_COUNTER_COUNT);
	REPORT_NUMBERS(report, recent.calls, recent.errors, recent.total_time);
}

static void add_buckets(struct report *report, const struct query_row *row, usec_t now)
{
	const struct histogram *latency = &row->counts.latency;

	(void)now;
	for (unsigned i = 0; i < latency->len; i++) {
		if (!latency->counts[i])
			continue;
		add_identity(report, &row->label);
		REPORT_NUMBERS(report, histogram_bucket_start(latency->low + i),
		               histogram_bucket_start(latency->low + i + 1), latency->counts[i]);
	}
}

void show_query_latency(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_TEXT, "database user fingerprint");
	report_columns(&showing->report, COLUMN_INT8, "from_time to_time calls");
	add_rows(showing, add_buckets);
}

static void add_minutes(struct report *report, const struct query_row *row, usec_t now)
{
	for (unsigned age = TREND_MINUTES; age--;) {
		struct trend_point point = trend_at(&row->trend, now, age);

		add_identity(report, &row->label);
		REPORT_NUMBERS(report, age, point.calls, point.errors, point.total_time);
		report_mean(report, point.total_time, point.calls);
	}
}

void show_query_trend(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_TEXT, "database user fingerprint");
	report_columns(&showing->report, COLUMN_INT8, "minutes_ago calls errors total_time mean_time");
	add_rows(showing, add_minutes);
}

static void add_share(struct report *report, const struct query_row *row, size_t kind, const char *name, uint64_t count)
{
	add_identity(report, &row->label);
	report_text(report, query_breakdown_fields[kind].name);
	report_text(report, name);
	report_number(report, (int64_t)count);
}

static void add_shares(struct report *report, const struct query_row *row, usec_t now)
{
	(void)now;
	for (size_t kind = 0; kind < QUERY_BREAKDOWN_COUNT; kind++) {
		const struct breakdown *breakdown = query_breakdown(&row->counts, kind);

		for (uint32_t i = 0; i < breakdown->len; i++)
			add_share(report, row, kind, breakdown->shares[i].name.text, breakdown->shares[i].count);
		if (breakdown->other)
			add_share(report, row, kind, OVERFLOW_QUERY, breakdown->other);
	}
}

void show_query_breakdown(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_TEXT, "database user fingerprint kind name");
	report_columns(&showing->report, COLUMN_INT8, "count");
	add_rows(showing, add_shares);
}
