/* log.h: log lines in PgBouncer's format. Threads: any. A call never waits for the log's reader. */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

enum log_level { LEVEL_FATAL, LEVEL_ERROR, LEVEL_WARNING, LEVEL_LOG, LEVEL_DEBUG, LEVEL_NOISE };

bool log_enabled(enum log_level level);
/* `subject` names a connection, as in "C-0x1234: db/user@address:port", or is NULL. */
void log_vwrite(enum log_level level, const char *subject, const char *format, va_list args)
	__attribute__((format(printf, 3, 0)));
void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_write(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LEVEL_LOG, __VA_ARGS__)
#define log_debug(...) log_write(LEVEL_DEBUG, __VA_ARGS__)

/* The rest is for the control thread. */

struct log_options {
	int verbose;
	bool quiet; /* nothing goes to stderr or the journal */
	bool json;
	const char *file;         /* NULL or "" for none */
	const char *syslog_ident; /* NULL for no syslog */
	int syslog_facility;
};

/* Opens the file anew. A failure changes nothing. Until the first call, lines go to stderr as text. */
bool log_configure(const struct log_options *options, struct error *error);
/* The second half of log_configure, which cannot fail. Takes the result of log_output_open. */
struct log_output;
void log_switch(struct log_output *next, int verbose);
/* Keeps lines back until log_start or log_stop, so that early ones reach the log that is configured later. */
void log_hold(void);
/* Starts the writer thread. Before this, and after log_stop, callers write their lines themselves. */
bool log_start(struct error *error);
/* Writes what is queued and ends the thread, but gives up on a reader that stays blocked. */
void log_stop(void);
/* Lines lost so far to a full queue or a failed write. Threads: any. */
uint64_t log_dropped(void);
