#include "app/signals.h"

#include "app/reload.h"
#include "app/shutdown.h"
#include "base/log.h"
#include "relay/proxy.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int signal_fd = -1;
static struct event *readable;

static void shut_down(const char *signal_name, enum admin_shutdown mode, const char *how)
{
	if (shutdown_begun()) {
		log_info("got %s while shutting down, fast exit", signal_name);
		mode = ADMIN_SHUTDOWN_NOW;
	} else {
		log_info("got %s, %s", signal_name, how);
	}
	shutdown_begin(mode);
}

static void on_term(void)
{
	if (proxy_config()->settings.sigterm_mode == SIGTERM_DRAIN)
		shut_down("SIGTERM", ADMIN_SHUTDOWN_DRAIN, "shutting down, closing each client after its transaction");
	else
		shut_down("SIGTERM", ADMIN_SHUTDOWN_WAIT_FOR_CLIENTS,
		          "shutting down, waiting for all clients disconnect");
}

static void on_int(void)
{
	shut_down("SIGINT", ADMIN_SHUTDOWN_WAIT_FOR_SERVERS,
	          "shutting down, waiting for all servers connections to be released");
}

static void on_quit(void)
{
	shut_down("SIGQUIT", ADMIN_SHUTDOWN_NOW, "fast exit");
}

static void on_hup(void)
{
	log_info("got SIGHUP, re-reading config");
	reload_files(&(struct error){0});
}

static void on_usr2(void)
{
	if (shutdown_begun())
		log_info("got SIGUSR2 while shutting down, ignoring");
	else
		admin_signal_resume();
}

static void (*const handlers[])(void) = {
	[SIGTERM] = on_term, [SIGINT] = on_int,   [SIGQUIT] = on_quit,
	[SIGHUP] = on_hup,   [SIGUSR2] = on_usr2, [SIGUSR1] = admin_signal_pause,
};

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	struct signalfd_siginfo info;

	(void)what, (void)arg;
	if (read(fd, &info, sizeof(info)) == sizeof(info))
		handlers[info.ssi_signo]();
}

bool signals_start(struct event_base *base, struct error *error)
{
	sigset_t handled;

	sigemptyset(&handled);
	for (int number = 0; number < (int)lengthof(handlers); number++) {
		if (handlers[number])
			sigaddset(&handled, number);
	}
	pthread_sigmask(SIG_BLOCK, &handled, NULL);
	signal_fd = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
	readable = signal_fd < 0 ? NULL : event_new(base, signal_fd, EV_READ | EV_PERSIST, on_readable, NULL);
	if (!readable || event_add(readable, NULL) != 0)
		return error_set(error, "could not watch for signals: %s", strerror(errno));
	return true;
}

void signals_stop(void)
{
	if (readable)
		event_free(readable);
	if (signal_fd >= 0)
		close(signal_fd);
	readable = NULL;
	signal_fd = -1;
}
