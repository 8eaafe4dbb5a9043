/* report_job.h: has a report or the metrics built on the report thread, and fetches the answer in parts.
 * Threads:   call on the control thread, where `deliver` also runs.
 * Ownership: a job belongs to the report thread from report_job_step until `deliver`. In between steps, the report
 *            thread may give up an answer to stay within its memory; the next step then fails. */
#pragma once

#include "admin/command.h"
#include "admin/view.h"
#include "net/loop.h"

enum report_output { OUTPUT_MESSAGES, OUTPUT_JSON, OUTPUT_METRICS };

enum report_progress {
	REPORT_UNFINISHED,
	REPORT_COMPLETE,
	REPORT_REFUSED, /* the request was at fault */
	REPORT_FAILED,
};

struct report_job {
	/* Set these before the first step. */
	enum report_output output;
	const struct view *view; /* NULL for the metrics */
	bool admin;              /* for the metrics: may see normalised query text */
	void (*deliver)(struct report_job *job);
	void *owner;
	/* For OUTPUT_MESSAGES, before each step. A step subtracts the rows that it has written. */
	const struct buf *formats;
	bool describe;
	size_t rows_wanted;

	/* What a step delivers. */
	struct buf part; /* for the receiver to take */
	enum report_progress progress;
	struct error error;

	/* For report_job.c. */
	struct mail mail;
	struct list link;
	bool started, given_up;
	struct showing showing;
	struct metrics_text *metrics; /* held */
	size_t position;              /* the next row, or byte of the metrics */
	uint64_t retired_before;

	struct command command; /* its selection is used; what that borrows must last until the first delivery */
};

/* NULL without memory. */
struct report_job *report_job_new(void);
/* Asks for the next part. `deliver` runs once, never before this returns. */
void report_job_step(struct report_job *job);
/* Call between steps. */
void report_job_free(struct report_job *job);
