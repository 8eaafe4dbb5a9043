/* Resetting, loading and saving the query table, as the control thread asks. */
#include "net/jobs.h"
#include "pool/workers.h"
#include "stats/file.h"
#include "tally/table.h"

#include <stdlib.h>

#include "base/log.h"

/* Work for the report thread, to be done once the table is up to date. */
struct upkeep {
	struct mail mail;
	void (*work)(struct upkeep *upkeep); /* leads to finish */
	void (*done)(void *arg);             /* optional; on the control thread */
	void *arg;
	struct job writing;
	struct buf content;
	char path[];
};

/* Report thread. One write at a time, so that an older table never replaces a newer. */
static bool is_writing;
static struct upkeep *last_save; /* waits for that write */

static void on_finished(struct mail *mail)
{
	struct upkeep *upkeep = container_of(mail, struct upkeep, mail);

	if (upkeep->done)
		upkeep->done(upkeep->arg);
	free(upkeep);
}

static void finish(struct upkeep *upkeep)
{
	buf_free(&upkeep->content);
	upkeep->mail.run = on_finished;
	loop_post(proxy_control_loop(), &upkeep->mail);
}

static void on_collected(void *arg)
{
	struct upkeep *upkeep = arg;

	upkeep->work(upkeep);
}

static void on_arrival(struct mail *mail)
{
	struct upkeep *upkeep = container_of(mail, struct upkeep, mail);

	if (!tally_collect(on_collected, upkeep))
		upkeep->work(upkeep);
}

static bool start(void (*work)(struct upkeep *upkeep), void (*done)(void *arg), void *arg)
{
	const char *path = proxy_config()->settings.stats_file;
	struct upkeep *upkeep = malloc(sizeof *upkeep + strlen(path) + 1);

	if (!upkeep)
		return false;
	*upkeep = (struct upkeep){.mail.run = on_arrival, .work = work, .done = done, .arg = arg};
	stpcpy(upkeep->path, path);
	loop_post(tally_loop(), &upkeep->mail);
	return true;
}

static void reset(struct upkeep *upkeep)
{
	query_table_clear(tally_table());
	tally_table()->since = clock_read(CLOCK_REALTIME);
	finish(upkeep);
}

bool tally_reset(void (*done)(void *arg), void *arg)
{
	return start(reset, done, arg);
}

/* The report thread has had no mail yet, so the table is free. */
void tally_load(void)
{
	const char *path = proxy_config()->settings.stats_file;
	struct error error;

	if (*path && !stats_file_read(tally_table(), path, clock_read(CLOCK_REALTIME), &error))
		log_warning("%s", error.text);
}

/* Any thread. */
static void write_file(struct job *job)
{
	const struct upkeep *upkeep = container_of(job, struct upkeep, writing);
	struct error error;

	if (upkeep->content.failed)
		log_warning("could not write statistics file \"%s\": out of memory", upkeep->path);
	else if (!stats_file_write(upkeep->path, &upkeep->content, &error))
		log_warning("%s", error.text);
}

static void save_last(struct upkeep *upkeep)
{
	last_save = is_writing ? upkeep : NULL;
	if (is_writing)
		return;
	stats_file_encode(tally_table(), &upkeep->content);
	write_file(&upkeep->writing);
	is_writing = true; /* for good */
	finish(upkeep);
}

static void file_written(struct job *job)
{
	finish(container_of(job, struct upkeep, writing));
	is_writing = false;
	if (last_save)
		save_last(last_save);
}

static void save_in_background(struct upkeep *upkeep)
{
	if (is_writing) {
		finish(upkeep);
		return;
	}
	is_writing = true;
	upkeep->writing = (struct job){.work = write_file, .done = file_written};
	stats_file_encode(tally_table(), &upkeep->content);
	if (!job_submit(JOB_BLOCKING, &upkeep->writing))
		file_written(&upkeep->writing);
}

void tally_save(void)
{
	if (*proxy_config()->settings.stats_file)
		start(save_in_background, NULL, NULL);
}

void tally_save_last(void (*done)(void *arg), void *arg)
{
	if (!*proxy_config()->settings.stats_file || !start(save_last, done, arg))
		done(arg);
}
