/* log.h: log lines in PgBouncer's format. Threads: any. A call never waits for the log's reader. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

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
