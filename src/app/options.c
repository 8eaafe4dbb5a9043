#include "app/options.h"

#include "app/app.h"
#include "auth/external.h"
#include "base/version.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FLAG_CHECK = 256, FLAG_HEALTH, FLAG_SETTINGS, FLAG_UPGRADE, FLAG_REBOOT_FD };

static const struct option flags[] = {
	{"daemon", no_argument, NULL, 'd'},
	{"quiet", no_argument, NULL, 'q'},
	{"reboot", no_argument, NULL, 'R'},
	{"user", required_argument, NULL, 'u'},
	{"verbose", no_argument, NULL, 'v'},
	{"version", no_argument, NULL, 'V'},
	{"help", no_argument, NULL, 'h'},
	{"check", no_argument, NULL, FLAG_CHECK},
	{"health", no_argument, NULL, FLAG_HEALTH},
	{"settings", no_argument, NULL, FLAG_SETTINGS},
	{"upgrade", no_argument, NULL, FLAG_UPGRADE},
	{"successor-fd", required_argument, NULL, FLAG_REBOOT_FD},
	{NULL, 0, NULL, 0},
};

static const char usage[] = "pgtally is a connection pooler for PostgreSQL that keeps statistics for each query.\n"
			    "\n"
			    "Usage:\n"
			    "  pgtally [OPTION]... CONFIG_FILE\n"
			    "  pgtally [OPTION]... postgres://USER:PASSWORD@HOST/DATABASE\n"
			    "\n"
			    "Options:\n"
			    "      --check          check the configuration, then exit\n"
			    "      --health         exit with 0 if the running pooler answers, else with 1\n"
			    "      --settings       list every setting, then exit\n"
			    "      --upgrade        have the running pooler start its successor, then exit\n"
			    "  -d, --daemon         run in the background (needs pidfile)\n"
			    "  -q, --quiet          do not log to stderr\n"
			    "  -R, --reboot         take over from the running pooler, if there is one\n"
			    "  -u, --user=USERNAME  switch to this Unix user\n"
			    "  -v, --verbose        log more; may be repeated\n"
			    "  -V, --version        show the version, then exit\n"
			    "  -h, --help           show this help, then exit\n"
			    "\n"
			    "Environment:\n"
			    "  DATABASE_URL            the server, when there is no argument\n"
			    "  PGTALLY_<SETTING>       any setting, such as PGTALLY_LISTEN_PORT\n"
			    "  PGTALLY_<SETTING>_FILE  a file that holds the value; also DATABASE_URL_FILE\n";

static enum app_action usage_error(const char *problem)
{
	if (problem)
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, problem);
	fprintf(stderr, "Try \"%s --help\" for more information.\n", program_invocation_short_name);
	return ACTION_USAGE_ERROR;
}

static bool environment_names_source(void)
{
	return getenv("DATABASE_URL") || getenv("DATABASE_URL_FILE") || getenv("PGTALLY_CONFFILE");
}

static bool take_url(struct config_source *source, char *argument)
{
	char *rest = strstr(argument, "://") + strlen("://");

	source->url = strdup(argument);
	explicit_bzero(rest, strlen(rest));
	return source->url != NULL;
}

static enum app_action read_argument(struct config_source *source, enum app_action action, int count, char **arguments)
{
	if (count > 1)
		return usage_error("too many arguments");
	if (count == 1 && strstr(arguments[0], "://"))
		return take_url(source, arguments[0]) ? action : usage_error("out of memory");
	if (count == 1)
		source->path = arguments[0];
	else if (action == ACTION_HEALTH && !environment_names_source())
		source->url = strdup("postgres://any:any@"); /* listens where a pooler started with any URL does */
	else if (!environment_names_source())
		return usage_error("no configuration file specified");
	return action;
}

enum app_action options_parse(struct options *options, int argc, char **argv)
{
	enum app_action action = ACTION_RUN;

	*options = (struct options){.source = {.environment = environ, .check_ldap = auth_ldap_options_valid}};
	for (int flag; (flag = getopt_long(argc, argv, "dqRu:vVh", flags, NULL)) != -1;) {
		switch (flag) {
		case 'd':
			options->daemon = true;
			break;
		case 'q':
			options->quiet = true;
			break;
		case 'R':
			options->reboot = true;
			break;
		case 'u':
			options->source.user = optarg;
			break;
		case 'v':
			options->source.verbose++;
			break;
		case FLAG_CHECK:
			action = ACTION_CHECK;
			break;
		case FLAG_HEALTH:
			action = ACTION_HEALTH;
			options->source.settings_only = true;
			break;
		case FLAG_UPGRADE:
			action = ACTION_UPGRADE;
			break;
		case FLAG_REBOOT_FD:
			options->reboot = true;
			options->reboot_fd = (int)strtol(optarg, NULL, 10);
			break;
		case FLAG_SETTINGS:
			app_list_settings();
			return ACTION_EXIT;
		case 'V':
		case 'h':
			fputs(flag == 'V' ? VERSION_LINE "\n" : usage, stdout);
			return ACTION_EXIT;
		default:
			return usage_error(NULL);
		}
	}
	return read_argument(&options->source, action, argc - optind, argv + optind);
}

void options_free(struct options *options)
{
	char *url = (char *)options->source.url;

	if (url)
		explicit_bzero(url, strlen(url));
	free(url);
}
