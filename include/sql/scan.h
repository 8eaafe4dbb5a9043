/* scan.h: the one pass over every query's text. It allocates nothing and accepts any bytes.
 *
 * The shape is the text itself, spacing and case included, with each literal, comment and invalid tail replaced by a
 * hole: a zero byte, then one of enum sql_hole. Texts of one dialect with equal shapes differ only inside the holes.
 *
 * Threads: any. A struct sql_scan is large and needs no initialising: keep one per worker. */
#pragma once

#include "sql/lexer.h"

enum { SQL_SHAPE_MAX = 64 * 1024, SQL_SPANS_MAX = 1024 };

enum sql_hole {
	SQL_HOLE_INTEGER = 'i',
	SQL_HOLE_NUMBER = 'n',
	SQL_HOLE_STRING = 's', /* of any spelling */
	SQL_HOLE_BITS = 'b',
	SQL_HOLE_COMMENT = 'c',
	SQL_HOLE_INVALID = 'x',
};

/* What fills a hole: a whole token, with its prefix, quotes or comment marks. */
struct sql_span {
	uint32_t start, len;
	enum sql_token_kind kind;
};

struct sql_scan {
	uint32_t shape_len;
	uint32_t holes;                   /* in the shape; `spans` has the first SQL_SPANS_MAX of them, in order */
	struct sql_span trailing_comment; /* the last comment if only spaces and semicolons follow it, else len is 0 */
	bool truncated;                   /* the shape filled up and the scan stopped there, perhaps inside a name */
	bool invalid;                     /* the last hole is SQL_HOLE_INVALID, as when the text is only a prefix */
	uint8_t shape[SQL_SHAPE_MAX];
	struct sql_span spans[SQL_SPANS_MAX];
};

/* len is below 4 GB and does not count a terminator. */
void sql_scan(struct sql_scan *scan, const char *text, size_t len, struct sql_dialect dialect);
/* The same result without vector instructions; sql_scan uses it where it must. */
void sql_scan_portable(struct sql_scan *scan, const char *text, size_t len, struct sql_dialect dialect);

static inline struct sql_token sql_span_token(const char *text, struct sql_span span)
{
	return (struct sql_token){text + span.start, span.len, span.kind};
}

/* Whether a string may read the clock if it is taken as a date or time: it has the word now, today, tomorrow or
 * yesterday, or escapes that could hide one. The server fixes such a value when it parses the statement. */
bool sql_token_reads_clock(struct sql_token token);
/* The same for all strings of a scanned text; true if the scan could not record them all. Costs a pass over the
 * strings, which is why sql_scan does not do it. */
bool sql_scan_reads_clock(const struct sql_scan *scan, const char *text);

/* Appends SQL that has this shape and can be given to libpg_query whatever the dialect: each hole holds a fixed
 * stand-in such as 1 or '!'. Names keep their bytes, except that ASCII trail bytes become bytes above 127.
 * If `offsets` is not NULL it receives, for each hole, where its stand-in starts in what was appended. */
void sql_shape_sample(const uint8_t *shape, size_t len, struct sql_dialect dialect, struct buf *out, uint32_t *offsets);
