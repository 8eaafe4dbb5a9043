/* proxy.h: the pooler as the control thread drives it. Threads: the control thread. */
#pragma once

#include "pool/workers.h"

/* Starts the workers, with `control` as the control thread's loop. Holds the config. After a failure the process
 * must exit, without proxy_stop. */
bool proxy_start(struct loop *control, const struct config *config, struct error *error);
/* All or nothing. When it returns, every worker uses the new snapshot. */
bool proxy_configure(const struct config *config, struct error *error);
/* Closes every connection, ends the threads and frees everything. Call after loop_run has returned. */
void proxy_stop(void);
/* Gives an accepted, non-blocking socket to the worker with the fewest clients. */
void proxy_accept(int fd);
/* Has every pool act now on changed flags: those of struct proxy_state and of struct database. */
void proxy_review(void);
