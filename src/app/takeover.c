#include "app/takeover.h"

#include "app/app.h"
#include "app/listen.h"
#include "app/process.h"
#include "app/shutdown.h"
#include "base/buf.h"
#include "base/log.h"
#include "handover/handover.h"
#include "relay/proxy.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SUCCESSOR_FD = 3, VERBOSE_MAX = 3, ARGUMENTS_MAX = 16, EXIT_NO_POOLER = 3 };

const char TAKEOVER_ADVICE[] =
	"only a pgtally that supports -R, and has the same listen_addr, listen_port and unix_socket_dir, can be taken "
	"over from. To replace PgBouncer or an earlier release, stop it first, or do a rolling restart on so_reuseport";

static const struct options *command_line;
static char program[PATH_MAX]; /* as it was named at the start, since an upgrade replaces the file */

static void list_arguments(const char *argv[ARGUMENTS_MAX])
{
	const struct config_source *source = &command_line->source;

	*argv++ = program;
	*argv++ = "--successor-fd=3";
	if (command_line->daemon)
		*argv++ = "--daemon";
	if (command_line->quiet)
		*argv++ = "--quiet";
	for (int i = 0; i < source->verbose && i < VERBOSE_MAX; i++)
		*argv++ = "--verbose";
	if (source->user) {
		*argv++ = "--user";
		*argv++ = source->user;
	}
	*argv++ = "--";
	*argv++ = source->path ? source->path : source->url;
	*argv = NULL;
}

static void reap(evutil_socket_t fd, short what, void *child)
{
	(void)fd, (void)what;
	if (waitpid((pid_t)(intptr_t)child, NULL, WNOHANG) == 0)
		event_base_once(proxy_control_loop()->base, -1, EV_TIMEOUT, reap, child,
		                &(struct timeval){.tv_sec = 1});
}

/* The child forks again and ends at once. The successor is then the service manager's own child, as it must be for its
 * end to be noticed. */
static int start_successor(struct error *error)
{
	const char *argv[ARGUMENTS_MAX];
	posix_spawn_file_actions_t actions;
	int pair[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
		error_set(error, "could not start %s: %s", program, strerror(errno));
		return -1;
	}
	list_arguments(argv);
	posix_spawn_file_actions_init(&actions);

	int failure = posix_spawn_file_actions_adddup2(&actions, pair[1], SUCCESSOR_FD);
	if (!failure)
		failure = posix_spawn(&child, program, &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(pair[1]);
	if (!failure) {
		reap(-1, 0, (void *)(intptr_t)child); // NOLINT(performance-no-int-to-ptr)
		return pair[0];
	}
	close(pair[0]);
	error_set(error, "could not start %s: %s", program, strerror(failure));
	return -1;
}

static bool adopt_listener(int fd, bool inherited, struct error *error)
{
	return listen_adopt(proxy_control_loop()->base, fd, inherited, error);
}

static void replaced_by(pid_t pid)
{
	listen_own(!pid);
	process_yield_to(pid);
	if (!pid)
		process_replace_pidfile(proxy_config()->settings.pidfile);
}

static void exit_now(void)
{
	shutdown_begin(ADMIN_SHUTDOWN_NOW);
}

static const struct handover_hooks hooks = {
	.each_listener = listen_each,
	.adopt_listener = adopt_listener,
	.replaced_by = replaced_by,
	.close_listeners = listen_stop,
	.shutting_down = shutdown_begun,
	.start_successor = start_successor,
	.exit = exit_now,
};

/* A name with a directory is kept as it is, so that a symbolic link may be pointed at the next release. */
bool takeover_init(const struct options *options, struct error *error)
{
	command_line = options;
	if (strchr(program_invocation_name, '/'))
		snprintf(program, sizeof program, "%s", program_invocation_name);
	else if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
		*program = '\0';
	proxy_state.handover = options->reboot ? HANDOVER_FROZEN : HANDOVER_NONE;
	if (!options->reboot_fd)
		return true;

	pid_t child = fcntl(options->reboot_fd, F_SETFD, FD_CLOEXEC) == 0 ? fork() : -1;
	if (child > 0)
		_exit(EXIT_SUCCESS);
	return child == 0 || error_set(error, "could not start as a successor: %s", strerror(errno));
}

bool takeover_prepare(bool *found, struct error *error)
{
	handover_init(&hooks);
	*found = false;
	if (!command_line->reboot)
		return true;

	int fd = command_line->reboot_fd ? command_line->reboot_fd : handover_connect(proxy_config(), error);
	*found = fd >= 0;
	if (!*found && !*error->text)
		log_info("there is no pooler to take over from");
	return *found ? handover_prepare(fd, error) : !*error->text;
}

bool takeover_finish(bool found, struct error *error)
{
	if (found && !handover_take(error))
		return false;
	proxy_state.handover = HANDOVER_NONE;
	if (found) {
		replaced_by(0);
		listen_configure(&proxy_config()->settings);
	}
	handover_listen();
	return true;
}

int app_upgrade(const struct options *options)
{
	struct error error;
	pid_t pid = 0;

	log_configure(&(struct log_options){.quiet = true}, &error);

	const struct config *config = config_load(&options->source, NULL, &error);
	int fd = config ? handover_connect(config, &error) : -1;
	bool ok = fd >= 0 && handover_request(fd, &pid, &error);
	if (ok && !options->quiet)
		printf("process %d has taken over\n", (int)pid);
	else if (!ok && *error.text)
		fprintf(stderr, "could not upgrade: %s\n", error.text);
	else if (!ok)
		fprintf(stderr, "could not upgrade: there is no pooler to take over from; %s\n", TAKEOVER_ADVICE);
	config_drop(config);
	buf_cache_drain();
	return ok ? EXIT_SUCCESS : *error.text ? EXIT_FAILURE : EXIT_NO_POOLER;
}
