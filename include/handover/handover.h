/* handover.h: one process takes over from another, and no connection is closed for it. doc/handover.md has the steps
 * and the format.
 * Threads: the control thread.
 *
 * 1. Until it has sent GO, the old process serves as before, whatever becomes of the new one.
 * 2. From GO on, the new process alone accepts connections and applies the limits. The old one tells it what it still
 *    uses, and borrows what more it needs.
 * 3. A connection passes when no request of it is on a server and no transaction is open there, with its unread input.
 *    From the moment that it is sent, the old process never touches it again, so nothing can run twice.
 * 4. If the new process ends unannounced, the old one accepts connections again. */
#pragma once

#include "config/config.h"

#include <sys/types.h>

/* What only the application can do. */
struct handover_hooks {
	void (*each_listener)(void (*visit)(int fd, bool inherited, void *arg), void *arg);
	/* Takes the socket, also when it fails. */
	bool (*adopt_listener)(int fd, bool inherited, struct error *error);
	/* Another process is now the pooler, or with 0 this one is again. */
	void (*replaced_by)(pid_t pid);
	void (*close_listeners)(void);
	bool (*shutting_down)(void);
	/* Starts the program as it is now on disk, and returns a socket to it, or -1. */
	int (*start_successor)(struct error *error);
	void (*exit)(void);
};

/* Borrows the hooks for good. Call once the workers have started. */
void handover_init(const struct handover_hooks *application);

/* The new process. */

/* Returns a socket to the pooler that listens where this configuration does. Otherwise -1, and if that is only because
 * there is none, an empty error. */
int handover_connect(const struct config *config, struct error *error);
/* Takes that socket, and gets the listening sockets and the query statistics. Call before admin_start. */
bool handover_prepare(int fd, struct error *error);
/* Returns when this process is the pooler. The connections follow once its loop runs. */
bool handover_take(struct error *error);
/* Takes that socket, has the pooler start its own successor, and gives that one's process id. */
bool handover_request(int fd, pid_t *pid, struct error *error);

/* The old process. */

/* From now on, another process may take over. A failure is logged. */
void handover_listen(void);
/* Call while the workers still run. Harmless at any stage. */
void handover_stop(void);
