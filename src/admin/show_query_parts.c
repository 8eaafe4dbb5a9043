/* The totals of the query table, and the reports that take its rows apart. */
#include "admin/view.h"
#include "pool/workers.h"
#include "tally/table.h"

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
		trend_point_add(&recent, trend_recent_sum(&row->trend, now));
	}
	report_columns(report, COLUMN_TEXT, "since");
	report_columns(report, COLUMN_INT8,
	               "tracked evicted " QUERY_COUNTERS(AS_COLUMN) "recent_calls recent_errors recent_total_time");
	report_columns(report, COLUMN_TEXT, "started");
	report_moment(report, table->since);
	REPORT_NUMBERS(report, query_table_size(table), table->evicted);
	report_numbers(report, totals, QUERY_COUNTER_COUNT);
	REPORT_NUMBERS(report, recent.calls, recent.errors, recent.total_time);
	report_moment(report, proxy_state.started);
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
		report_mean(report, point.total_time, point.calls - point.unsent_calls);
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
