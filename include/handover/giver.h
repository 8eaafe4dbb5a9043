/* giver.h: the old process's side of a hand-over. Threads: the control thread. */
#pragma once

#include "handover/handover.h"

void giver_init(const struct handover_hooks *hooks);
/* Takes the listening socket at which successors call. */
void giver_listen(int fd);
void giver_stop(void);

/* Makes the table of descriptors large enough for so many. To grow it later would stall every thread for milliseconds.
 * False if the limit is lower. */
bool descriptors_prepare(unsigned count);
