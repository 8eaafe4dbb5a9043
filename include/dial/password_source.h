/* password_source.h: reads a password from a file, or from what a command prints. Threads: a job thread; it blocks. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>

struct password_source {
	const char *file, *command; /* one is NULL */
	/* The command's PGHOST, PGDATABASE, PGUSER and PGPORT. */
	const char *host, *dbname, *user;
	int port;
};

/* Returns the password, for secret_free, or NULL. No error repeats the command or what it printed.
 * Soon after *unwanted is set it kills the command's process group and fails. */
char *password_source_read(const struct password_source *source, const atomic_bool *unwanted, struct error *error);
