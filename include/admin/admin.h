/* admin.h: the console and the HTTP server, as the rest of the process sees them.
 * Threads:   the control thread only, and that is where every hook is called.
 * Ownership: admin copies the hooks. It reads the current configuration whenever it needs a setting. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "config/config.h"

struct event_base;

enum admin_shutdown {
	ADMIN_SHUTDOWN_NOW,              /* SHUTDOWN */
	ADMIN_SHUTDOWN_WAIT_FOR_SERVERS, /* SHUTDOWN WAIT_FOR_SERVERS */
	ADMIN_SHUTDOWN_WAIT_FOR_CLIENTS, /* SHUTDOWN WAIT_FOR_CLIENTS */
	ADMIN_SHUTDOWN_DRAIN,            /* SHUTDOWN DRAIN */
};

/* What only the application can do. A hook that fails has changed nothing and has logged why. */
struct admin_hooks {
	bool (*reload)(struct error *error);
	/* Changes global settings, all or none, until the next reload. */
	bool (*set)(const struct config_change *changes, size_t count, struct error *error);
	/* Starts a shutdown and returns; it must not call admin_stop before it does. */
	void (*shutdown)(enum admin_shutdown mode);
	/* Stops (true) or resumes (false) accepting connections, leaving the sockets open. */
	void (*suspend_listening)(bool suspended);
	/* True from the start of any shutdown. /readyz then fails. */
	bool (*shutting_down)(void);
	/* Called at the end of each stats_period with "stats: N xacts/s, ...", which admin has already logged if
	 * log_stats is on. For the service manager's status line. */
	void (*stats_line)(const char *line);
};

/* Call after the workers have started and before clients are accepted. Opens http_listen and starts the
 * stats_period timer. */
bool admin_start(struct event_base *base, const struct admin_hooks *hooks, struct error *error);
/* Call while the workers are still running. Harmless if admin_start failed or was never called. */
void admin_stop(void);
/* Call after the workers and the report thread have ended. */
void admin_free(void);
/* Serves HTTP again after a hand-over that has failed. Takes the listening socket, or -1 if it was only suspended. */
void admin_resume_http(int fd);
/* Call after each new configuration has been published. */
void admin_reconfigure(void);

/* SIGUSR1 and SIGUSR2: PAUSE and RESUME with the answer going to the log. */
void admin_signal_pause(void);
void admin_signal_resume(void);
