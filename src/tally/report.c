/* The control thread's side: the query table, gathering the workers' counts, and the statistics file. */
#include "tally/report.h"

#include "net/jobs.h"
#include "pool/workers.h"
#include "stats/file.h"
#include "tally/state.h"

#include <stdlib.h>

struct collection {
	void (*done)(void *arg);
	void *arg;
	unsigned missing;
	struct visit {
		struct mail mail;
		struct analysis_wait reading;
		struct collection *collection;
	} visits[];
};

struct saving {
	struct job job;
	struct buf content;
	const char *path;
};

static struct query_table table;
static bool closed;

/* One write at a time, so that an older table never replaces a newer. */
static struct {
	bool busy;
	bool last_due;
	void (*done)(void *arg);
	void *arg;
} saver;

void tally_init(const struct config *config)
{
	table.limit = (size_t)config->settings.max_tracked_queries;
	table.since = clock_read(CLOCK_REALTIME);
	closed = false;
}

void tally_close(void)
{
	query_table_clear(&table);
	closed = true;
}

static void follow_limit(void)
{
	table.limit = (size_t)proxy_config()->settings.max_tracked_queries;
}

void report_add(const struct query_label *label, const struct query_counts *counts, usec_t now)
{
	if (closed)
		return;
	follow_limit();
	query_table_add(&table, label, counts, now);
}

const struct query_table *tally_table(void)
{
	follow_limit();
	query_table_trim(&table, clock_read(CLOCK_REALTIME));
	return &table;
}

void tally_reset(void)
{
	query_table_clear(&table);
	table.since = clock_read(CLOCK_REALTIME);
}

static void visit_returned(struct mail *mail)
{
	struct collection *collection = container_of(mail, struct visit, mail)->collection;

	if (--collection->missing)
		return;
	if (!closed)
		collection->done(collection->arg);
	free(collection);
}

/* Worker. The ledger is posted first, so it is merged before the visit returns. */
static void visit_ready(struct analysis_wait *reading)
{
	struct visit *visit = container_of(reading, struct visit, reading);

	round_settle(&tally_state->round.settle);
	ledger_post();
	visit->mail.run = visit_returned;
	loop_post(proxy_control_loop(), &visit->mail);
}

/* Worker. */
static void visit_worker(struct mail *mail)
{
	struct visit *visit = container_of(mail, struct visit, mail);

	round_settle(&tally_state->round.settle);
	activity_prepare();
	visit->reading.ready = visit_ready;
	analyser_await(&visit->reading);
}

bool tally_collect(void (*done)(void *arg), void *arg)
{
	unsigned workers = proxy_worker_count();
	struct collection *collection =
		closed || !workers ? NULL : calloc(1, sizeof(*collection) + workers * sizeof(collection->visits[0]));

	if (!collection)
		return false;
	collection->done = done;
	collection->arg = arg;
	collection->missing = workers;
	for (unsigned i = 0; i < workers; i++) {
		collection->visits[i] = (struct visit){.mail.run = visit_worker, .collection = collection};
		loop_post(&proxy_worker(i)->loop, &collection->visits[i].mail);
	}
	return true;
}

static const char *stats_path(void)
{
	return proxy_config()->settings.stats_file;
}

void tally_load(void)
{
	struct error error;

	if (stats_path()[0] && !stats_file_read(&table, stats_path(), clock_read(CLOCK_REALTIME), &error))
		log_warning("%s", error.text);
}

/* Any thread. */
static void write_file(struct job *job)
{
	const struct saving *saving = container_of(job, struct saving, job);
	struct error error;

	if (saving->content.failed)
		log_warning("could not write statistics file \"%s\": out of memory", saving->path);
	else if (!stats_file_write(saving->path, &saving->content, &error))
		log_warning("%s", error.text);
}

static void save_last(void *unused)
{
	struct saving saving = {.path = stats_path()};

	(void)unused;
	saver.last_due = saver.busy;
	if (saver.busy)
		return;
	stats_file_encode(tally_table(), &saving.content);
	write_file(&saving.job);
	buf_free(&saving.content);
	saver.busy = true;
	saver.done(saver.arg);
}

static void file_written(struct job *job)
{
	struct saving *saving = container_of(job, struct saving, job);

	buf_free(&saving->content);
	free(saving);
	saver.busy = false;
	if (saver.last_due && !closed)
		save_last(NULL);
}

static void save_in_background(void *unused)
{
	size_t path_size = strlen(stats_path()) + 1;
	struct saving *saving = saver.busy ? NULL : calloc(1, sizeof(*saving) + path_size);

	(void)unused;
	if (!saving)
		return;
	saving->job = (struct job){.work = write_file, .done = file_written};
	saving->path = memcpy(saving + 1, stats_path(), path_size);
	stats_file_encode(tally_table(), &saving->content);
	saver.busy = true;
	if (!job_submit(JOB_BLOCKING, &saving->job))
		file_written(&saving->job);
}

void tally_save(void)
{
	if (stats_path()[0] && !saver.busy)
		tally_collect(save_in_background, NULL);
}

void tally_save_last(void (*done)(void *arg), void *arg)
{
	saver.done = done;
	saver.arg = arg;
	if (!stats_path()[0])
		done(arg);
	else if (!tally_collect(save_last, NULL))
		save_last(NULL);
}
