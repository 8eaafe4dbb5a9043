/* process.h: the process as the system sees it: background, user, pid file and descriptor limit.
 * Threads: the control thread. */
#pragma once

#include "config/config.h"

#include <sys/types.h>

/* Opens /dev/null on any closed standard descriptor, so that no socket gets the number of stderr. */
void process_fill_standard_descriptors(void);

/* Call before any thread exists. Returns only in the child; the parent waits, and exits with 0 once the child has
 * called process_ready, or with 1 if the child ends first. */
bool process_daemonize(struct error *error);
/* Tells the waiting parent and the service manager that the pooler is up. */
void process_ready(void);

/* Sends this to the service manager, unless another process has taken over. */
void process_notify(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Tells the service manager that this other process is the pooler, or with 0 that the calling one is. The pid file
 * is left to that other process. */
void process_yield_to(pid_t pid);

/* An empty name is no change. */
bool process_check_user(const char *name, struct error *error);
bool process_switch_user(const char *name, struct error *error);

/* Replaces a stale file, and fails if its process is alive. An empty path is no file. */
bool process_write_pidfile(const char *path, struct error *error);
/* The same whatever the file holds, for a process that has become the pooler. A failure is logged. */
void process_replace_pidfile(const char *path);
void process_remove_pidfile(void);

/* Raises the soft limit as far as allowed, and logs how it compares with what the configuration may need. */
void process_raise_descriptor_limit(const struct config *config);
