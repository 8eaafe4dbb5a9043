/* report.h: the data for SHOW REWRITES. Threads: each worker reports its own shapes. */
#pragma once

#include <stdint.h>

/* The texts last until the visitor returns. Times are totals in microseconds, over the calls that could be timed. */
struct rewrite_row {
	const char *database, *user;
	uint64_t fingerprint;
	const char *query;  /* normalised */
	const char *state;  /* learning, prepared, refused, slower or excluded */
	const char *reason; /* why it is not prepared, or NULL */
	uint64_t simple_calls, simple_time, prepared_calls, prepared_time;
};

/* Visits the calling worker's shapes that have repeated and been analysed. */
void rewrite_each(void (*visit)(const struct rewrite_row *row, void *arg), void *arg);
