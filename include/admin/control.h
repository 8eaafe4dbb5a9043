/* control.h: the console commands that change something. Threads: the control thread. */
#pragma once

#include "admin/admin.h"
#include "admin/command.h"
#include "console/console.h"

/* Borrows the hooks for good. */
void control_start(const struct admin_hooks *application);
void control_stop(void);
/* A new configuration is in force. Unless a SET has made it, logs the earlier SETs that it undoes. */
void control_reconfigured(void);
/* Runs any command but SHOW for an admin, or with no request for a signal, and answers at once or later. */
void control_run(struct console_request *request, const struct command *command);
void control_interrupted(uint64_t client_id, bool left);
/* Changes settings as the console's SET does, all or none. */
bool control_set(const struct config_change *changes, size_t count, struct error *error);
/* Visits the settings that were SET since the files were last read. */
void control_each_set(void (*visit)(const char *name, const char *value, void *arg), void *arg);
