/* console.h: reads the statements of a console request, and has each answered. Threads: the control thread. */
#pragma once

#include "console/console.h"

/* For struct console_handler. */
void console_command(struct console_request *request);
void console_discard(void *unsent);
