#include "admin/selection.h"

#include <math.h>
#include <stdlib.h>
#include <unicase.h>
#include <unistr.h>

#define NO_CHARACTER UINT32_MAX

/* A condition, as it applies to one report. */
struct test {
	const struct condition *condition;
	size_t column;
	double number;
	bool numeric;
};

static bool find_column(const struct report *report, const char *name, size_t *column, struct error *error)
{
	int found = report_find(report, name);

	*column = (size_t)found;
	if (report_failed(report))
		return error_set(error, "out of memory");
	return found >= 0 || error_set(error, "no such column: %s", name);
}

/* Takes a character off the text. NO_CHARACTER at its end. */
static ucs4_t take_character(const char **text, bool any_case)
{
	ucs4_t character = (unsigned char)**text;

	if (!character)
		return NO_CHARACTER;
	*text += character < 0x80 ? 1 : u8_mbtouc(&character, (const uint8_t *)*text, strnlen(*text, 4));
	return any_case ? uc_toupper(character) : character;
}

/* SQL's LIKE. After a mismatch, the latest % takes one more character. */
static bool is_like(const char *text, const char *pattern, bool any_case)
{
	const char *retry_text = NULL;
	const char *retry_pattern = NULL;

	while (*text || *pattern) {
		if (*pattern == '%') {
			retry_pattern = ++pattern;
			retry_text = text;
			continue;
		}

		bool any = *pattern == '_';
		pattern += pattern[0] == '\\' && pattern[1];

		ucs4_t wanted = take_character(&pattern, any_case);
		ucs4_t found = take_character(&text, any_case);
		if (found != NO_CHARACTER && (any || found == wanted))
			continue;
		if (!retry_text || take_character(&retry_text, false) == NO_CHARACTER)
			return false;
		text = retry_text;
		pattern = retry_pattern;
	}
	return true;
}

static bool is_pattern(enum comparison comparison)
{
	return comparison == COMPARE_LIKE || comparison == COMPARE_ILIKE;
}

static bool compare(const struct test *test, const struct report *report, const struct cell *cell)
{
	const struct condition *condition = test->condition;
	char room[CELL_TEXT_MAX];
	int order;

	if (test->numeric) {
		double number =
			cell->kind == CELL_TEXT ? strtod(report_cell_text(report, cell), NULL) : (double)cell->value;

		order = (number > test->number) - (number < test->number);
	} else {
		const char *text = report_cell_shown(report, cell, room);

		if (is_pattern(condition->comparison))
			return is_like(text ? text : "", condition->value, condition->comparison == COMPARE_ILIKE);
		order = strcmp(text ? text : "", condition->value);
	}
	if (condition->comparison == COMPARE_EQUAL)
		return order == 0;
	return condition->comparison == COMPARE_LESS ? order < 0 : order > 0;
}

static bool passes(struct report *report, size_t row, void *arg)
{
	const struct test *test = arg;
	const struct cell *cell = report_read(report, row, test->column);

	if (test->condition->comparison == COMPARE_IS_NULL)
		return (cell->kind == CELL_NULL) != test->condition->negated;
	return cell->kind != CELL_NULL && compare(test, report, cell) != test->condition->negated;
}

static bool apply_condition(const struct condition *condition, struct report *report, struct error *error)
{
	struct test test = {.condition = condition};
	char *end;

	if (!find_column(report, condition->column, &test.column, error))
		return false;
	test.numeric = report_column_type(report, test.column) != COLUMN_TEXT && !is_pattern(condition->comparison) &&
	               condition->comparison != COMPARE_IS_NULL;
	test.number = strtod(condition->value, &end);
	if (test.numeric && (*end || end == condition->value || isnan(test.number)))
		return error_set(error, "%s holds numbers, and '%s' is not one", condition->column, condition->value);
	report_filter(report, passes, &test);
	return true;
}

/* Dates are left out, or a search for the year would find every row. */
static bool some_text_is_like(struct report *report, size_t row, void *pattern)
{
	for (size_t column = 0; column < report_width(report); column++) {
		if (report_column_type(report, column) != COLUMN_TEXT)
			continue;

		const char *text = report_cell_text(report, report_read(report, row, column));
		if (text && is_like(text, pattern, true))
			return true;
	}
	return false;
}

static void search(struct report *report, const char *wanted)
{
	struct buf pattern = {0};

	buf_add_text(&pattern, "%");
	for (; *wanted; wanted++)
		buf_printf(&pattern, "%s%c", strchr("%_\\", *wanted) ? "\\" : "", *wanted);
	buf_add_text(&pattern, "%");
	if (buf_string(&pattern))
		report_filter(report, some_text_is_like, buf_bytes(&pattern));
	report->cells.failed |= pattern.failed;
	buf_free(&pattern);
}

bool selection_filter(const struct selection *selection, struct report *report, struct error *error)
{
	for (size_t i = 0; i < selection->condition_count; i++) {
		if (!apply_condition(&selection->conditions[i], report, error))
			return false;
	}
	if (*selection->search)
		search(report, selection->search);
	return true;
}

bool selection_order(const struct selection *selection, struct report *report, struct error *error)
{
	enum direction direction = selection->direction;
	size_t column;

	if (!*selection->order_by) {
		report_limit(report, selection->limit);
		return true;
	}
	if (!find_column(report, selection->order_by, &column, error))
		return false;
	if (direction == DIRECTION_NATURAL)
		direction = report_column_type(report, column) == COLUMN_TEXT ? DIRECTION_UP : DIRECTION_DOWN;
	report_keep_top(report, column, direction == DIRECTION_DOWN, selection->limit);
	return true;
}

bool selection_project(const struct selection *selection, struct report *report, struct error *error)
{
	size_t columns[SELECTED_COLUMNS_MAX];

	for (size_t i = 0; i < selection->columns.count; i++) {
		if (!find_column(report, selection->columns.names[i], &columns[i], error))
			return false;
	}
	if (selection->columns.count)
		report_keep_columns(report, columns, selection->columns.count);
	return true;
}
