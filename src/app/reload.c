#include "app/reload.h"

#include "admin/admin.h"
#include "app/listen.h"
#include "app/shutdown.h"
#include "base/log.h"
#include "proxy/proxy.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>

static const struct options *command_line;

static bool open_log(const struct settings *settings, struct error *error)
{
	struct log_options options = {
		.verbose = settings->verbose,
		.quiet = command_line->quiet || command_line->daemon,
		.json = settings->log_format == LOG_FORMAT_JSON,
		.file = settings->logfile,
		.syslog_ident = settings->syslog ? settings->syslog_ident : NULL,
		.syslog_facility = settings->syslog_facility,
	};

	return log_configure(&options, error);
}

bool reload_init(const struct options *options, const struct config *config, struct error *error)
{
	command_line = options;
	return open_log(&config->settings, error);
}

/* Takes the snapshot, which is NULL if it could not be made. The log goes first, since it alone can be put back. */
static bool publish(const struct config *config, struct error *error)
{
	bool ok = config && open_log(&config->settings, error) && proxy_configure(config, error);

	if (ok) {
		listen_configure(&config->settings);
		admin_reconfigure();
	} else {
		open_log(&proxy_config()->settings, &(struct error){0});
	}
	config_drop(config);
	return ok;
}

bool reload_files(struct error *error)
{
	bool notify = !shutdown_begun();

	if (notify)
		sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now());
	bool ok = publish(config_load(&command_line->source, proxy_config(), error), error);
	if (!ok)
		log_error("config file loading failed, the old configuration stays: %s", error->text);
	if (notify)
		sd_notify(0, "READY=1");
	return ok;
}

bool reload_setting(const char *name, const char *value, struct error *error)
{
	bool ok = publish(config_set(proxy_config(), name, value, error), error);

	if (!ok)
		log_error("SET failed: %s", error->text);
	return ok;
}
