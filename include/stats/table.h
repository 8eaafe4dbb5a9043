/* table.h: the bounded table of per-query statistics, into which the workers' own counts are merged.
 * Invariant: nothing added is lost. When the table is full its lightest rows are summed into their pool's overflow
 *            row, and at need those into one row whose database and user are empty.
 * Ownership: a reader may hold rows for as long as it likes. A held row never changes: the table replaces it with a
 * copy. Threads:   one at a time, readers included. */
#pragma once

#include "base/hash.h"
#include "stats/trend.h"

#include <inttypes.h>

#define FINGERPRINT_FORMAT "%016" PRIx64
#define OVERFLOW_FINGERPRINT UINT64_C(0)
#define OVERFLOW_QUERY "<other>"

/* What identifies a row, and its text. */
struct query_label {
	const char *database, *user; /* as the client named them: any bytes */
	uint64_t fingerprint;
	const char *query; /* normalised, valid UTF-8; not part of the identity */
};

struct query_row {
	UT_hash_handle hh;
	struct query_label label;
	uint32_t holds;
	usec_t last_repeated, last_overflowed; /* when repeated_in_xact and subxact_overflows last grew, or 0 */
	struct query_counts counts;
	struct trend trend;
	char storage[];
};

/* What the evicted rows of one fingerprint had counted. See query_table_follow. */
struct query_remainder {
	UT_hash_handle hh;
	uint64_t fingerprint;
	bool followed;
	struct query_counts counts;
};

/* Set `limit` in a zeroed table. */
struct query_table {
	struct query_row *rows;
	struct query_remainder *remainders;
	size_t limit;     /* overflow rows included */
	uint64_t evicted; /* rows summed into an overflow row */
	uint64_t retired; /* rows that left the table while a reader held them */
	usec_t since;     /* when counting began, since 1970 */
};

#define query_table_each(row, table) for (const struct query_row *(row) = (table)->rows; (row); (row) = (row)->hh.next)

static inline size_t query_table_size(const struct query_table *table)
{
	return HASH_COUNT(table->rows);
}

static inline bool query_row_is_overflow(const struct query_row *row)
{
	return row->label.fingerprint == OVERFLOW_FINGERPRINT;
}

/* An empty row that is in no table, with one hold. NULL without memory. */
struct query_row *query_row_create(const struct query_label *label);
void query_row_merge(struct query_row *into, const struct query_row *from);
const struct query_row *query_row_hold(const struct query_row *row);
void query_row_drop(const struct query_row *held);

/* All the rows, borrowed, in an array for the caller to free. NULL without memory. */
const struct query_row **query_table_list(const struct query_table *table);
/* A sum over a fingerprint's rows would fall when one of them is evicted, which a counter must not. From now on the
 * counts of such rows are also added to the result, until a query_table_unfollow_rest that this call did not precede.
 * NULL without memory. */
const struct query_counts *query_table_follow(struct query_table *table, uint64_t fingerprint);
void query_table_unfollow_rest(struct query_table *table);

/* Drops every row. The table stays usable. */
void query_table_clear(struct query_table *table);
/* The row with this identity, made if need be; NULL without memory. Call query_table_trim after filling it in. */
struct query_row *query_table_row(struct query_table *table, const struct query_label *label);
/* Brings the table within its limit, which frees rows. */
void query_table_trim(struct query_table *table, usec_t now);
/* Copies the label and adds the counts to its row and to that row's trend. Times are since 1970.
 * Counts with no call and no error, such as the bytes of a statement that was only prepared, make no new row. */
void query_table_add(struct query_table *table, const struct query_label *label, const struct query_counts *counts,
                     usec_t now);
