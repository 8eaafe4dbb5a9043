/* render.h: writes a report, a row at a time, as protocol messages or as JSON. Threads: whichever has the report. */
#pragma once

#include "admin/report.h"
#include "base/error.h"

/* `formats` has a byte for each result format of a Bind: none, one for all columns, or one for each. 1 is binary. */
bool render_check_formats(const struct report *report, const struct buf *formats, struct error *error);
void render_description(const struct report *report, const struct buf *formats, struct buf *out);
void render_row(struct report *report, size_t row, const struct buf *formats, struct buf *out);

/* Together these write {"columns":[name, ...],"rows":[[value, ...], ...],"matched":number}. */
void render_json_start(const struct report *report, struct buf *out);
void render_json_row(struct report *report, size_t row, struct buf *out);
void render_json_end(size_t matched, struct buf *out);
