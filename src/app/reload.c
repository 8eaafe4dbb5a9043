#include "app/reload.h"

#include "admin/admin.h"
#include "app/listen.h"
#include "app/process.h"
#include "app/shutdown.h"
#include "base/log.h"
#include "base/log_output.h"
#include "net/tls_identity.h"
#include "relay/proxy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct options *command_line;

/* Each certificate, then its key. */
static struct half {
	int setting;
	char *waiting; /* the file of a SET that does not match the other half yet, or NULL */
} halves[] = {{.setting = SETTING_INDEX_client_tls_cert_file},
              {.setting = SETTING_INDEX_client_tls_key_file},
              {.setting = SETTING_INDEX_server_tls_cert_file},
              {.setting = SETTING_INDEX_server_tls_key_file}};

static void forget_half(struct half *half)
{
	free(half->waiting);
	half->waiting = NULL;
}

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

	if (proxy_state.handover == HANDOVER_LEAVING) {
		log_warning("this process has been replaced, and reads no configuration");
		return error_set(error, "pooler is being replaced");
	}
	if (notify)
		process_notify("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now());
	bool ok = publish(config_load(&command_line->source, proxy_config(), error), error);
	if (!ok)
		log_error("config file loading failed, the old configuration stays: %s", error->text);
	for (size_t i = 0; ok && i < lengthof(halves); i++)
		forget_half(&halves[i]);
	if (notify)
		process_notify("READY=1");
	return ok;
}

/* NULL if the setting is not a half of a pair. */
static struct half *find_half(const struct setting *setting)
{
	for (struct half *half = halves; half < halves + lengthof(halves); half++) {
		if (setting == &setting_table[half->setting])
			return half;
	}
	return NULL;
}

static const char *file_of(const struct half *half)
{
	const char *running = config_show(proxy_config(), &setting_table[half->setting]);

	return half->waiting ? half->waiting : running ? running : "";
}

/* Takes the snapshot, which may be NULL, and returns one that also has the file that waits in `half`. */
static const struct config *add_waiting(const struct config *config, const struct half *half, struct error *error)
{
	if (!config || !half->waiting)
		return config;

	const struct config *next = config_set(config, setting_table[half->setting].name, half->waiting, error);
	config_drop(config);
	return next;
}

/* A certificate and its key come in two commands. The first waits for the second, and the old pair stays in use. */
static bool set_half(struct half *half, const char *file, struct error *error)
{
	struct half *partner = &halves[(half - halves) ^ 1];
	const char *name = setting_table[half->setting].name;
	bool is_key = partner < half;

	if (publish(add_waiting(config_set(proxy_config(), name, file, error), partner, error), error)) {
		forget_half(half);
		forget_half(partner);
		return true;
	}
	if (!tls_identity_half_changed(is_key ? file_of(partner) : file, is_key ? file : file_of(partner)))
		return false;
	forget_half(half);
	half->waiting = strdup(file);
	if (!half->waiting)
		return error_set(error, "out of memory");
	log_info("%s takes effect once %s is set to match it", name, setting_table[partner->setting].name);
	return true;
}

bool reload_settings(const struct config_change *changes, size_t count, struct error *error)
{
	struct half *half = count == 1 ? find_half(setting_find(changes->name)) : NULL;
	bool ok = half ? set_half(half, changes->value, error)
	               : publish(config_set_all(proxy_config(), changes, count, error), error);

	if (!ok)
		log_error("SET failed: %s", error->text);
	return ok;
}
