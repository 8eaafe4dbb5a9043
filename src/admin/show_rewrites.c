/* SHOW REWRITES. Each worker judges its own shapes; those that agree in all but their counts share a row. */
#include <stdlib.h>

#include "admin/view.h"
#include "relay/proxy.h"
#include "rewrite/report.h"
#include "stats/table.h"

struct verdict {
	UT_hash_handle hh;
	uint64_t calls[WAYS], gain_time;
	struct timing timing[WAYS];
	char texts[]; /* fingerprint, database, user, state and reason, which are the key, and then the query */
};

struct survey {
	struct showing *showing;
	struct verdict *verdicts;
	struct buf texts;
};

static struct verdict *verdict_for(struct survey *survey, const struct rewrite_row *row)
{
	const char *key[] = {row->label->database, row->label->user, row->state, row->reason ? row->reason : ""};
	struct buf *texts = &survey->texts;
	struct verdict *verdict;

	buf_clear(texts);
	buf_printf(texts, FINGERPRINT_FORMAT "%c", row->label->fingerprint, 0);
	for (size_t i = 0; i < lengthof(key); i++)
		buf_add(texts, key[i], strlen(key[i]) + 1);

	size_t key_len = buf_len(texts);
	buf_add(texts, row->label->query, strlen(row->label->query) + 1);
	if (texts->failed)
		return NULL;
	HASH_FIND(hh, survey->verdicts, buf_bytes(texts), key_len, verdict);
	if (verdict)
		return verdict;
	verdict = calloc(1, sizeof *verdict + buf_len(texts));
	if (!verdict)
		return NULL;
	memcpy(verdict->texts, buf_bytes(texts), buf_len(texts));
	HASH_ADD_KEYPTR(hh, survey->verdicts, verdict->texts, key_len, verdict);
	if (verdict->hh.tbl)
		return verdict;
	free(verdict);
	return NULL;
}

static void count_shape(const struct rewrite_row *row, void *arg)
{
	struct survey *survey = arg;

	if (!showing_wants(survey->showing, row->label->fingerprint))
		return;

	struct verdict *verdict = verdict_for(survey, row);
	if (!verdict) {
		survey->showing->report.cells.failed = true;
		return;
	}
	verdict->gain_time += row->gain_time;
	for (size_t way = 0; way < lengthof(row->calls); way++) {
		verdict->calls[way] += row->calls[way];
		verdict->timing[way].calls += row->timing[way].calls;
		verdict->timing[way].time += row->timing[way].time;
	}
}

static void survey_worker(struct worker *worker, void *survey)
{
	(void)worker;
	rewrite_each(count_shape, survey);
}

static const char *text_after(const char *text)
{
	return text + strlen(text) + 1;
}

static void add_verdict(struct report *report, const struct verdict *verdict)
{
	const char *database = text_after(verdict->texts);
	const char *user = text_after(database);
	const char *state = text_after(user);
	const char *reason = text_after(state);

	report_text(report, database);
	report_text(report, user);
	report_text(report, verdict->texts);
	report_text(report, text_after(reason));
	report_text(report, state);
	report_text(report, *reason ? reason : NULL);
	report_mean(report, verdict->timing[WAY_WRITTEN].time, verdict->timing[WAY_WRITTEN].calls);
	report_mean(report, verdict->timing[WAY_PREPARED].time, verdict->timing[WAY_PREPARED].calls);
	REPORT_NUMBERS(report, verdict->calls[WAY_WRITTEN], verdict->calls[WAY_PREPARED]);
	if (verdict->gain_time)
		report_number(report, (int64_t)verdict->gain_time);
	else
		report_null(report);
}

void show_rewrites(struct showing *showing)
{
	struct report *report = &showing->report;
	struct survey survey = {.showing = showing};

	report_columns(report, COLUMN_TEXT, "database user fingerprint query state reason");
	report_columns(report, COLUMN_INT8, "simple_time prepared_time simple_calls prepared_calls gain_time");
	workers_run(survey_worker, &survey);

	struct verdict *verdict = survey.verdicts;
	HASH_CLEAR(hh, survey.verdicts);
	while (verdict) {
		struct verdict *next = verdict->hh.next;

		add_verdict(report, verdict);
		free(verdict);
		verdict = next;
	}
	buf_free(&survey.texts);
}
