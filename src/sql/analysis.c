#include "sql/analysis.h"

#include <pg_query.h>
#include <xxhash.h>

/* The library ignores the name of a cursor everywhere but in WHERE CURRENT OF. */
static void write_sample(struct sql_outline shape, struct buf *out)
{
	struct sql_outline rest = shape;

	if (sql_outline_skip_to(&rest, "current") && sql_token_is(sql_outline_next(&rest), "of")) {
		sql_shape_sample(shape.bytes, shape.len - rest.len, shape.dialect, out, NULL);
		if (sql_outline_next(&rest).kind != SQL_END)
			buf_add_text(out, " c ");
		shape = rest;
	}
	sql_shape_sample(shape.bytes, shape.len, shape.dialect, out, NULL);
}

static struct sql_analysis parse(struct sql_outline shape, bool *failed)
{
	struct sql_analysis analysis = {0};
	struct buf sample = {0};

	write_sample(shape, &sample);

	const char *sql = buf_string(&sample);
	if (sql) {
		PgQueryFingerprintResult result = pg_query_fingerprint(sql);

		if (!result.error)
			analysis = (struct sql_analysis){result.fingerprint, true};
		pg_query_free_fingerprint_result(result);
	}
	*failed |= !sql;
	buf_free(&sample);
	return analysis;
}

/* To the library every EXECUTE is the same statement. */
static uint64_t tell_executes_apart(struct sql_outline shape, uint64_t fingerprint)
{
	struct sql_outline rest = shape;
	char name[SQL_NAME_SIZE];

	if (!sql_token_is(sql_outline_next(&rest), "execute"))
		return fingerprint;
	sql_outline_second_name(shape, name);
	return XXH3_64bits_withSeed(name, strlen(name), fingerprint);
}

struct sql_analysis sql_analyse(struct sql_outline shape, bool truncated, struct buf *shown)
{
	struct sql_analysis analysis = {0};
	size_t start = buf_len(shown);

	if (truncated || shape.len > SQL_SHAPE_MAX) {
		sql_normalise(shape, SQL_TRUNCATED, shown);
	} else {
		analysis = parse(shape, &shown->failed);
		sql_normalise(shape, analysis.parsed ? SQL_PARSED : SQL_UNCERTAIN, shown);
	}
	if (analysis.parsed)
		analysis.fingerprint = tell_executes_apart(shape, analysis.fingerprint);
	else if (buf_len(shown) > start)
		analysis.fingerprint = XXH3_64bits(buf_bytes(shown) + start, buf_len(shown) - start);
	analysis.fingerprint += !analysis.fingerprint;
	return analysis;
}
