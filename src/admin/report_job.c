#include "admin/report_job.h"

#include <event2/event.h>
#include <stdlib.h>

#include "admin/metrics.h"
#include "admin/render.h"
#include "pool/workers.h"
#include "tally/table.h"

enum {
	PART_BYTES = 64 * 1024,
	UNREAD_BYTES_MAX = 64 << 20,
	QUERY_ROW_BYTES = 2048, /* about what a row of the query table takes, with its text and histograms */
};

/* One rendering of /metrics, for all the scrapes that waited for it. */
struct metrics_text {
	unsigned holds;
	size_t public_len; /* the part that has no query text */
	struct buf text;
};

static void collect_for_waiting(struct task *task);

/* Report thread. These link jobs. */
static struct list waiting = {&waiting, &waiting};          /* for the next collection of the workers' counts */
static struct list collecting = {&collecting, &collecting}; /* for the one under way */
static struct list unread = {&unread, &unread};             /* built; the one that was read longest ago is first */
static struct task next_collection = {{&next_collection.link, &next_collection.link}, collect_for_waiting};
static struct event *unread_timer; /* exists while anything is unread */

static struct report_job *job_at(struct list *node)
{
	return container_of(node, struct report_job, link);
}

static void metrics_drop(struct metrics_text *metrics)
{
	if (metrics && !--metrics->holds) {
		buf_free(&metrics->text);
		free(metrics);
	}
}

static void release_answer(struct report_job *job)
{
	list_remove(&job->link);
	report_free(&job->showing.report);
	metrics_drop(job->metrics);
	job->metrics = NULL;
	if (unread_timer && list_empty(&unread)) {
		event_free(unread_timer);
		unread_timer = NULL;
	}
}

/* A row of the query table costs a report nothing until the table replaces it. */
static size_t bytes_held(const struct report_job *job)
{
	const struct report *report = &job->showing.report;
	size_t rows = report->source ? report_rows(report) : 0;
	uint64_t retired = job->showing.selection.group_by.count ? rows : tally_table()->retired - job->retired_before;

	if (job->metrics)
		return buf_len(&job->metrics->text) / job->metrics->holds;
	return sizeof *job + report_bytes(report) + (retired < rows ? retired : rows) * QUERY_ROW_BYTES;
}

static size_t unread_bytes(void)
{
	size_t bytes = 0;

	list_each(node, &unread)
		bytes += bytes_held(job_at(node));
	return bytes;
}

/* The answer that was read last always stays, whatever its size. */
static void limit_unread(void)
{
	while (unread.next != unread.prev && unread_bytes() > UNREAD_BYTES_MAX) {
		job_at(unread.next)->given_up = true;
		release_answer(job_at(unread.next));
	}
}

static void on_unread_timer(evutil_socket_t fd, short what, void *arg)
{
	(void)fd, (void)what, (void)arg;
	limit_unread();
}

static void keep_unread(struct report_job *job)
{
	bool is_new = list_empty(&job->link);

	list_remove(&job->link);
	list_append(&unread, &job->link);
	if (is_new)
		limit_unread();
	if (!unread_timer && (unread_timer = event_new(this_loop->base, -1, EV_PERSIST, on_unread_timer, NULL)))
		event_add(unread_timer, &(struct timeval){.tv_sec = 1});
}

static void on_delivery(struct mail *mail)
{
	struct report_job *job = container_of(mail, struct report_job, mail);

	job->deliver(job);
}

static void deliver(struct report_job *job, enum report_progress progress)
{
	if (job->part.failed || report_failed(&job->showing.report)) {
		buf_free(&job->part);
		error_set(&job->error, "out of memory");
		progress = REPORT_FAILED;
	}
	if (progress == REPORT_UNFINISHED)
		keep_unread(job);
	else
		release_answer(job);
	job->progress = progress;
	job->mail.run = on_delivery;
	loop_post(proxy_control_loop(), &job->mail);
}

static void fail(struct report_job *job, const char *why)
{
	error_set(&job->error, "%s", why);
	deliver(job, REPORT_FAILED);
}

/* Each of these three writes a part, and returns whether it is the last. */

static bool write_metrics(struct report_job *job)
{
	const struct metrics_text *metrics = job->metrics;
	size_t left = (job->admin ? buf_len(&metrics->text) : metrics->public_len) - job->position;
	size_t len = left < PART_BYTES ? left : PART_BYTES;

	buf_add(&job->part, buf_bytes(&metrics->text) + job->position, len);
	job->position += len;
	return len == left;
}

static bool has_row_to_write(const struct report_job *job)
{
	return job->position < report_rows(&job->showing.report) && buf_len(&job->part) < PART_BYTES &&
	       !job->part.failed;
}

