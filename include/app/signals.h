/* signals.h: signals, read from a descriptor on the control loop so that none interrupts a thread. */
#pragma once

#include "base/error.h"

struct event_base;

/* Call before any other thread exists, since threads inherit the blocked signals. */
bool signals_start(struct event_base *base, struct error *error);
/* Harmless if signals_start failed or never ran. */
void signals_stop(void);
