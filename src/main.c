#include "app/app.h"

#include <signal.h>
#include <stdlib.h>

static int act(enum app_action action, const struct options *options)
{
	switch (action) {
	case ACTION_RUN:
		return app_run(options);
	case ACTION_CHECK:
		return app_check(options);
	case ACTION_HEALTH:
		return app_health(options);
	case ACTION_UPGRADE:
		return app_upgrade(options);
	case ACTION_EXIT:
		return EXIT_SUCCESS;
	default:
		return EXIT_FAILURE;
	}
}

int main(int argc, char **argv)
{
	struct options options;

	/* A closed socket or a file at its size limit is an error of that write alone. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	int status = act(options_parse(&options, argc, argv), &options);
	options_free(&options);
	return status;
}
