#include "app/reload.h"

#include "admin/admin.h"
#include "app/listen.h"
#include "app/shutdown.h"
#include "base/log.h"
#include "base/log_output.h"
#include "relay/proxy.h"

#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>

static const struct options *command_line;

static struct log_output *open_log(const struct settings *settings, struct error *error)
{
	struct log_options options = {
		.verbose = settings->verbose,
		.quiet = command_line->quiet || command_line->daemon,
		.json = settings->log_format == LOG_FORMAT_JSON,
		.file = settings->logfile,
		.syslog_ident = settings->syslog ? settings->syslog_ident : NULL,
		.syslog_facility = settings->syslog_facility,
	};

	return log_output_open(&options, error);
}

/* Accepts NULL for a log that could not be opened. */
static bool use_log(struct log_output *output, const struct config *config)
{
	if (!output)
		return false;
	log_switch(output, config->settings.verbose);
	for (const struct setting *setting = setting_table; setting < setting_table + SETTING_COUNT; setting++) {
		const char *value = config_show(config, setting);

		if (value && strcmp(value, setting->fallback ? setting->fallback : "") != 0)
			log_debug("setting %s = %s", setting->name,
			          setting->flags & SETTING_SECRET ? "(hidden)" : value);
	}
	return true;
}

bool reload_init(const struct options *options, const struct config *config, struct error *error)
{
	command_line = options;
	return use_log(open_log(&config->settings, error), config);
}

/* Takes the snapshot, which is NULL if it could not be made. */
static bool publish(const struct config *config, struct error *error)
{
	struct log_output *output = config ? open_log(&config->settings, error) : NULL;
	bool ok = output && proxy_configure(config, error);

	if (ok) {
		use_log(output, config);
		listen_configure(&config->settings);
		admin_reconfigure();
	} else {
		/* The old file is reopened all the same, since it may have been rotated. */
		log_output_close(output);
		use_log(open_log(&proxy_config()->settings, &(struct error){0}), proxy_config());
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
