/* app.h: what the program can be asked to do. Each returns the exit status. Threads: the main thread. */
#pragma once

#include "app/options.h"

/* Runs the pooler until it is shut down. The calling thread becomes the control thread. */
int app_run(const struct options *options);
/* Reads every file that a start would, and opens no socket. */
int app_check(const struct options *options);
/* Asks the pooler that runs with this configuration for a sign of life. */
int app_health(const struct options *options);
/* Has the pooler that runs with this configuration start its successor, and waits until that has taken over. */
int app_upgrade(const struct options *options);

/* --settings: one line for each, with tabs between the fields. scripts/reference.py makes the manual from it. */
void app_list_settings(void);
