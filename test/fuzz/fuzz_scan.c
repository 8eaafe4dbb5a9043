/* Any bytes, in the dialect that the first byte picks, scan alike on both paths, and every token can be read. */
#include "../unit/scan_checks.h"
#include "sql/classify.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct sql_scan scan;
	struct buf value = {0};

	if (!size--)
		return 0;

	const char *text = (const char *)data + 1;
	struct sql_dialect dialect = {(uint8_t)((data[0] & 7) % (SQL_ENCODING_GB18030 + 1)), data[0] & 8};
	if (scan_fault(&scan, text, size, dialect))
		abort();
	sql_scan_reads_clock(&scan, text);

	struct sql_class class = sql_classify(text, size, dialect, true);
	if (class.read_only && (class.statements != 1 || class.may_be_ddl || scan.invalid))
		abort();

	struct sql_lexer lexer = sql_lexer_start(text, size, dialect);
	for (struct sql_token token; (token = sql_next_or_comment(&lexer)).kind != SQL_END;) {
		char name[SQL_NAME_SIZE];

		if (!token.len || lexer.pos > lexer.end)
			abort();
		sql_token_name(token, dialect, name);
		sql_token_string(token, dialect, &value);
	}
	buf_free(&value);
	return 0;
}