static bool write_messages(struct report_job *job)
{
	struct report *report = &job->showing.report;
	bool executing = job->rows_wanted > 0;

	if (job->describe)
		render_description(report, job->formats, &job->part);
	for (; job->rows_wanted && has_row_to_write(job); job->rows_wanted--)
		render_row(report, job->position++, job->formats, &job->part);
	return executing && job->position == report_rows(report);
}

static bool write_json(struct report_job *job)
{
	struct report *report = &job->showing.report;

	if (!job->position)
		render_json_start(report, &job->part);
	do {
		if (job->position < report_rows(report))
			render_json_row(report, job->position++, &job->part);
	} while (has_row_to_write(job));
	if (job->position < report_rows(report))
		return false;
	render_json_end(job->showing.matched, &job->part);
	return true;
}

static void write_part(struct report_job *job)
{
	static bool (*const writers[])(struct report_job * job) = {
		[OUTPUT_MESSAGES] = write_messages, [OUTPUT_JSON] = write_json, [OUTPUT_METRICS] = write_metrics};

	deliver(job, writers[job->output](job) ? REPORT_COMPLETE : REPORT_UNFINISHED);
}

static void on_built(struct showing *showing, bool succeeded)
{
	struct report_job *job = container_of(showing, struct report_job, showing);

	job->retired_before = tally_table()->retired;
	if (succeeded && (!job->formats || render_check_formats(&showing->report, job->formats, &job->error)))
		write_part(job);
	else
		deliver(job, REPORT_REFUSED);
}

static void build_view(struct report_job *job)
{
	job->showing.admin = job->admin;
	job->showing.selection = job->command.selection;
	job->showing.error = &job->error;
	view_build(job->view, &job->showing, on_built);
}

static struct metrics_text *build_metrics(const struct config *config)
{
	struct metrics_text *metrics = calloc(1, sizeof *metrics);

	if (!metrics)
		return NULL;
	metrics->holds = 1;
	metrics->public_len = metrics_write(config, &metrics->text);
	if (!metrics->text.failed)
		return metrics;
	metrics_drop(metrics);
	return NULL;
}

static void on_collected(void *arg)
{
	struct metrics_text *metrics = NULL;

	(void)arg;
	list_each(node, &collecting) {
		struct report_job *job = job_at(node);

		if (!job->view && (metrics || (metrics = build_metrics(job->showing.config)))) {
			job->metrics = metrics;
			metrics->holds++;
		}
	}
	metrics_drop(metrics);
	for (struct list *node; (node = list_pop(&collecting));) {
		if (job_at(node)->view)
			build_view(job_at(node));
		else if (job_at(node)->metrics)
			write_part(job_at(node));
		else
			fail(job_at(node), "out of memory");
	}
	if (!list_empty(&waiting))
		loop_defer(this_loop, &next_collection);
}

static void collect_for_waiting(struct task *task)
{
	(void)task;
	if (!list_empty(&collecting) || list_empty(&waiting))
		return;

	bool started = tally_collect(on_collected, NULL);
	for (struct list *node; (node = list_pop(&waiting));) {
		if (started)
			list_append(&collecting, node);
		else
			fail(job_at(node), "the statistics could not be collected");
	}
}

static void on_first_step(struct mail *mail)
{
	struct report_job *job = container_of(mail, struct report_job, mail);

	if (job->view && !(job->view->flags & VIEW_COLLECTS)) {
		build_view(job);
		return;
	}
	list_append(&waiting, &job->link);
	loop_defer(this_loop, &next_collection);
}

static void on_later_step(struct mail *mail)
{
	struct report_job *job = container_of(mail, struct report_job, mail);

	if (job->given_up)
		fail(job, "the rest of this report was dropped, as it was not being read and its memory was needed");
	else
		write_part(job);
}

static void free_job(struct report_job *job)
{
	config_drop(job->showing.config);
	buf_free(&job->part);
	free(job);
}

static void on_abandoned(struct mail *mail)
{
	struct report_job *job = container_of(mail, struct report_job, mail);

	release_answer(job);
	free_job(job);
}

struct report_job *report_job_new(void)
{
	struct report_job *job = calloc(1, sizeof *job);

	if (job) {
		list_init(&job->link);
		job->command.selection = SELECT_EVERYTHING;
		job->showing.config = config_hold(proxy_config());
	}
	return job;
}

void report_job_step(struct report_job *job)
{
	job->mail.run = job->started ? on_later_step : on_first_step;
	job->started = true;
	loop_post(tally_loop(), &job->mail);
}

void report_job_free(struct report_job *job)
{
	if (!job->started || job->progress != REPORT_UNFINISHED) {
		free_job(job);
		return;
	}
	job->mail.run = on_abandoned;
	loop_post(tally_loop(), &job->mail);
}
