/* log_output.h: formats log records and writes them to stderr, the journal, a file and syslog.
 * Threads: an output belongs to one thread at a time. Every call may block. */
#pragma once

#include "base/clock.h"
#include "base/log.h"

#include <stddef.h>

struct log_record {
	usec_t time; /* since 1970 */
	enum log_level level;
	uint16_t subject_length, message_length; /* the two texts follow, without terminators */
};

struct log_output;

struct log_output *log_output_open(const struct log_options *options, struct error *error);
/* Accepts NULL. */
void log_output_close(struct log_output *output);
/* Writes records that lie end to end. NULL stands for plain stderr. Returns how many lines a destination lost. */
uint64_t log_output_write(struct log_output *output, const char *records, size_t size);
