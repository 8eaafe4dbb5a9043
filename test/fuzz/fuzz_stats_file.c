/* Any file is refused or gives a table within its limit, which can be reported, saved and read again.
 * The checksum is put right first, so that the decoder looks at the rest. */
#include "stats/file.h"

#include <stdlib.h>

#define NOW INT64_C(1740000000000000)

static void report(const struct query_table *table)
{
	struct coarse_histogram latency = {0};

	query_table_each(row, table) {
		query_counts_percentile(&row->counts, 99);
		trend_recent_percentile(&row->trend, NOW, 99);
		coarse_histogram_fold(&latency, &row->counts.latency, row->counts.total_time);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct query_table table = {.limit = 3};
	struct buf file = {0};
	struct error error;
	XXH64_canonical_t checksum;

	if (size < sizeof(checksum))
		return 0;
	XXH64_canonicalFromHash(&checksum, XXH3_64bits(data, size - sizeof(checksum)));
	buf_add(&file, data, size - sizeof(checksum));
	buf_add(&file, &checksum, sizeof(checksum));
	if (stats_file_decode(&table, buf_bytes(&file), buf_len(&file), NOW, &error)) {
		size_t rows = query_table_size(&table);

		report(&table);
		buf_clear(&file);
		stats_file_encode(&table, &file);
		query_table_clear(&table);
		if (rows > table.limit || !stats_file_decode(&table, buf_bytes(&file), buf_len(&file), NOW, &error) ||
		    query_table_size(&table) != rows)
			abort();
	} else if (table.rows) {
		abort();
	}
	query_table_clear(&table);
	buf_free(&file);
	return 0;
}
