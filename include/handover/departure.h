/* departure.h: finds the connections that are at rest, and sends them off. Threads: the control thread. */
#pragma once

#include "handover/record.h"

/* Makes the process HANDOVER_LEAVING. `send` takes each record, on the control thread. With NULL, no process is left to
 * take connections, and they are closed instead. */
void departure_start(void (*send)(struct record *record));
/* A client leaves by itself when it next sends something. This sends off the idle servers, the clients in a queue, and
 * up to so many others of each worker. */
void departure_sweep(unsigned idle_clients);
/* The process serves its connections again. */
void departure_stop(void);
