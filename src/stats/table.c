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

/* A row's key is its fingerprint and both names, at the start of its storage. */
static size_t key_size(const struct query_label *label)
{
	return sizeof(label->fingerprint) + strlen(label->database) + strlen(label->user) + 2;
}

/* Returns where the user's name starts. */
static char *key_write(char *key, const struct query_label *label)
{
	char *user = stpcpy(mempcpy(key, &label->fingerprint, sizeof(label->fingerprint)), label->database) + 1;

	stpcpy(user, label->user);
	return user;
}

struct query_row *query_row_create(const struct query_label *label)
{
	size_t text_size = strlen(label->query) + 1;
	struct query_row *row = calloc(1, sizeof(*row) + key_size(label) + text_size);

	if (!row)
		return NULL;
	row->holds = 1;
	row->label.fingerprint = label->fingerprint;
	row->label.database = row->storage + sizeof(label->fingerprint);
	row->label.user = key_write(row->storage, label);
	row->label.query = memcpy(row->storage + key_size(label), label->query, text_size);
	return row;
}

void query_row_merge(struct query_row *into, const struct query_row *from)
{
	query_counts_merge(&into->counts, &from->counts);
	trend_merge(&into->trend, &from->trend);
	if (from->last_repeated > into->last_repeated)
		into->last_repeated = from->last_repeated;
	if (from->last_overflowed > into->last_overflowed)
		into->last_overflowed = from->last_overflowed;
}

const struct query_row *query_row_hold(const struct query_row *row)
{
	((struct query_row *)row)->holds++;
	return row;
}

void query_row_drop(const struct query_row *held)
{
	struct query_row *row = (struct query_row *)held;

	if (--row->holds)
		return;
	query_counts_free(&row->counts);
	trend_free(&row->trend);
	free(row);
}

static void remove_row(struct query_table *table, struct query_row *row)
{
	HASH_DEL(table->rows, row);
	table->retired += row->holds > 1;
	query_row_drop(row);
}

const struct query_row **query_table_list(const struct query_table *table)
{
	const struct query_row **rows = malloc((query_table_size(table) + 1) * sizeof(*rows));
	size_t count = 0;

	if (!rows)
		return NULL;
	query_table_each(row, table)
		rows[count++] = row;
	return rows;
}

static struct query_remainder *find_remainder(const struct query_table *table, uint64_t fingerprint)
{
	struct query_remainder *remainder;

	HASH_FIND(hh, table->remainders, &fingerprint, sizeof(fingerprint), remainder);
	return remainder;
}

const struct query_counts *query_table_follow(struct query_table *table, uint64_t fingerprint)
{
	struct query_remainder *remainder = find_remainder(table, fingerprint);

	if (!remainder) {
		remainder = calloc(1, sizeof(*remainder));
		if (!remainder)
			return NULL;
		remainder->fingerprint = fingerprint;
		HASH_ADD(hh, table->remainders, fingerprint, sizeof(fingerprint), remainder);
		if (!remainder->hh.tbl) {
			free(remainder);
			return NULL;
		}
	}
	remainder->followed = true;
	return &remainder->counts;
}

void query_table_unfollow_rest(struct query_table *table)
{
	for (struct query_remainder *remainder = table->remainders, *next; remainder; remainder = next) {
		next = remainder->hh.next; // NOLINT(clang-analyzer-unix.Malloc): HASH_DEL moves the head on
		if (remainder->followed) {
			remainder->followed = false;
			continue;
		}
		HASH_DEL(table->remainders, remainder); // NOLINT(clang-analyzer-unix.Malloc)
		query_counts_free(&remainder->counts);
		free(remainder);
	}
}

void query_table_clear(struct query_table *table)
{
	while (table->rows)
		remove_row(table, table->rows); // NOLINT(clang-analyzer-unix.Malloc): HASH_DEL moves the head on
	while (table->remainders)
		query_table_unfollow_rest(table);
	table->evicted = 0;
}

/* Adds a row, which starts as a copy of `old` and takes its place if that is not NULL. */
static struct query_row *add_row(struct query_table *table, const struct query_label *label, struct query_row *old)
{
	struct query_row *row = query_row_create(old ? &old->label : label);

	if (!row)
		return NULL;
	HASH_ADD_KEYPTR(hh, table->rows, row->storage, key_size(label), row);
	if (!row->hh.tbl) {
		free(row);
		return NULL;
	}
	if (old) {
		query_row_merge(row, old);
		remove_row(table, old);
	}
	return row;
}

/* The result may be written to, as no reader holds it. */
static struct query_row *find(struct query_table *table, const struct query_label *label, bool create)
{
	struct query_row *row = NULL;
	struct buf space = {0};
	char *key = (char *)buf_reserve(&space, key_size(label));

	if (!key)
		return NULL;
	key_write(key, label);
	HASH_FIND(hh, table->rows, key, key_size(label), row);
	buf_free(&space);
	return (row ? row->holds > 1 : create) ? add_row(table, label, row) : row;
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

	struct query_remainder *remainder = find_remainder(table, row->label.fingerprint);
	if (remainder)
		query_counts_merge(&remainder->counts, &row->counts);
	query_row_merge(overflow, row);
	table->evicted += !query_row_is_overflow(row);
	remove_row(table, row);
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

/* Moments that lie ahead were recorded before the clock was set back, and would hide all that follows. */
static void drop_future(struct query_row *row, usec_t now)
{
	trend_drop_future(&row->trend, now);
	if (row->counts.first_seen > now)
		row->counts.first_seen = now;
	if (row->counts.last_seen > now)
		row->counts.last_seen = 0;
}

void query_table_add(struct query_table *table, const struct query_label *label, const struct query_counts *counts,
                     usec_t now)
{
	struct query_row *row = find(table, label, counts->calls || counts->errors);

	if (!row)
		return;
	if (counts->calls)
		drop_future(row, now);
	query_counts_merge(&row->counts, counts);
	if (counts->repeated_in_xact)
		row->last_repeated = now;
	if (counts->subxact_overflows)
		row->last_overflowed = now;
	if (counts->calls || counts->errors)
		trend_add(&row->trend, counts, counts->calls ? counts->last_seen : now);
	query_table_trim(table, now);
}
