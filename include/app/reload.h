/* reload.h: puts a new configuration to work, wholly or not at all. Threads: the control thread. */
#pragma once

#include "app/options.h"

/* Opens the log as the first configuration says. `options` must outlive every later call. */
bool reload_init(const struct options *options, const struct config *config, struct error *error);
/* RELOAD and SET. Both log why they failed. Even a failed reload reopens the log file. */
bool reload_files(struct error *error);
bool reload_settings(const struct config_change *changes, size_t count, struct error *error);
