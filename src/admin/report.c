#include "admin/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

struct column {
	enum column_type type;
	uint32_t name;  /* where it starts in the report's strings */
	uint32_t index; /* among the declared columns */
};

static const struct column *column_at(const struct report *report, size_t index)
{
	return (const struct column *)(const void *)buf_bytes(&report->columns) + index;
}

static const struct cell *cell_at(const struct report *report, size_t index)
{
	return (const struct cell *)(const void *)buf_bytes(&report->cells) + index;
}

static void add_cell(struct report *report, struct cell cell)
{
	buf_add(&report->cells, &cell, sizeof cell);
}

void report_column(struct report *report, enum column_type type, const char *name, size_t len)
{
	struct column column = {type, (uint32_t)buf_len(&report->strings), report->declared++};

	buf_add(&report->columns, &column, sizeof column);
	text_add_utf8(&report->strings, name, len);
	buf_add(&report->strings, "", 1);
	report->names_bytes = (uint32_t)buf_len(&report->strings);
}

void report_columns(struct report *report, enum column_type type, const char *names)
{
	while (*names) {
		size_t len = strcspn(names, " ");

		report_column(report, type, names, len);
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

	if (number != (int32_t)number && width && !report->source &&
	    report_column_type(report, buf_len(&report->cells) / sizeof(struct cell) % width) == COLUMN_INT4)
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

void report_built_text(struct report *report, struct buf *text)
{
	report_text(report, buf_string(text));
	report->strings.failed |= text->failed;
	buf_free(text);
}

void report_printf(struct report *report, const char *format, ...)
{
	struct buf text = {0};
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	report_built_text(report, &text);
}

void report_moment(struct report *report, usec_t wall)
{
	add_cell(report, (struct cell){CELL_MOMENT, wall});
}

void report_copy(struct report *report, const struct report *from, const struct cell *cell)
{
	if (cell->kind == CELL_TEXT)
		report_text(report, report_cell_text(from, cell));
	else
		add_cell(report, *cell);
}

void report_item(struct report *report, const void *item)
{
	if (buf_reserve(&report->items, sizeof item))
		buf_add(&report->items, &item, sizeof item);
	else
		report->source->drop(item);
}

bool report_failed(const struct report *report)
{
	return report->columns.failed || report->cells.failed || report->strings.failed || report->items.failed;
}

const void *const *report_items(const struct report *report)
{
	return (const void *const *)(const void *)buf_bytes(&report->items);
}

static void drop_items(const struct report *report, size_t first)
{
	for (size_t i = first; i < buf_len(&report->items) / sizeof(void *); i++) {
		if (report_items(report)[i])
			report->source->drop(report_items(report)[i]);
	}
}

void report_free(struct report *report)
{
	drop_items(report, 0);
	buf_free(&report->columns);
	buf_free(&report->cells);
	buf_free(&report->strings);
	buf_free(&report->items);
	*report = (struct report){0};
}

size_t report_bytes(const struct report *report)
{
	return (size_t)report->cells.cap + report->strings.cap + report->items.cap;
}

size_t report_width(const struct report *report)
{
	return buf_len(&report->columns) / sizeof(struct column);
}

/* Where the rows are, as cells or as items, and the size of each. */
static struct buf *row_store(const struct report *report)
{
	return (struct buf *)(report->source ? &report->items : &report->cells);
}

static size_t row_size(const struct report *report)
{
	return report->source ? sizeof(void *) : report->declared * sizeof(struct cell);
}

size_t report_rows(const struct report *report)
{
	return report->declared && !report_failed(report) ? buf_len(row_store(report)) / row_size(report) : 0;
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
	return cell_at(report, row * report->declared + column_at(report, column)->index);
}

const struct cell *report_named_cell(const struct report *report, size_t row, const char *column)
{
	return report_cell(report, row, (size_t)report_find(report, column));
}

const struct cell *report_read(struct report *report, size_t row, size_t column)
{
	static const struct cell missing = {CELL_NULL, 0};

	if (report_failed(report))
		return &missing;
	if (!report->source)
		return report_cell(report, row, column);
	report->cells.tail = 0;
	report->strings.tail = report->names_bytes;
	report->source->add_cell(report, report_items(report)[row], column_at(report, column)->index);
	return report_failed(report) ? &missing : cell_at(report, 0);
}

const char *report_cell_text(const struct report *report, const struct cell *cell)
{
	return cell->kind == CELL_TEXT ? (const char *)buf_bytes(&report->strings) + cell->value : NULL;
}

const char *report_cell_shown(const struct report *report, const struct cell *cell, char room[CELL_TEXT_MAX])
{
	time_t seconds = cell->value / USEC_PER_SEC;
	struct tm local;

	if (cell->kind == CELL_MOMENT)
		return localtime_r(&seconds, &local) && strftime(room, CELL_TEXT_MAX, "%F %T %Z", &local) ? room : NULL;
	if (cell->kind != CELL_NUMBER)
		return report_cell_text(report, cell);
	snprintf(room, CELL_TEXT_MAX, "%" PRId64, cell->value);
	return room;
}

/* Keeps these rows, each named once, in this order. */
static void keep_rows(struct report *report, const uint32_t *rows, size_t count)
{
	struct buf *store = row_store(report);
	struct buf kept = {0};
	size_t size = row_size(report);

	if (count && !buf_reserve(&kept, count * size)) {
		store->failed = true;
		return;
	}
	for (size_t i = 0; i < count; i++) {
		buf_add(&kept, buf_bytes(store) + rows[i] * size, size);
		if (report->source)
			memset(buf_bytes(store) + rows[i] * size, 0, size);
	}
	drop_items(report, 0);
	buf_free(store);
	*store = kept;
}

/* Room for the number of each row. NULL if there is no row, or after failing the report. */
static uint32_t *new_row_numbers(struct report *report)
{
	size_t rows = report_rows(report);
	uint32_t *numbers = rows ? malloc(rows * sizeof *numbers) : NULL;

	report->cells.failed |= rows && !numbers;
	return numbers;
}

struct ordering {
	const struct report *keys;
	size_t column;
	bool descending;
};

static int compare_keys(const struct ordering *by, size_t first, size_t second)
{
	const struct cell *a = report_cell(by->keys, first, by->column);
	const struct cell *b = report_cell(by->keys, second, by->column);

	if (a->kind != b->kind)
		return a->kind > b->kind ? -1 : 1;

	const struct cell *low = by->descending ? b : a;
	const struct cell *high = by->descending ? a : b;
	if (a->kind == CELL_TEXT)
		return strcmp(report_cell_text(by->keys, low), report_cell_text(by->keys, high));
	return (low->value > high->value) - (low->value < high->value);
}

static int compare_rows(const void *left, const void *right, void *by)
{
	uint32_t a = *(const uint32_t *)left;
	uint32_t b = *(const uint32_t *)right;
	int order = compare_keys(by, a, b);

	return order ? order : (a > b) - (a < b);
}

/* Takes linear time for a small limit: whenever there are twice as many candidates as wanted, the worse half goes. */
static size_t find_top(struct ordering *by, uint32_t *top, size_t limit)
{
	size_t rows = report_rows(by->keys);
	size_t count = 0;
	bool was_cut = false;

	for (uint32_t row = 0; limit && row < rows; row++) {
		if (was_cut && compare_keys(by, row, top[limit - 1]) >= 0)
			continue;
		top[count++] = row;
		if (count / 2 == limit) {
			qsort_r(top, count, sizeof *top, compare_rows, by);
			count = limit;
			was_cut = true;
		}
	}
	qsort_r(top, count, sizeof *top, compare_rows, by);
	return count < limit ? count : limit;
}

void report_keep_top(struct report *report, size_t column, bool descending, size_t limit)
{
	uint32_t *top = new_row_numbers(report);
	struct ordering by = {report, column, descending};
	struct report computed = {0};

	if (!top)
		return;
	if (report->source) {
		report_columns(&computed, report_column_type(report, column), "key");
		for (size_t row = 0; row < report_rows(report); row++)
			report_copy(&computed, report, report_read(report, row, column));
		by = (struct ordering){&computed, 0, descending};
	}
	keep_rows(report, top, find_top(&by, top, limit));
	report->cells.failed |= report_failed(&computed);
	report_free(&computed);
	free(top);
}

void report_sort(struct report *report, size_t column, bool descending)
{
	report_keep_top(report, column, descending, SIZE_MAX);
}

void report_filter(struct report *report, bool (*wanted)(struct report *report, size_t row, void *arg), void *arg)
{
	uint32_t *kept = new_row_numbers(report);
	size_t count = 0;

	if (!kept)
		return;
	for (uint32_t row = 0; row < report_rows(report); row++) {
		if (wanted(report, row, arg))
			kept[count++] = row;
	}
	keep_rows(report, kept, count);
	free(kept);
}

static bool differs_from_row_before(struct report *report, size_t row, void *by)
{
	(void)report;
	return !row || compare_keys(by, row - 1, row);
}

void report_distinct(struct report *report, size_t column)
{
	report_sort(report, column, false);
	report_filter(report, differs_from_row_before, &(struct ordering){report, column, false});
}

void report_limit(struct report *report, size_t rows)
{
	if (rows >= report_rows(report))
		return;
	drop_items(report, rows);
	row_store(report)->tail = (uint32_t)(rows * row_size(report));
}

void report_keep_columns(struct report *report, const size_t *columns, size_t count)
{
	struct buf kept = {0};

	for (size_t i = 0; i < count; i++)
		buf_add(&kept, column_at(report, columns[i]), sizeof(struct column));
	buf_free(&report->columns);
	report->columns = kept;
}
