/* SHOW PLAN. A WHERE chooses among the pools that have run the query, and the one where it took longest is asked. */
#include "admin/view.h"
#include "tally/explain.h"

static void on_explained(const struct explanation *explanation, void *arg)
{
	struct showing *showing = arg;
	const struct query_label *label = &((const struct query_row *)report_items(&showing->report)[0])->label;
	const char *lines = (const char *)buf_bytes(&explanation->lines);
	struct report plan = {0};

	report_columns(&plan, COLUMN_TEXT, "plan");
	report_columns(&plan, COLUMN_INT8, "query_id");
	report_columns(&plan, COLUMN_TEXT, "database user");
	for (size_t at = 0; !explanation->failure && at < buf_len(&explanation->lines); at += strlen(lines + at) + 1) {
		report_text(&plan, lines + at);
		if (explanation->has_query_id)
			report_number(&plan, explanation->query_id);
		else
			report_null(&plan);
		report_text(&plan, label->database);
		report_text(&plan, label->user);
	}
	report_free(&showing->report);
	showing->report = plan;
	view_filled(showing, !explanation->failure || error_set(showing->error, "this query cannot be explained: %s",
	                                                        explanation->failure));
}

static bool choose_pool(struct showing *showing)
{
	struct report *queries = &showing->report;

	show_queries(showing);
	if (!selection_filter(&showing->selection, queries, showing->error))
		return false;
	showing->selection.condition_count = 0;
	showing->selection.search = "";
	if (!report_rows(queries))
		return error_set(showing->error, "no such query is tracked: " FINGERPRINT_FORMAT, showing->fingerprint);
	report_keep_top(queries, (size_t)report_find(queries, "total_time"), true, 1);
	return report_rows(queries) || error_set(showing->error, "out of memory");
}

void show_plan(struct showing *showing)
{
	if (choose_pool(showing))
		tally_explain(&((const struct query_row *)report_items(&showing->report)[0])->label, on_explained,
		              showing);
	else
		view_filled(showing, false);
}
