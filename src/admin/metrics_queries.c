/* pgtally_query_*: series for the fingerprints that have had the most load in the last minutes. */
#include <stdlib.h>

#include "admin/exposition.h"
#include "admin/metrics.h"
#include "admin/query_series.h"
#include "base/text.h"
#include "config/config.h"
#include "stats/groups.h"
#include "tally/table.h"

/* A fingerprint that more pools run has one set of series for all of them. */
enum { POOLS_APART_MAX = 4, LABEL_TEXT_MAX = 512 };

#define PREFIX "pgtally_query_"

struct candidate {
	const struct query_group *rows; /* of one fingerprint */
	uint64_t load, total_time;
};

struct chosen {
	struct query_series series;
	const char *query;
};

struct choice {
	struct chosen *chosen;
	const struct query_series **series; /* those of `chosen` */
	size_t count, limit;
};

static int busiest_first(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;

	if (a->load != b->load)
		return a->load > b->load ? -1 : 1;
	return (a->total_time < b->total_time) - (a->total_time > b->total_time);
}

/* Leaves the best `limit` in order at the start, and returns their number. `best` has room for twice as many. */
static size_t find_busiest(const struct query_grouping *fingerprints, struct candidate *best, size_t limit)
{
	usec_t now = clock_read(CLOCK_REALTIME);
	size_t count = 0;

	for (const struct query_group *group = fingerprints->groups;
	     limit && group < fingerprints->groups + fingerprints->count; group++) {
		if (query_row_is_overflow(group->rows[0]))
			continue;
		best[count] = (struct candidate){.rows = group};
		for (size_t i = 0; i < group->count; i++) {
			best[count].load += query_recent_load(group->rows[i], now);
			best[count].total_time += group->rows[i]->counts.total_time;
		}
		if (++count == 2 * limit) {
			qsort(best, count, sizeof *best, busiest_first);
			count = limit;
		}
	}
	qsort(best, count, sizeof *best, busiest_first);
	return count < limit ? count : limit;
}

static struct query_series *choose(struct choice *choice, const struct query_group *rows)
{
	struct query_label label = query_group_label(rows);
	struct query_series *series = &choice->chosen[choice->count].series;

	choice->chosen[choice->count].query = label.query;
	choice->series[choice->count++] = series;
	expose_label(&series->labels, "database", label.database);
	expose_label(&series->labels, "user", label.user);
	buf_printf(&series->labels, ",fingerprint=\"" FINGERPRINT_FORMAT "\"", label.fingerprint);
	for (size_t i = 0; i < rows->count; i++)
		query_series_add(series, &rows->rows[i]->counts);
	return series;
}

static void choose_fingerprint(struct choice *choice, const struct query_group *rows)
{
	if (rows->count <= POOLS_APART_MAX && choice->count + rows->count <= choice->limit) {
		for (size_t i = 0; i < rows->count; i++)
			choose(choice, &(struct query_group){rows->rows + i, 1});
		return;
	}

	struct query_series *series = choose(choice, rows);
	const struct query_counts *evicted = query_table_follow(tally_table(), rows->rows[0]->label.fingerprint);
	if (evicted)
		query_series_add(series, evicted);
}

static bool make_choice(struct choice *choice)
{
	const struct query_row **rows = query_table_list(tally_table());
	struct candidate *best = calloc(2 * choice->limit + 1, sizeof *best);
	struct query_grouping fingerprints = {0};

	choice->chosen = calloc(choice->limit + 1, sizeof *choice->chosen);
	choice->series = calloc(choice->limit + 1, sizeof(void *));

	bool made = rows && best && choice->chosen && choice->series &&
	            query_grouping_make(&fingerprints, rows, query_table_size(tally_table()), GROUP_BY_FINGERPRINT);
	size_t count = made ? find_busiest(&fingerprints, best, choice->limit) : 0;
	for (size_t i = 0; i < count && choice->count < choice->limit; i++)
		choose_fingerprint(choice, best[i].rows);
	query_table_unfollow_rest(tally_table());
	query_grouping_free(&fingerprints);
	free(best);
	free(rows);
	return made;
}

static void write_text(struct buf *out, struct chosen *chosen)
{
	char text[LABEL_TEXT_MAX + 1];

	text_copy_utf8(text, sizeof text, chosen->query, strlen(chosen->query));
	expose_label(&chosen->series.labels, "query", text);
	expose_sample(out, PREFIX "info", &chosen->series.labels, 1);
}

size_t metrics_write_queries(const struct config *config, struct buf *out)
{
	size_t tracked = query_table_size(tally_table());
	size_t limit = (size_t)config->settings.metrics_max_queries;
	struct choice choice = {.limit = limit < tracked ? limit : tracked};

	out->failed |= !make_choice(&choice);
	expose_single(out, "pgtally_tracked_queries", "Rows in SHOW QUERIES", tracked);
	expose_single(out, "pgtally_evicted_queries_total", "Rows summed into an overflow row", tally_table()->evicted);
	for (size_t counter = 0; counter < SERIES_COUNTER_COUNT; counter++)
		query_series_write_counter(out, PREFIX, counter, choice.series, choice.count);
	query_series_write_duration(out, PREFIX, choice.series, choice.count);

	size_t without_text = buf_len(out);
	expose_family(out, PREFIX "info", "gauge", "The normalised text of a fingerprint");
	for (size_t i = 0; i < choice.count; i++) {
		write_text(out, &choice.chosen[i]);
		buf_free(&choice.chosen[i].series.labels);
	}
	free(choice.chosen);
	free(choice.series);
	return without_text;
}
