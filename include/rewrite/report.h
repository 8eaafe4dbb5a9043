/* report.h: the data for SHOW REWRITES. Threads: each worker reports its own shapes. */
#pragma once

#include "rewrite/trial.h"
#include "stats/table.h"

/* The texts last until the visitor returns.  */
struct rewrite_row {
	const struct query_label *label;
	const char *state;  /* learning, eligible, prepared, refused, slower or excluded */
	const char *reason; /* why it is not prepared, or NULL */
	uint64_t calls[WAYS];
	uint64_t gain_time;         /* of the server, had its calls as written been prepared; 0 unless it is eligible */
	struct timing timing[WAYS]; /* of the calls that had a server to themselves */
};

/* Visits the calling worker's shapes that have repeated and been analysed. */
void rewrite_each(void (*visit)(const struct rewrite_row *row, void *arg), void *arg);
