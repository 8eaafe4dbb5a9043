/* shutdown.h: the ways in which the pooler winds down. Each ends by stopping the control loop.
 * Threads: the control thread. */
#pragma once

#include "admin/admin.h"
#include "net/loop.h"

bool shutdown_init(struct loop *loop, struct error *error);
void shutdown_destroy(void);
/* A later call may change the mode, except from ADMIN_SHUTDOWN_NOW. */
void shutdown_begin(enum admin_shutdown mode);
bool shutdown_begun(void);
