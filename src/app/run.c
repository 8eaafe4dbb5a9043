/* The order in which the pooler's parts start and stop. */
#include "app/app.h"
#include "app/listen.h"
#include "app/process.h"
#include "app/reload.h"
#include "app/shutdown.h"
#include "app/signals.h"
#include "app/takeover.h"
#include "base/buf.h"
#include "base/log.h"
#include "base/version.h"
#include "handover/handover.h"
#include "relay/proxy.h"
#include "tally/table.h"

#include <ares.h>
#include <event2/event.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct loop control;
static bool proxy_started, log_opened;

static void on_stats_period(const char *line)
{
	process_notify("STATUS=%s", line);
	tally_save();
}

static const struct admin_hooks hooks = {
	.reload = reload_files,
	.set = reload_settings,
	.shutdown = shutdown_begin,
	.suspend_listening = listen_suspend,
	.shutting_down = shutdown_begun,
	.stats_line = on_stats_period,
};

static bool start_threads(const struct config *config, struct error *error)
{
	if (!loop_init(&control, error))
		return false;
	this_loop = &control;
	proxy_started = signals_start(control.base, error) && shutdown_init(&control, error) &&
	                proxy_start(&control, config, error);
	return proxy_started;
}

static bool start_afresh(const struct options *options, const struct settings *settings, struct error *error)
{
	struct error cause;

	tally_load();
	if (process_write_pidfile(settings->pidfile, &cause) && listen_start(control.base, settings, &cause))
		return true;
	return error_set(error, "%s%s%s", cause.text, options->reboot ? "; " : "",
	                 options->reboot ? TAKEOVER_ADVICE : "");
}

static bool start_serving(const struct options *options, const struct settings *settings, struct error *error)
{
	bool takes_over;

	return takeover_prepare(&takes_over, error) && (takes_over || start_afresh(options, settings, error)) &&
	       admin_start(control.base, &hooks, error) && takeover_finish(takes_over, error);
}

/* As in PgBouncer, the configuration and the TLS keys are read before the user is switched, and every file and
 * socket is made after it. */
static bool start(const struct options *options, const struct config *config, struct error *error)
{
	const struct settings *settings = &config->settings;

	/* The log's file cannot be opened yet, but an early failure is reported in its format. */
	if (!log_configure(&(struct log_options){.json = settings->log_format == LOG_FORMAT_JSON}, error))
		return false;
	if (options->daemon && !*settings->pidfile)
		return error_set(error, "daemon needs pidfile configured");
	if (!takeover_init(options, error) || (options->daemon && !process_daemonize(error)))
		return false;
	process_raise_descriptor_limit(config);
	if (!start_threads(config, error) || !process_switch_user(settings->user, error))
		return false;
	log_opened = reload_init(options, config, error);
	if (!log_opened || !log_start(error))
		return false;
	if (geteuid() == 0)
		log_warning("running as root is not needed and not safe; set \"user\" or use --user");
	if (!start_serving(options, settings, error))
		return false;
	log_info("process up: %s, libevent %s (%s), adns: c-ares %s, tls: %s, workers: %u", VERSION_LINE,
	         event_get_version(), event_base_get_method(control.base), ares_version(NULL),
	         OpenSSL_version(OPENSSL_VERSION), proxy_worker_count());
	process_ready();
	return true;
}

/* After a failed proxy_start some threads may be running, and nothing is freed under them. */
static void stop(void)
{
	if (!proxy_started)
		return;
	listen_stop();
	handover_stop();
	signals_stop();
	shutdown_destroy();
	admin_stop();
	proxy_stop();
	admin_free();
	loop_destroy(&control);
	libevent_global_shutdown();
	process_remove_pidfile();
}

int app_run(const struct options *options)
{
	struct error error;

	process_fill_standard_descriptors();
	log_hold();
	const struct config *config = config_load(&options->source, NULL, &error);
	bool started = config && start(options, config, &error);
	config_drop(config);
	if (started)
		loop_run(&control);
	else
		log_write(LEVEL_FATAL, "%s", error.text);
	if (!started && log_opened && options->daemon && !options->quiet)
		fprintf(stderr, "FATAL %s\n", error.text); /* the log does not go to stderr, where someone is waiting */
	stop();
	log_stop();
	buf_cache_drain();
	return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
