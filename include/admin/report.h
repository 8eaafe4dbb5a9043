/* report.h: a table with typed columns, which the console, the JSON API and the metrics all render.
 * A zeroed report is empty. Declare every column, then add cells from left to right and row after row.
 * Failure sticks: fill it, then ask report_failed once.
 * Threads: one at a time. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/clock.h"

enum column_type { COLUMN_TEXT, COLUMN_INT4, COLUMN_INT8, COLUMN_NUMERIC };

struct cell {
	enum { CELL_NULL, CELL_NUMBER, CELL_TEXT } kind;
	int64_t value; /* the number, or where the text starts in the report's strings */
};

struct report {
	struct buf columns, cells, strings;
};

/* Appends columns of one type. `names` is separated by single spaces. */
void report_columns(struct report *report, enum column_type type, const char *names);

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
void report_printf(struct report *report, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A moment, in microseconds since 1970, as local time. */
void report_moment(struct report *report, usec_t wall);

bool report_failed(const struct report *report);
void report_free(struct report *report);

size_t report_width(const struct report *report);
size_t report_rows(const struct report *report);
/* The index of a column, in any letter case, or -1. */
int report_find(const struct report *report, const char *name);
const char *report_column_name(const struct report *report, size_t column);
enum column_type report_column_type(const struct report *report, size_t column);
const struct cell *report_cell(const struct report *report, size_t row, size_t column);
/* The text of a cell, or NULL if it holds none. Valid until the report changes. */
const char *report_cell_text(const struct report *report, const struct cell *cell);

/* A stable sort that puts NULLs last in either direction. */
void report_sort(struct report *report, size_t column, bool descending);
/* Sorts by the column and keeps the first row that has each value. */
void report_distinct(struct report *report, size_t column);
/* Keeps the rows in which some text holds `wanted`, in any letter case. */
void report_search(struct report *report, const char *wanted);
void report_limit(struct report *report, size_t rows);

/* Appends a RowDescription and the DataRows. */
void report_to_wire(const struct report *report, struct buf *out);
/* {"columns": [name, ...], "rows": [[value, ...], ...]}, or NULL when memory is short. */
json_t *report_to_json(const struct report *report);
