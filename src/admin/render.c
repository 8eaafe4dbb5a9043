/* A report as protocol messages and as JSON. */
#include <inttypes.h>
#include <stdio.h>

#include "admin/report.h"
#include "wire/build.h"

static const struct {
	uint32_t oid;
	int16_t size;
} wire_types[] = {
	[COLUMN_TEXT] = {25, -1},
	[COLUMN_INT4] = {23, 4},
	[COLUMN_INT8] = {20, 8},
	[COLUMN_NUMERIC] = {1700, -1},
};

static void put_description(const struct report *report, struct buf *out)
{
	size_t mark = message_begin(out, 'T');

	put_u16(out, (uint16_t)report_width(report));
	for (size_t column = 0; column < report_width(report); column++) {
		enum column_type type = report_column_type(report, column);

		put_string(out, report_column_name(report, column));
		put_u32(out, 0); /* from no table */
		put_u16(out, 0);
		put_u32(out, wire_types[type].oid);
		put_u16(out, (uint16_t)wire_types[type].size);
		put_u32(out, UINT32_MAX); /* no type modifier */
		put_u16(out, 0);          /* text format */
	}
	message_end(out, mark);
}

static void put_cell(const struct report *report, const struct cell *cell, struct buf *out)
{
	const char *text = report_cell_text(report, cell);
	char digits[24];

	if (cell->kind == CELL_NUMBER) {
		snprintf(digits, sizeof digits, "%" PRId64, cell->value);
		text = digits;
	}
	put_u32(out, text ? (uint32_t)strlen(text) : UINT32_MAX);
	if (text)
		buf_add_text(out, text);
}

void report_to_wire(const struct report *report, struct buf *out)
{
	put_description(report, out);
	for (size_t row = 0; row < report_rows(report); row++) {
		size_t mark = message_begin(out, 'D');

		put_u16(out, (uint16_t)report_width(report));
		for (size_t column = 0; column < report_width(report); column++)
			put_cell(report, report_cell(report, row, column), out);
		message_end(out, mark);
	}
}

static json_t *cell_to_json(const struct report *report, const struct cell *cell)
{
	if (cell->kind == CELL_TEXT)
		return json_string(report_cell_text(report, cell));
	return cell->kind == CELL_NUMBER ? json_integer(cell->value) : json_null();
}

json_t *report_to_json(const struct report *report)
{
	json_t *columns = json_array();
	json_t *rows = json_array();
	int failed = report_failed(report);

	for (size_t column = 0; !failed && column < report_width(report); column++)
		failed |= json_array_append_new(columns, json_string(report_column_name(report, column)));
	for (size_t row = 0; !failed && row < report_rows(report); row++) {
		json_t *cells = json_array();

		for (size_t column = 0; column < report_width(report); column++)
			failed |= json_array_append_new(cells, cell_to_json(report, report_cell(report, row, column)));
		failed |= json_array_append_new(rows, cells);
	}

	json_t *table = failed ? NULL : json_pack("{sOsO}", "columns", columns, "rows", rows);
	json_decref(columns);
	json_decref(rows);
	return table;
}
