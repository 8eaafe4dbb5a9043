#include "app/app.h"
#include "app/bind.h"
#include "app/process.h"
#include "base/buf.h"
#include "base/log.h"
#include "net/tls.h"

#include <stdio.h>
#include <stdlib.h>

static bool check(const struct settings *settings, struct error *error)
{
	struct tls_contexts *tls = tls_contexts_new(settings, error);
	struct sockaddr_un address;
	gid_t group;

	if (!tls)
		return false;
	tls_contexts_drop(tls);
	if (*settings->unix_socket_dir &&
	    (!bind_unix_address(settings, &address, error) || !bind_socket_group(settings, &group, error)))
		return false;
	return process_check_user(settings->user, error);
}

int app_check(const struct options *options)
{
	struct error error;
	const struct config *config = config_load(&options->source, NULL, &error);
	bool valid = config && check(&config->settings, &error);

	if (!valid)
		log_write(LEVEL_FATAL, "%s", error.text);
	else if (!options->quiet)
		printf("configuration is valid: %u database(s), %u user(s) with a secret\n",
		       HASH_COUNT(config->databases), HASH_COUNT(config->secrets));
	config_drop(config);
	buf_cache_drain();
	return valid ? EXIT_SUCCESS : EXIT_FAILURE;
}
