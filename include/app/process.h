/* process.h: the process as the system sees it: background, user, pid file and descriptor limit.
 * Threads: the control thread. */
#pragma once

#include "config/config.h"

/* Opens /dev/null on any closed standard descriptor, so that no socket gets the number of stderr. */
void process_fill_standard_descriptors(void);

/* Call before any thread exists. Returns only in the child; the parent waits, and exits with 0 once the child has
 * called process_ready, or with 1 if the child ends first. */
bool process_daemonize(struct error *error);
/* Tells the waiting parent and the service manager that the pooler is up. */
void process_ready(void);

/* An empty name is no change. */
bool process_check_user(const char *name, struct error *error);
bool process_switch_user(const char *name, struct error *error);

/* Replaces a stale file, and fails if its process is alive. An empty path is no file. */
bool process_write_pidfile(const char *path, struct error *error);
void process_remove_pidfile(void);

/* Raises the soft limit as far as allowed, and logs how it compares with what the configuration may need. */
void process_raise_descriptor_limit(const struct config *config);
