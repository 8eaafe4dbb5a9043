/* What must hold for the scan of any bytes. The unit tests and the fuzzer share it. */
#pragma once

#include "sql/scan.h"

static bool same_span(struct sql_span a, struct sql_span b)
{
	return a.start == b.start && a.len == b.len && a.kind == b.kind;
}

static bool same_scan(const struct sql_scan *a, const struct sql_scan *b)
{
	if (a->shape_len != b->shape_len || a->holes != b->holes || a->truncated != b->truncated ||
	    a->invalid != b->invalid || !same_span(a->trailing_comment, b->trailing_comment))
		return false;
	for (uint32_t i = 0; i < a->holes && i < SQL_SPANS_MAX; i++) {
		if (!same_span(a->spans[i], b->spans[i]))
			return false;
	}
	return memcmp(a->shape, b->shape, a->shape_len) == 0;
}

/* Whether filling each hole of the shape from its span gives back the text. */
static bool restores_text(const struct sql_scan *scan, const char *text, size_t len)
{
	size_t at = 0;
	uint32_t hole = 0;

	for (uint32_t i = 0; i < scan->shape_len; i++) {
		if (scan->shape[i]) {
			if (at >= len || scan->shape[i] != (uint8_t)text[at++])
				return false;
		} else if (hole == SQL_SPANS_MAX) {
			return true;
		} else if (scan->spans[hole].start != at) {
			return false;
		} else {
			at += scan->spans[hole++].len;
			i++;
		}
	}
	return hole == scan->holes && (scan->truncated ? at <= len : at == len);
}

/* Scans the text both ways. Returns what is wrong, or NULL. */
static const char *scan_fault(struct sql_scan *scan, const char *text, size_t len, struct sql_dialect dialect)
{
	static struct sql_scan portable;

	sql_scan(scan, text, len, dialect);
	sql_scan_portable(&portable, text, len, dialect);
	if (!same_scan(scan, &portable))
		return "the vector and portable scans differ";
	return restores_text(scan, text, len) ? NULL : "the shape and its spans do not add up to the text";
}
