/* report.h: a table with typed columns, which the console, the JSON API and the metrics all render.
 * A zeroed report is empty. Declare every column, then add cells from left to right and row after row. A report that
 * may be very long holds an item for each row instead, and computes only the cells that are read.
 * Failure sticks: fill it, then ask report_failed once.
 * Threads: one at a time. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"

/* A COLUMN_BOOL holds 0 or 1, and a COLUMN_TIMESTAMP microseconds since 1970. */
enum column_type { COLUMN_TEXT, COLUMN_INT4, COLUMN_INT8, COLUMN_NUMERIC, COLUMN_BOOL, COLUMN_TIMESTAMP };

struct cell {
	enum { CELL_NULL, CELL_NUMBER, CELL_MOMENT, CELL_TEXT } kind;
	int64_t value; /* the number, the microseconds since 1970, or where the text starts in the report's strings */
};

struct report;

struct row_source {
	/* Adds exactly one cell. Columns are numbered as they were declared. */
	void (*add_cell)(struct report *report, const void *item, size_t column);
	void (*drop)(const void *item);
};

struct report {
	struct buf columns, cells, strings;
	uint32_t declared;               /* how many columns a stored row has; report_keep_columns may show others */
	uint32_t names_bytes;            /* at the start of `strings` */
	const struct row_source *source; /* NULL where the cells are stored */
	struct buf items;
	usec_t now; /* for the source's use */
};

/* Appends columns of one type. `names` is separated by single spaces. */
void report_columns(struct report *report, enum column_type type, const char *names);
void report_column(struct report *report, enum column_type type, const char *name, size_t len);

void report_null(struct report *report);
/* In an int4 column, a number that does not fit becomes the nearest that does. */
void report_number(struct report *report, int64_t number);
void report_numbers(struct report *report, const uint64_t *numbers, size_t count);
#define REPORT_NUMBERS(report, ...) \
	report_numbers(report, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))
/* NULL if the count is 0. */
void report_mean(struct report *report, uint64_t total, uint64_t count);
/* Copies the text, replacing whatever is not valid UTF-8. NULL adds a NULL. */
void report_text(struct report *report, const char *text);
/* The same for a text that was built in a buf, which this frees. */
void report_built_text(struct report *report, struct buf *text);
void report_printf(struct report *report, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A moment, in microseconds since 1970, which a text column shows as local time. */
void report_moment(struct report *report, usec_t wall);
/* Adds a copy of a cell of another report. */
void report_copy(struct report *report, const struct report *from, const struct cell *cell);
/* Adds a row to a report that has a source. Takes the item, also when it fails. */
void report_item(struct report *report, const void *item);

bool report_failed(const struct report *report);
void report_free(struct report *report);
/* The memory that it takes, without what its items point to. */
size_t report_bytes(const struct report *report);

size_t report_width(const struct report *report);
size_t report_rows(const struct report *report);
/* The index of a column, in any letter case, or -1. */
int report_find(const struct report *report, const char *name);
const char *report_column_name(const struct report *report, size_t column);
enum column_type report_column_type(const struct report *report, size_t column);
/* Of a report whose cells are stored. */
const struct cell *report_cell(const struct report *report, size_t row, size_t column);
/* The same by the column's name, which must exist. */
const struct cell *report_named_cell(const struct report *report, size_t row, const char *column);
/* Of any report. The cell and its text are valid until the next call. */
const struct cell *report_read(struct report *report, size_t row, size_t column);
/* The items of a report that has a source, one for each row. */
const void *const *report_items(const struct report *report);
/* The text of a cell, or NULL if it holds none. Valid until the report changes. */
const char *report_cell_text(const struct report *report, const struct cell *cell);

enum { CELL_TEXT_MAX = 64 };
/* Any cell as text, for which `room` may be used. NULL for a NULL. */
const char *report_cell_shown(const struct report *report, const struct cell *cell, char room[CELL_TEXT_MAX]);

/* Keeps the first `limit` rows of a stable sort that puts NULLs last in either direction. */
void report_keep_top(struct report *report, size_t column, bool descending, size_t limit);
void report_sort(struct report *report, size_t column, bool descending);
/* Sorts stored rows by the column, and keeps the first row that has each value. */
void report_distinct(struct report *report, size_t column);
void report_filter(struct report *report, bool (*wanted)(struct report *report, size_t row, void *arg), void *arg);
void report_limit(struct report *report, size_t rows);
/* Shows only these columns from now on, in this order. No row may be added afterwards. */
void report_keep_columns(struct report *report, const size_t *columns, size_t count);
