/* report.h: the data for SHOW REWRITES. Threads: each worker reports its own shapes. */
#pragma once

#include "rewrite/watch.h"
#include "stats/table.h"

/* The texts last until the visitor returns. Arrays are indexed by `prepared`. */
struct rewrite_row {
	const struct query_label *label;
	const char *state;  /* learning, prepared, refused, slower or excluded */
	const char *reason; /* why it is not prepared, or NULL */
	uint64_t calls[2];
	struct timing timing[2]; /* of the calls that had a server to themselves */
};

/* Visits the calling worker's shapes that have repeated and been analysed. */
void rewrite_each(void (*visit)(const struct rewrite_row *row, void *arg), void *arg);
