/* The metrics drawn from the query table: pgtally_statement_* sums every row of a pool, and pgtally_query_* has the
 * metrics_max_queries rows that took the most time. */
#include <stdio.h>
#include <stdlib.h>

#include "admin/exposition.h"
#include "admin/metrics.h"
#include "base/list.h"
#include "base/text.h"
#include "relay/proxy.h"
#include "tally/report.h"

enum { LABEL_TEXT_MAX = 512 };

#define QUERY_INFO "pgtally_query_info"

static const struct {
	size_t field;
	const char *name;
} counters[] = {
	{QUERY_FIELD_calls, "calls_total"},
	{QUERY_FIELD_errors, "errors_total"},
	{QUERY_FIELD_rows, "rows_total"},
	{QUERY_FIELD_wait_time, "wait_seconds_total"},
	{QUERY_FIELD_idle_in_xact_time, "idle_in_transaction_seconds_total"},
	{QUERY_FIELD_prepared_calls, "prepared_calls_total"},
	{QUERY_FIELD_subxact_overflows, "subxact_overflows_total"},
};

/* Rows in an order that makes those of one series neighbours. */
struct series_list {
	const struct query_row **rows;
	size_t count;
	bool per_query;
	const char *prefix;
};

static int by_pool(const void *left, const void *right)
{
	const struct query_label *a = &(*(const struct query_row *const *)left)->label;
	const struct query_label *b = &(*(const struct query_row *const *)right)->label;
	int order = strcmp(a->database, b->database);

	return order ? order : strcmp(a->user, b->user);
}

/* Overflow rows come last: they stand for no query. */
static int by_weight(const void *left, const void *right)
{
	const struct query_row *a = *(const struct query_row *const *)left;
	const struct query_row *b = *(const struct query_row *const *)right;
	int order = query_row_is_overflow(a) - query_row_is_overflow(b);

	return order ? order
	             : (a->counts.total_time < b->counts.total_time) - (a->counts.total_time > b->counts.total_time);
}

/* Writes the labels of the series that starts at `first`, and returns where it ends. */
static size_t next_series(const struct series_list *list, size_t first, struct buf *labels)
{
	const struct query_label *label = &list->rows[first]->label;
	size_t end = first + 1;

	buf_clear(labels);
	expose_label(labels, "database", label->database);
	expose_label(labels, "user", label->user);
	if (list->per_query)
		buf_printf(labels, ",fingerprint=\"" FINGERPRINT_FORMAT "\"", label->fingerprint);
	while (!list->per_query && end < list->count && by_pool(&list->rows[first], &list->rows[end]) == 0)
		end++;
	return end;
}

static void write_counter(struct buf *out, const struct series_list *list, size_t field, const char *suffix)
{
	struct buf labels = {0};
	char name[128];

	snprintf(name, sizeof name, "%s%s", list->prefix, suffix);
	expose_family(out, name, "counter", query_counter_fields[field].help);
	for (size_t i = 0; i < list->count;) {
		uint64_t sum = 0;

		for (size_t end = next_series(list, i, &labels); i < end; i++)
			sum += *query_counter(&list->rows[i]->counts, field);
		expose_sample(out, name, &labels, sum);
	}
	buf_free(&labels);
}

static void write_series(struct buf *out, const struct series_list *list)
{
	struct buf labels = {0};
	char name[128];

	for (size_t i = 0; i < lengthof(counters); i++)
		write_counter(out, list, counters[i].field, counters[i].name);
	snprintf(name, sizeof name, "%sduration_seconds", list->prefix);
	expose_family(out, name, "histogram", query_counter_fields[QUERY_FIELD_total_time].help);
	for (size_t i = 0; i < list->count;) {
		struct coarse_histogram sum = {0};

		for (size_t end = next_series(list, i, &labels); i < end; i++)
			coarse_histogram_fold(&sum, &list->rows[i]->counts.latency, list->rows[i]->counts.total_time);
		expose_histogram(out, name, &labels, &sum);
	}
	buf_free(&labels);
}

static void write_texts(struct buf *out, const struct series_list *list)
{
	struct buf labels = {0};
	char text[LABEL_TEXT_MAX + 1];

	expose_family(out, QUERY_INFO, "gauge", "The normalised text of a fingerprint");
	for (size_t i = 0; i < list->count; i++) {
		const char *query = list->rows[i]->label.query;

		next_series(list, i, &labels);
		text_copy_utf8(text, sizeof text, query, strlen(query));
		expose_label(&labels, "query", text);
		expose_sample(out, QUERY_INFO, &labels, 1);
	}
	buf_free(&labels);
}

void metrics_write_queries(struct buf *out, bool with_query_text)
{
	const struct query_table *table = tally_table();
	const size_t slot = sizeof(const struct query_row *);
	const struct query_row **rows = calloc(query_table_size(table) + 1, slot);
	size_t cap = (size_t)proxy_config()->settings.metrics_max_queries;
	size_t count = 0;
	size_t queries = 0;

	if (!rows) {
		out->failed = true;
		return;
	}
	query_table_each(row, table) {
		rows[count++] = row;
		queries += !query_row_is_overflow(row);
	}
	expose_single(out, "pgtally_tracked_queries", "Rows in SHOW QUERIES", count);
	expose_single(out, "pgtally_evicted_queries_total", "Rows summed into an overflow row", table->evicted);
	qsort(rows, count, slot, by_pool);
	write_series(out, &(struct series_list){rows, count, false, "pgtally_statement_"});

	struct series_list heaviest = {rows, queries < cap ? queries : cap, true, "pgtally_query_"};
	qsort(rows, count, slot, by_weight);
	write_series(out, &heaviest);
	if (with_query_text)
		write_texts(out, &heaviest);
	free(rows);
}
