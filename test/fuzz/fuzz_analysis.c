/* Any bytes, in the dialect that the first byte picks, give bounded UTF-8 on one line, and nothing is leaked. */
#include "base/text.h"
#include "sql/analysis.h"
#include "stats/tags.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct sql_scan scan;
	struct breakdown tags = {0};
	struct buf shown = {0};

	if (!size)
		return 0;

	struct sql_dialect dialect = {(uint8_t)((data[0] & 7) % (SQL_ENCODING_GB18030 + 1)), data[0] & 8};
	sql_scan(&scan, (const char *)data + 1, size - 1, dialect);

	struct sql_outline rest = {scan.shape, scan.shape_len, dialect};
	struct sql_analysis analysis = sql_analyse(rest, scan.truncated || !(data[0] & 16), &shown);
	const char *text = buf_string(&shown);

	if (!analysis.fingerprint || strlen(text) != buf_len(&shown) || buf_len(&shown) > SQL_SHOWN_MAX ||
	    !text_is_utf8(text, buf_len(&shown)) || strchr(text, '\n'))
		abort();
	/* A quote can be shown only as part of a quoted name. */
	if (strchr(text, '\'') && !strchr(text, '"'))
		abort();
	for (struct sql_outline statement; sql_outline_statement(&rest, &statement);) {
		char name[SQL_NAME_SIZE];

		sql_outline_last_name(statement, name);
		sql_outline_second_name(statement, name);
	}
	tags_count(&tags, (const char *)data, size);
	breakdown_free(&tags);
	buf_free(&shown);
	return 0;
}
