/* The statistics file as bytes. Integers are big-endian and strings end in a zero byte. */
#include "base/text.h"
#include "stats/file.h"
#include "wire/build.h"
#include "wire/reader.h"

static const char magic[] = "pgtally statistics\n";

enum { MAGIC_LEN = sizeof(magic) - 1, CHECKSUM_LEN = 8 };

static void put_histogram(struct buf *out, const struct histogram *histogram)
{
	uint16_t used = 0;

	for (unsigned i = 0; i < histogram->len; i++)
		used += histogram->counts[i] != 0;
	put_u16(out, used);
	for (unsigned i = 0; i < histogram->len; i++) {
		if (histogram->counts[i]) {
			put_u16(out, (uint16_t)(histogram->low + i));
			put_u64(out, histogram->counts[i]);
		}
	}
}

static void put_breakdown(struct buf *out, const struct breakdown *breakdown)
{
	put_u64(out, breakdown->other);
	put_u8(out, (uint8_t)breakdown->len);
	for (uint32_t i = 0; i < breakdown->len; i++) {
		put_string(out, breakdown->shares[i].name.text);
		put_u64(out, breakdown->shares[i].count);
	}
}

static void put_counts(struct buf *out, const struct query_counts *counts)
{
	put_u8(out, QUERY_COUNTER_COUNT);
	for (size_t i = 0; i < QUERY_COUNTER_COUNT; i++)
		put_u64(out, *query_counter(counts, i));
	put_u64(out, counts->min_time);
	put_u64(out, counts->max_time);
	put_u64(out, (uint64_t)counts->first_seen);
	put_u64(out, (uint64_t)counts->last_seen);
	put_histogram(out, &counts->latency);
	put_u8(out, QUERY_BREAKDOWN_COUNT);
	for (size_t i = 0; i < QUERY_BREAKDOWN_COUNT; i++)
		put_breakdown(out, query_breakdown(counts, i));
}

static void put_trend(struct buf *out, const struct trend *trend)
{
	put_u32(out, (uint32_t)trend->newest);
	for (size_t i = 0; i < TREND_MINUTES; i++) {
		put_u64(out, trend->points[i].calls);
		put_u64(out, trend->points[i].errors);
		put_u64(out, trend->points[i].total_time);
	}
	for (size_t i = 0; i < RECENT_MINUTES; i++)
		put_histogram(out, &trend->latency[i]);
}

void stats_file_encode(const struct query_table *table, struct buf *out)
{
	size_t start = buf_len(out);

	buf_add_text(out, magic);
	put_u32(out, STATS_FILE_VERSION);
	put_u64(out, (uint64_t)table->since);
	put_u64(out, table->evicted);
	put_u32(out, (uint32_t)query_table_size(table));
	query_table_each(row, table) {
		put_string(out, row->label.database);
		put_string(out, row->label.user);
		put_u64(out, row->label.fingerprint);
		put_string(out, row->label.query);
		put_counts(out, &row->counts);
		put_trend(out, &row->trend);
	}
	if (!out->failed)
		put_u64(out, XXH3_64bits(buf_bytes(out) + start, buf_len(out) - start));
}

static usec_t read_time(struct reader *r)
{
	uint64_t time = read_u64(r);

	r->failed |= time > INT64_MAX / 2;
	return r->failed ? 0 : (usec_t)time;
}

static void read_histogram(struct reader *r, struct histogram *histogram)
{
	for (unsigned left = read_u16(r); left && !r->failed; left--) {
		unsigned bucket = read_u16(r);
		uint64_t count = read_u64(r);

		r->failed |= bucket >= HISTOGRAM_BUCKETS;
		if (!r->failed)
			histogram_add_bucket(histogram, bucket, count);
	}
}

static void read_breakdown(struct reader *r, struct breakdown *breakdown)
{
	breakdown->other = read_u64(r);
	for (unsigned left = read_u8(r); left && !r->failed; left--) {
		const char *text = read_string(r);
		struct share_name name;

		share_name_set(&name, text, strlen(text));
		breakdown_add(breakdown, &name, read_u64(r));
	}
}

