#include "admin/render.h"

#include <jansson.h>
#include <stdio.h>

#include "wire/build.h"

/* PostgreSQL counts time from the year 2000. */
#define POSTGRES_EPOCH (INT64_C(946684800) * USEC_PER_SEC)

enum { NUMERIC_GROUP = 4 /* decimal digits */, NUMERIC_NEGATIVE = 0x4000 };

static const struct {
	uint32_t oid;
	int16_t size;
} wire_types[] = {
	[COLUMN_TEXT] = {25, -1},      [COLUMN_INT4] = {23, 4}, [COLUMN_INT8] = {20, 8},
	[COLUMN_NUMERIC] = {1700, -1}, [COLUMN_BOOL] = {16, 1}, [COLUMN_TIMESTAMP] = {1184, 8},
};

bool render_check_formats(const struct report *report, const struct buf *formats, struct error *error)
{
	return buf_len(formats) <= 1 || buf_len(formats) == report_width(report) ||
	       error_set(error, "bind message has %zu result formats but query has %zu columns", buf_len(formats),
	                 report_width(report));
}

static bool is_binary(const struct buf *formats, size_t column)
{
	return buf_len(formats) && buf_bytes(formats)[buf_len(formats) > 1 ? column : 0];
}

void render_description(const struct report *report, const struct buf *formats, struct buf *out)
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
		put_u16(out, is_binary(formats, column));
	}
	message_end(out, mark);
}

static void put_text(struct buf *out, const char *text)
{
	put_u32(out, (uint32_t)strlen(text));
	buf_add_text(out, text);
}

static void put_integer(struct buf *out, int64_t number, int size)
{
	put_u32(out, (uint32_t)size);
	while (size--)
		put_u8(out, (uint8_t)((uint64_t)number >> 8 * size));
}

/* Turns [-]digits[.digits] into groups of four digits, counted from the point. */
static void put_numeric(struct buf *out, const char *text)
{
	const char *digits = text + (*text == '-');
	size_t whole = strcspn(digits, ".");
	size_t scale = digits[whole] ? strlen(digits + whole + 1) : 0;
	size_t whole_groups = (whole + NUMERIC_GROUP - 1) / NUMERIC_GROUP;
	size_t groups = whole_groups + (scale + NUMERIC_GROUP - 1) / NUMERIC_GROUP;
	size_t padding = whole_groups * NUMERIC_GROUP - whole;

	put_u32(out, (uint32_t)(4 + groups) * 2);
	put_u16(out, (uint16_t)groups);
	put_u16(out, (uint16_t)(whole_groups - 1));
	put_u16(out, *text == '-' ? NUMERIC_NEGATIVE : 0);
	put_u16(out, (uint16_t)scale);
	for (size_t group = 0; group < groups; group++) {
		int value = 0;

		for (size_t place = group * NUMERIC_GROUP; place < (group + 1) * NUMERIC_GROUP; place++) {
			digits += *digits == '.';
			value = value * 10 + (place >= padding && *digits ? *digits++ - '0' : 0);
		}
		put_u16(out, (uint16_t)value);
	}
}

/* The console's TimeZone is GMT. */
static void put_timestamp_text(struct buf *out, usec_t wall)
{
	char text[CELL_TEXT_MAX];
	size_t len = strftime(text, sizeof text, "%F %T", gmtime_r(&(time_t){wall / USEC_PER_SEC}, &(struct tm){0}));

	snprintf(text + len, sizeof text - len, ".%06d+00", (int)(wall % USEC_PER_SEC));
	put_text(out, text);
}

static void put_cell(struct report *report, size_t row, size_t column, bool binary, struct buf *out)
{
	enum column_type type = report_column_type(report, column);
	const struct cell *cell = report_read(report, row, column);
	char room[CELL_TEXT_MAX];
	const char *text = report_cell_shown(report, cell, room);

	if (!text)
		put_u32(out, UINT32_MAX);
	else if (binary && type == COLUMN_NUMERIC)
		put_numeric(out, text);
	else if (binary && type != COLUMN_TEXT)
		put_integer(out, cell->value - (type == COLUMN_TIMESTAMP ? POSTGRES_EPOCH : 0), wire_types[type].size);
	else if (type == COLUMN_TIMESTAMP)
		put_timestamp_text(out, cell->value);
	else if (type == COLUMN_BOOL)
		put_text(out, cell->value ? "t" : "f");
	else
		put_text(out, text);
}

void render_row(struct report *report, size_t row, const struct buf *formats, struct buf *out)
{
	size_t mark = message_begin(out, 'D');

	put_u16(out, (uint16_t)report_width(report));
	for (size_t column = 0; column < report_width(report); column++)
		put_cell(report, row, column, is_binary(formats, column), out);
	message_end(out, mark);
}

static int add_bytes(const char *bytes, size_t len, void *out)
{
	buf_add(out, bytes, len);
	return 0;
}

static void add_json_text(struct buf *out, const char *text)
{
	json_t *value = text ? json_string(text) : json_null();

	out->failed |= json_dump_callback(value, add_bytes, out, JSON_ENCODE_ANY) != 0;
	json_decref(value);
}

void render_json_start(const struct report *report, struct buf *out)
{
	buf_add_text(out, "{\"columns\":[");
	for (size_t column = 0; column < report_width(report); column++) {
		buf_add_text(out, column ? "," : "");
		add_json_text(out, report_column_name(report, column));
	}
	buf_add_text(out, "],\"rows\":[");
}

void render_json_row(struct report *report, size_t row, struct buf *out)
{
	buf_add_text(out, row ? ",[" : "[");
	for (size_t column = 0; column < report_width(report); column++) {
		const struct cell *cell = report_read(report, row, column);
		char room[CELL_TEXT_MAX];
		const char *text = report_cell_shown(report, cell, room);

		buf_add_text(out, column ? "," : "");
		if (cell->kind == CELL_NUMBER)
			buf_add_text(out, text);
		else
			add_json_text(out, text);
	}
	buf_add_text(out, "]");
}

void render_json_end(size_t matched, struct buf *out)
{
	buf_printf(out, "],\"matched\":%zu}", matched);
}
