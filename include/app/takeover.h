/* takeover.h: the application's part in a hand-over; see handover/handover.h. Threads: the control thread. */
#pragma once

#include "app/options.h"

/* Call first, before any thread exists. Borrows the options for good. */
bool takeover_init(const struct options *options, struct error *error);
/* In place of opening sockets and writing the pid file. Sets *found to whether there is a pooler to take over from. */
bool takeover_prepare(bool *found, struct error *error);
/* After admin_start. */
bool takeover_finish(bool found, struct error *error);

/* What to do if -R has found a port in use, and no pooler that hands over. */
extern const char TAKEOVER_ADVICE[];
