/* SHOW QUERIES and SHOW TOP. The report holds rows of the query table, and computes a cell only when it is read. */
#include <stdlib.h>
#include <strings.h>
#include <unistr.h>
#include <uniwidth.h>

#include "admin/units.h"
#include "admin/view.h"
#include "base/list.h"
#include "stats/groups.h"
#include "tally/table.h"

enum { TOP_ROWS = 20, TOP_QUERY_WIDTH = 44 /* which makes psql's table less than 120 wide */ };

/* X(name, type, the call that adds its cell), in which `row` is the query's row and `c` its counts. */
#define COUNTER(X, name) X(name, COLUMN_INT8, add_count(report, c->name))
#define PERCENTILE(X, n) X(p##n##_time, COLUMN_INT8, add_count(report, query_counts_percentile(c, n)))
#define RECENT_SUM(X, name) \
	X(recent_##name, COLUMN_INT8, add_count(report, trend_recent_sum(&row->trend, report->now).name))
#define RECENT_PERCENTILE(X, n) \
	X(recent_p##n##_time, COLUMN_INT8, add_count(report, trend_recent_percentile(&row->trend, report->now, n)))
#define BREAKDOWN(X, name) X(name, COLUMN_TEXT, add_breakdown(report, &c->name))
#define QUERY_COLUMNS(X) \
	X(database, COLUMN_TEXT, report_text(report, row->label.database)) \
	X(user, COLUMN_TEXT, report_text(report, row->label.user)) \
	X(fingerprint, COLUMN_TEXT, add_fingerprint(report, &row->label)) \
	X(query, COLUMN_TEXT, report_text(report, row->label.query)) \
	COUNTER(X, calls) \
	COUNTER(X, errors) \
	COUNTER(X, rows) \
	COUNTER(X, total_time) \
	COUNTER(X, min_time) \
	X(mean_time, COLUMN_INT8, add_count(report, query_counts_mean(c))) \
	PERCENTILE(X, 50) \
	PERCENTILE(X, 95) \
	PERCENTILE(X, 99) \
	COUNTER(X, max_time) \
	COUNTER(X, wait_time) \
	COUNTER(X, bytes_received) \
	COUNTER(X, bytes_sent) \
	COUNTER(X, prepared_calls) \
	COUNTER(X, idle_in_xact_time) \
	COUNTER(X, subxact_overflows) \
	COUNTER(X, unparsed_calls) \
	COUNTER(X, unanalysed_calls) \
	RECENT_SUM(X, calls) \
	RECENT_SUM(X, errors) \
	RECENT_SUM(X, total_time) \
	X(recent_mean_time, COLUMN_INT8, \
	  add_count(report, trend_point_mean(trend_recent_sum(&row->trend, report->now)))) \
	RECENT_PERCENTILE(X, 50) \
	RECENT_PERCENTILE(X, 95) \
	RECENT_PERCENTILE(X, 99) \
	X(first_seen, COLUMN_TEXT, report_moment(report, c->first_seen)) \
	X(last_seen, COLUMN_TEXT, report_moment(report, c->last_seen)) \
	BREAKDOWN(X, sqlstates) \
	BREAKDOWN(X, applications) \
	BREAKDOWN(X, tags) \
	BREAKDOWN(X, error_applications) \
	COUNTER(X, unsent_calls) \
	COUNTER(X, repeated_in_xact) \
	RECENT_SUM(X, wait_time)

#define AS_INDEX(name, type, cell) COLUMN_OF_##name,
enum { QUERY_COLUMNS(AS_INDEX) };

static void add_count(struct report *report, uint64_t count)
{
	report_number(report, (int64_t)count);
}

static void add_fingerprint(struct report *report, const struct query_label *label)
{
	if (label->fingerprint == OVERFLOW_FINGERPRINT && strcmp(label->query, GROUP_SEVERAL) == 0)
		report_text(report, GROUP_SEVERAL);
	else
		report_printf(report, FINGERPRINT_FORMAT, label->fingerprint);
}

static void add_breakdown(struct report *report, const struct breakdown *breakdown)
{
	struct buf text = {0};

	breakdown_format(breakdown, &text);
	report_built_text(report, &text);
}

static void add_cell(struct report *report, const void *item, size_t column)
{
	const struct query_row *row = item;
	const struct query_counts *c = &row->counts;

#define AS_CASE(name, type, cell) \
	case COLUMN_OF_##name: \
		(cell); \
		break;
	switch (column) {
		QUERY_COLUMNS(AS_CASE)
	default:
		report_null(report);
	}
}

static void drop_row(const void *row)
{
	query_row_drop(row);
}

static void declare_columns(struct report *report)
{
	static const struct row_source source = {add_cell, drop_row};

	report->source = &source;
	report->now = clock_read(CLOCK_REALTIME);
#define AS_DECLARATION(name, type, cell) report_columns(report, type, #name);
	QUERY_COLUMNS(AS_DECLARATION)
}

void show_queries(struct showing *showing)
{
	declare_columns(&showing->report);
	query_table_each(row, tally_table()) {
		if (showing_wants(showing, row->label.fingerprint))
			report_item(&showing->report, query_row_hold(row));
	}
}

static unsigned group_key(const char *column)
{
	if (strcasecmp(column, "database") == 0)
		return GROUP_BY_DATABASE;
	if (strcasecmp(column, "user") == 0)
		return GROUP_BY_USER;
	return strcasecmp(column, "fingerprint") == 0 || strcasecmp(column, "query") == 0 ? GROUP_BY_FINGERPRINT : 0;
}

bool view_sum_queries(struct report *report, const struct column_names *group_by, struct error *error)
{
	struct query_grouping grouping;
	struct report sums = {0};
	unsigned keys = 0;

	for (size_t i = 0; i < group_by->count; i++) {
		if (!group_key(group_by->names[i]))
			return error_set(error, "queries can be grouped by database, user and fingerprint, not by %s",
			                 group_by->names[i]);
		keys |= group_key(group_by->names[i]);
	}
	declare_columns(&sums);
	sums.items.failed = report_failed(report) ||
	                    !query_grouping_make(&grouping, (const struct query_row *const *)report_items(report),
	                                         report_rows(report), keys);
	if (!sums.items.failed) {
		for (size_t i = 0; i < grouping.count; i++) {
			const struct query_row *sum = query_group_sum(&grouping.groups[i]);

			sums.items.failed |= !sum;
			if (sum)
				report_item(&sums, sum);
		}
		query_grouping_free(&grouping);
	}
	report_free(report);
	*report = sums;
	return true;
}

/* How much of the text fits into so many columns of a terminal. */
static size_t bytes_within(const char *text, int width)
{
	size_t len = 0;

	while (text[len]) {
		ucs4_t character;
		int size = u8_mbtouc(&character, (const uint8_t *)text + len, strnlen(text + len, 4));

		width -= abs(uc_width(character, "UTF-8"));
		if (width < 0)
			break;
		len += (size_t)size;
	}
	return len;
}

static void add_short_query(struct report *report, const char *query)
{
	static const char ellipsis[] = "...";

	if (!query[bytes_within(query, TOP_QUERY_WIDTH)])
		report_text(report, query);
	else
		report_printf(report, "%.*s%s", (int)bytes_within(query, TOP_QUERY_WIDTH - (int)strlen(ellipsis)),
		              query, ellipsis);
}

/* `columns` are those of the calls, the errors, and the total, mean and 95th percentile of the time. */
static void condense(struct report *report, const size_t columns[5])
{
	struct report top = {0};

	report_columns(&top, COLUMN_TEXT, "fingerprint calls errors total_time mean_time p95_time query");
	for (size_t row = 0; row < report_rows(report); row++) {
		const struct query_label *label = &((const struct query_row *)report_items(report)[row])->label;

		add_fingerprint(&top, label);
		for (size_t i = 0; i < 5; i++) {
			uint64_t value = (uint64_t)report_read(report, row, columns[i])->value;

			report_printf(&top, "%*s", i < 2 ? COUNT_WIDTH : DURATION_WIDTH,
			              (i < 2 ? short_count(value) : short_duration(value)).text);
		}
		add_short_query(&top, label->query);
	}
	top.cells.failed |= report_failed(report);
	report_free(report);
	*report = top;
}

static void condense_totals(struct report *report)
{
	condense(report, (size_t[]){COLUMN_OF_calls, COLUMN_OF_errors, COLUMN_OF_total_time, COLUMN_OF_mean_time,
	                            COLUMN_OF_p95_time});
}

static void condense_recent(struct report *report)
{
	condense(report, (size_t[]){COLUMN_OF_recent_calls, COLUMN_OF_recent_errors, COLUMN_OF_recent_total_time,
	                            COLUMN_OF_recent_mean_time, COLUMN_OF_recent_p95_time});
}

void show_top(struct showing *showing)
{
	struct selection *selection = &showing->selection;

	show_queries(showing);
	showing->condense = condense_totals;
	if (!selection->group_by.count)
		selection->group_by = (struct column_names){{"fingerprint"}, 1};
	if (selection->limit == SIZE_MAX)
		selection->limit = TOP_ROWS;
}

void show_top_recent(struct showing *showing)
{
	static const char *const renamed[] = {"recent_calls", "recent_errors", "recent_total_time", "recent_mean_time",
	                                      "recent_p95_time"};

	show_top(showing);
	showing->condense = condense_recent;
	for (size_t i = 0; i < lengthof(renamed); i++) {
		if (strcasecmp(showing->selection.order_by, renamed[i] + strlen("recent_")) == 0)
			showing->selection.order_by = renamed[i];
	}
}
