#include "admin/admin.h"

#include <event2/event.h>

#include "admin/answer.h"
#include "admin/console.h"
#include "admin/control.h"
#include "admin/http.h"
#include "admin/metrics.h"
#include "admin/traffic.h"
#include "admin/wait.h"
#include "base/log.h"
#include "relay/proxy.h"
#include "tally/table.h"

static struct admin_hooks hooks;
static struct event *period_timer;
static int period; /* the stats_period that the timer runs on */

static void on_period(evutil_socket_t fd, short what, void *arg)
{
	char line[512];

	(void)fd;
	(void)what;
	(void)arg;
	if (proxy_state.handover)
		return;
	traffic_end_period(line, sizeof line);
	if (proxy_config()->settings.log_stats)
		log_info("%s", line);
	hooks.stats_line(line);
}

void admin_reconfigure(void)
{
	tally_configure(proxy_config());
	control_reconfigured();
	if (period == proxy_config()->settings.stats_period)
		return;
	period = proxy_config()->settings.stats_period;
	event_add(period_timer, &(struct timeval){.tv_sec = period});
}

/* Commands that were already on their way when admin_stop ran find nothing to act on. */
static void on_command(struct console_request *request)
{
	if (period_timer)
		console_command(request);
	else
		answer_error(request, NULL, "pooler is shutting down");
}

bool admin_start(struct event_base *base, const struct admin_hooks *application, struct error *error)
{
	static const struct console_handler handler = {on_command, console_discard, control_interrupted};

	hooks = *application;
	period_timer = event_new(base, -1, EV_PERSIST, on_period, NULL);
	if (!period_timer || !waits_start(base))
		return error_set(error, "out of memory");
	control_start(&hooks);
	traffic_start();
	admin_reconfigure();
	console_set_handler(&handler);
	return http_start(base, hooks.shutting_down, error);
}

void admin_resume_http(int fd)
{
	struct error error;

	if (fd < 0) {
		http_suspend(false);
		return;
	}
	http_adopt_socket(fd);
	if (!http_start(proxy_control_loop()->base, hooks.shutting_down, &error))
		log_warning("%s", error.text);
}

void admin_stop(void)
{
	http_stop();
	waits_stop();
	if (period_timer)
		event_free(period_timer);
	period_timer = NULL;
}

void admin_free(void)
{
	traffic_stop();
	metrics_free();
	control_stop();
}

void admin_signal_pause(void)
{
	log_info("got SIGUSR1, pausing all activity");
	control_run(NULL, &(struct command){.verb = VERB_PAUSE, .name = ""});
}

void admin_signal_resume(void)
{
	if (proxy_state.paused || proxy_state.suspended)
		log_info("got SIGUSR2, continuing from %s", proxy_state.suspended ? "SUSPEND" : "PAUSE");
	control_run(NULL, &(struct command){.verb = VERB_RESUME, .name = ""});
}
