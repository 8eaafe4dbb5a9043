/* console.h: reads a console command, and answers SHOW. Threads: the control thread. */
#pragma once

#include "console/console.h"

void console_command(struct console_request *request);