/* Counters and breakdowns that a later release has added are skipped. */
static void read_counts(struct reader *r, struct query_counts *counts)
{
	for (size_t i = 0, stored = read_u8(r); i < stored; i++) {
		uint64_t value = read_u64(r);

		if (i < QUERY_COUNTER_COUNT)
			*query_counter(counts, i) = value;
	}
	counts->min_time = read_u64(r);
	counts->max_time = read_u64(r);
	counts->first_seen = read_time(r);
	counts->last_seen = read_time(r);
	read_histogram(r, &counts->latency);
	for (size_t i = 0, stored = read_u8(r); i < stored; i++) {
		struct breakdown unknown = {0};

		read_breakdown(r, i < QUERY_BREAKDOWN_COUNT ? query_breakdown(counts, i) : &unknown);
		breakdown_free(&unknown);
	}
}

static void read_trend(struct reader *r, struct trend *trend)
{
	trend->newest = read_u32(r);
	for (size_t i = 0; i < TREND_MINUTES; i++) {
		trend->points[i].calls = read_u64(r);
		trend->points[i].errors = read_u64(r);
		trend->points[i].total_time = read_u64(r);
	}
	for (size_t i = 0; i < RECENT_MINUTES; i++)
		read_histogram(r, &trend->latency[i]);
}

static bool read_row(struct reader *r, struct query_table *table, struct error *error)
{
	struct query_label label;
	struct query_counts counts = {0};
	struct trend trend = {0};

	label.database = read_string(r);
	label.user = read_string(r);
	label.fingerprint = read_u64(r);
	label.query = read_string(r);
	r->failed |= !text_is_utf8(label.query, strlen(label.query));
	read_counts(r, &counts);
	read_trend(r, &trend);

	struct query_row *row = r->failed ? NULL : query_table_row(table, &label);
	if (row) {
		query_counts_merge(&row->counts, &counts);
		trend_merge(&row->trend, &trend);
	}
	query_counts_free(&counts);
	trend_free(&trend);
	return row || error_set(error, r->failed ? "a row is malformed" : "out of memory");
}

static bool read_rows(struct reader *r, struct query_table *table, usec_t now, struct error *error)
{
	usec_t since = read_time(r);

	table->evicted += read_u64(r);
	for (uint32_t left = read_u32(r); left; left--) {
		if (!read_row(r, table, error))
			return false;
		query_table_trim(table, now);
	}
	if (!read_done(r))
		return error_set(error, "its length does not match its rows");
	table->since = since < table->since || !table->since ? since : table->since;
	return true;
}

bool stats_file_merge(struct query_table *table, const uint8_t *bytes, size_t len, usec_t now, struct error *error)
{
	if (len < MAGIC_LEN + 4 + CHECKSUM_LEN || memcmp(bytes, magic, MAGIC_LEN) != 0)
		return error_set(error, "it is not a statistics file");

	struct reader body = {bytes + MAGIC_LEN, len - MAGIC_LEN - CHECKSUM_LEN, false};
	struct reader checksum = {bytes + len - CHECKSUM_LEN, CHECKSUM_LEN, false};
	uint32_t version = read_u32(&body);

	if (version != STATS_FILE_VERSION)
		return error_set(error, "its format version is %" PRIu32 ", not %d", version, STATS_FILE_VERSION);
	if (read_u64(&checksum) != XXH3_64bits(bytes, len - CHECKSUM_LEN))
		return error_set(error, "its checksum is wrong");
	return read_rows(&body, table, now, error);
}

bool stats_file_decode(struct query_table *table, const uint8_t *bytes, size_t len, usec_t now, struct error *error)
{
	if (stats_file_merge(table, bytes, len, now, error))
		return true;
	query_table_clear(table);
	return false;
}
