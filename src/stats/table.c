#include "stats/table.h"

#include <stdlib.h>

enum {
	EVICTED_SHARE = 10, /* a full table sheds one row in this many, so that sorting is rare */
	USEC_WORTH_A_CALL = 10000,
	IDLE_SECONDS_TO_HALVE = 3600,
};

struct candidate {
	struct query_row *row;
	double weight;
};

static void row_free(struct query_row *row)
{
	query_counts_free(&row->counts);
	trend_free(&row->trend);
	free(row);
}

void query_table_clear(struct query_table *table)
{
	struct query_row *row = table->rows;

	HASH_CLEAR(hh, table->rows);
	while (row) {
		struct query_row *next = row->hh.next;

		row_free(row);
		row = next;
	}
	table->evicted = 0;
}

/* The key is the fingerprint and both names, so the row's label can point into it. */
static struct query_row *row_create(struct query_table *table, const struct buf *key, const struct query_label *label)
{
	size_t text_size = strlen(label->query) + 1;
	struct query_row *row = calloc(1, sizeof(*row) + buf_len(key) + text_size);

	if (!row)
		return NULL;
	memcpy(row->storage, buf_bytes(key), buf_len(key));
	row->label.fingerprint = label->fingerprint;
	row->label.database = row->storage + sizeof(label->fingerprint);
	row->label.user = row->label.database + strlen(label->database) + 1;
	row->label.query = memcpy(row->storage + buf_len(key), label->query, text_size);
	HASH_ADD_KEYPTR(hh, table->rows, row->storage, buf_len(key), row);
	if (row->hh.tbl)
		return row;
	free(row);
	return NULL;
}

static struct query_row *find(struct query_table *table, const struct query_label *label, bool create)
{
	struct query_row *row = NULL;
	struct buf key = {0};

	buf_add(&key, &label->fingerprint, sizeof(label->fingerprint));
	buf_add(&key, label->database, strlen(label->database) + 1);
	buf_add(&key, label->user, strlen(label->user) + 1);
	if (!key.failed) {
		HASH_FIND(hh, table->rows, buf_bytes(&key), buf_len(&key), row);
		if (!row && create)
			row = row_create(table, &key, label);
	}
	buf_free(&key);
	return row;
}

struct query_row *query_table_row(struct query_table *table, const struct query_label *label)
{
	return find(table, label, true);
}

static bool is_last_resort(const struct query_row *row)
{
	return query_row_is_overflow(row) && !row->label.database[0] && !row->label.user[0];
}

/* Both frequent and slow queries are heavy. Weight fades only while a query is not seen. */
static double weigh(const struct query_row *row, usec_t now)
{
	double idle = now > row->counts.last_seen ? (double)(now - row->counts.last_seen) / USEC_PER_SEC : 0;
	double weight = (double)row->counts.calls + (double)row->counts.total_time / USEC_WORTH_A_CALL;

	return weight / (1 + idle / IDLE_SECONDS_TO_HALVE);
}

static int lightest_first(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;

	return (a->weight > b->weight) - (a->weight < b->weight);
}

static bool evict(struct query_table *table, struct query_row *row)
{
	struct query_label label = {"", "", OVERFLOW_FINGERPRINT, OVERFLOW_QUERY};

	if (!query_row_is_overflow(row)) {
		label.database = row->label.database;
		label.user = row->label.user;
	}

	struct query_row *overflow = query_table_row(table, &label);
	if (!overflow)
		return false;
	query_counts_merge(&overflow->counts, &row->counts);
	trend_merge(&overflow->trend, &row->trend);
	table->evicted += !query_row_is_overflow(row);
	HASH_DEL(table->rows, row);
	row_free(row);
	return true;
}

/* Evicts the lightest of the overflow rows, or of the others, until `goal` rows are left or half of that kind are
 * gone. Returns false without memory. */
static bool sweep(struct query_table *table, bool overflow_rows, size_t goal, usec_t now)
{
	struct candidate *candidates = malloc(query_table_size(table) * sizeof(*candidates));
	bool ok = true;
	size_t count = 0;

	if (!candidates)
		return false;
	for (struct query_row *row = table->rows; row; row = row->hh.next) {
		if (query_row_is_overflow(row) == overflow_rows && !is_last_resort(row))
			candidates[count++] = (struct candidate){row, weigh(row, now)};
	}
	qsort(candidates, count, sizeof(*candidates), lightest_first);
	for (size_t i = 0; ok && i < (count + 1) / 2 && query_table_size(table) > goal; i++)
		ok = evict(table, candidates[i].row);
	free(candidates);
	return ok;
}

/* Short-lived pools must not fill the table with their overflow rows. */
static bool mostly_overflow(const struct query_table *table)
{
	size_t overflow_rows = 0;
	size_t others = 0;

	query_table_each(row, table) {
		overflow_rows += query_row_is_overflow(row) && !is_last_resort(row);
		others += !query_row_is_overflow(row);
	}
	return overflow_rows > others;
}

void query_table_trim(struct query_table *table, usec_t now)
{
	size_t limit = table->limit ? table->limit : 1;

	while (query_table_size(table) > limit) {
		if (!sweep(table, mostly_overflow(table), limit - limit / EVICTED_SHARE, now))
			return;
	}
}

void query_table_add(struct query_table *table, const struct query_label *label, const struct query_counts *counts,
                     usec_t now)
{
	struct query_row *row = find(table, label, counts->calls || counts->errors);

	if (!row)
		return;
	query_counts_merge(&row->counts, counts);
	if (counts->calls || counts->errors)
		trend_add(&row->trend, counts, counts->calls ? counts->last_seen : now);
	query_table_trim(table, now);
}
