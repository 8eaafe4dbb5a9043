#include "admin/report.h"

#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

struct column {
	enum column_type type;
	uint32_t name; /* where it starts in the report's strings */
};

static const struct column *column_at(const struct report *report, size_t index)
{
	return (const struct column *)(const void *)buf_bytes(&report->columns) + index;
}

static const struct cell *cell_at(const struct report *report, size_t index)
{
	return (const struct cell *)(const void *)buf_bytes(&report->cells) + index;
}

static size_t cell_count(const struct report *report)
{
	return buf_len(&report->cells) / sizeof(struct cell);
}

static size_t row_size(const struct report *report)
{
	return report_width(report) * sizeof(struct cell);
}

static void add_cell(struct report *report, struct cell cell)
{
	buf_add(&report->cells, &cell, sizeof cell);
}

void report_columns(struct report *report, enum column_type type, const char *names)
{
	while (*names) {
		size_t len = strcspn(names, " ");
		struct column column = {type, (uint32_t)buf_len(&report->strings)};

		buf_add(&report->columns, &column, sizeof column);
		buf_add(&report->strings, names, len);
		buf_add(&report->strings, "", 1);
		names += len + (names[len] == ' ');
	}
}

void report_null(struct report *report)
{
	add_cell(report, (struct cell){CELL_NULL, 0});
}

void report_number(struct report *report, int64_t number)
{
	size_t width = report_width(report);

	if (number != (int32_t)number && width && report_column_type(report, cell_count(report) % width) == COLUMN_INT4)
		number = number < 0 ? INT32_MIN : INT32_MAX;
	add_cell(report, (struct cell){CELL_NUMBER, number});
}

void report_numbers(struct report *report, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		report_number(report, (int64_t)numbers[i]);
}

void report_mean(struct report *report, uint64_t total, uint64_t count)
{
	if (count)
		report_number(report, (int64_t)(total / count));
	else
		report_null(report);
}

void report_text(struct report *report, const char *text)
{
	if (!text) {
		report_null(report);
		return;
	}
	add_cell(report, (struct cell){CELL_TEXT, (int64_t)buf_len(&report->strings)});
	text_add_utf8(&report->strings, text, strlen(text));
	buf_add(&report->strings, "", 1);
}

void report_printf(struct report *report, const char *format, ...)
{
	struct buf text = {0};
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	report_text(report, buf_string(&text));
	report->strings.failed |= text.failed;
	buf_free(&text);
}

void report_moment(struct report *report, usec_t wall)
{
	time_t seconds = wall / USEC_PER_SEC;
	struct tm local;
	char text[64];
	bool known = localtime_r(&seconds, &local) && strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S %Z", &local);

	report_text(report, known ? text : NULL);
}

bool report_failed(const struct report *report)
{
	return report->columns.failed || report->cells.failed || report->strings.failed;
}

void report_free(struct report *report)
{
	buf_free(&report->columns);
	buf_free(&report->cells);
	buf_free(&report->strings);
}

size_t report_width(const struct report *report)
{
	return buf_len(&report->columns) / sizeof(struct column);
}

size_t report_rows(const struct report *report)
{
	size_t width = report_width(report);

	return width && !report_failed(report) ? cell_count(report) / width : 0;
}

int report_find(const struct report *report, const char *name)
{
	for (size_t i = 0; !report_failed(report) && i < report_width(report); i++) {
		if (strcasecmp(report_column_name(report, i), name) == 0)
			return (int)i;
	}
	return -1;
}

const char *report_column_name(const struct report *report, size_t column)
{
	return (const char *)buf_bytes(&report->strings) + column_at(report, column)->name;
}

enum column_type report_column_type(const struct report *report, size_t column)
{
	return column_at(report, column)->type;
}

const struct cell *report_cell(const struct report *report, size_t row, size_t column)
{
	return cell_at(report, row * report_width(report) + column);
}

const char *report_cell_text(const struct report *report, const struct cell *cell)
{
	return cell->kind == CELL_TEXT ? (const char *)buf_bytes(&report->strings) + cell->value : NULL;
}

struct ordering {
	const struct report *report;
	size_t column;
	bool descending;
};

static int compare_cells(const struct ordering *by, const struct cell *a, const struct cell *b)
{
	if (a->kind != b->kind)
		return a->kind > b->kind ? -1 : 1;

	const struct cell *low = by->descending ? b : a;
	const struct cell *high = by->descending ? a : b;
	if (a->kind == CELL_TEXT)
		return strcmp(report_cell_text(by->report, low), report_cell_text(by->report, high));
	return (low->value > high->value) - (low->value < high->value);
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct ordering *by = context;
	size_t a = *(const size_t *)left;
	size_t b = *(const size_t *)right;
	int order = compare_cells(by, report_cell(by->report, a, by->column), report_cell(by->report, b, by->column));

	return order ? order : (a > b) - (a < b);
}

void report_sort(struct report *report, size_t column, bool descending)
{
	size_t rows = report_rows(report);

	if (rows < 2)
		return;

	size_t *order = calloc(rows, sizeof *order);
	if (!order) {
		report->cells.failed = true;
		return;
	}
	for (size_t row = 0; row < rows; row++)
		order[row] = row;
	qsort_r(order, rows, sizeof *order, compare_rows, &(struct ordering){report, column, descending});

	struct buf sorted = {0};
	for (size_t row = 0; row < rows; row++)
		buf_add(&sorted, report_cell(report, order[row], 0), row_size(report));
	buf_free(&report->cells);
	report->cells = sorted;
	free(order);
}

static bool row_holds(const struct report *report, size_t row, const char *wanted)
{
	for (size_t column = 0; column < report_width(report); column++) {
		const char *text = report_cell_text(report, report_cell(report, row, column));

		if (text && strcasestr(text, wanted))
			return true;
	}
	return false;
}

static void move_row(struct report *report, size_t to, size_t from)
{
	memmove(buf_bytes(&report->cells) + to * row_size(report), report_cell(report, from, 0), row_size(report));
}

void report_distinct(struct report *report, size_t column)
{
	const struct ordering by = {report, column, false};
	size_t kept = 0;

	report_sort(report, column, false);
	for (size_t row = 0; row < report_rows(report); row++) {
		if (!kept ||
		    compare_cells(&by, report_cell(report, kept - 1, column), report_cell(report, row, column)))
			move_row(report, kept++, row);
	}
	report_limit(report, kept);
}

void report_search(struct report *report, const char *wanted)
{
	size_t kept = 0;

	for (size_t row = 0; row < report_rows(report); row++) {
		if (row_holds(report, row, wanted))
			move_row(report, kept++, row);
	}
	report_limit(report, kept);
}

void report_limit(struct report *report, size_t rows)
{
	if (rows < report_rows(report))
		report->cells.tail = report->cells.head + (uint32_t)(rows * row_size(report));
}
