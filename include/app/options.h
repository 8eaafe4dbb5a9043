/* options.h: the command line. */
#pragma once

#include "config/config.h"

enum app_action { ACTION_RUN, ACTION_CHECK, ACTION_HEALTH, ACTION_UPGRADE, ACTION_EXIT, ACTION_USAGE_ERROR };

struct options {
	struct config_source source;
	bool daemon, quiet, reboot;
	int reboot_fd; /* a socket to the pooler that has started this process to replace it, or 0 */
};

/* Answers --help and --version and reports a mistake by itself. Blanks a URL in `argv`, which `ps` shows to all. */
enum app_action options_parse(struct options *options, int argc, char **argv);
void options_free(struct options *options);
