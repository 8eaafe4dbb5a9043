/* control.h: the console commands that change something. Threads: the control thread. */
#pragma once

#include "admin/admin.h"
#include "admin/command.h"
#include "proxy/console.h"

/* `hooks` must last until control_stop. */
bool control_start(struct event_base *base, const struct admin_hooks *hooks);
/* Fails the commands that are still waiting. */
void control_stop(void);
/* Runs any command but SHOW for an admin, or with no request for a signal, and answers at once or later. */
void control_run(struct console_request *request, const struct command *command);
void control_interrupted(uint64_t client_id, bool left);
