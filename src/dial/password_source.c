#include "dial/password_source.h"

#include "base/buf.h"
#include "base/list.h"
#include "config/config.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { POLL_MSEC = 10 };

struct output {
	size_t size;
	bool ended;
	char bytes[CONFIG_SECRET_MAX + sizeof(BYTE_ORDER_MARK "\r\n") + 1];
};

static bool is_full(const struct output *output)
{
	return output->size == sizeof output->bytes - 1;
}

/* Takes what has arrived. False, with errno, after an error. */
static bool read_available(int fd, struct output *output)
{
	while (!output->ended && !is_full(output)) {
		ssize_t got = read(fd, output->bytes + output->size, sizeof output->bytes - 1 - output->size);

		if (got < 0)
			return errno == EAGAIN || errno == EINTR;
		output->size += (size_t)got;
		output->ended = got == 0;
	}
	return true;
}

static void wait_briefly(int fd, const struct output *output)
{
	poll(&(struct pollfd){.fd = output->ended ? -1 : fd, .events = POLLIN}, 1, POLL_MSEC);
}

static bool read_file(const char *path, const atomic_bool *unwanted, struct output *output, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	bool ok = fd >= 0;

	while (ok && (ok = read_available(fd, output)) && !output->ended && !is_full(output) && !*unwanted)
		wait_briefly(fd, output);
	if (!ok)
		error_set(error, "could not read password_file: %m");
	if (fd >= 0)
		close(fd);
	return ok;
}

/* The process's environment, with the login's variables in the place of its own. They live in `texts`. The caller frees
 * the array. NULL without memory. */
static char **environment_for(const struct password_source *source, struct buf *texts)
{
	enum { OWN = 4 };
	size_t count = 0, kept = OWN;

	buf_printf(texts, "PGHOST=%s%cPGPORT=%d%cPGDATABASE=%s%cPGUSER=%s%c", source->host, 0, source->port, 0,
	           source->dbname, 0, source->user, 0);
	while (environ[count])
		count++;

	char **variables = texts->failed ? NULL : calloc(OWN + count + 1, sizeof *variables);
	for (size_t i = 0; variables && i < OWN; i++)
		variables[i] = i ? strchr(variables[i - 1], '\0') + 1 : (char *)buf_bytes(texts);
	for (size_t i = 0; variables && i < count; i++) {
		bool replaced = false;

		for (size_t own = 0; own < OWN; own++)
			replaced |= strncmp(environ[i], variables[own], strcspn(variables[own], "=") + 1) == 0;
		if (!replaced)
			variables[kept++] = environ[i];
	}
	return variables;
}

/* In a process group of its own, with default signals and no descriptor of the pooler's. Its stderr is dropped: it
 * would go to the log, and may hold the password. Returns 0 or an errno value. */
static int spawn(const char *command, char *const *variables, int out, pid_t *pid)
{
	char *const words[] = {"sh", "-c", (char *)command, NULL};
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none, all;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

	bool ready = variables && posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO) == 0 &&
	             posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
	             posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
	             posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1) == 0;
	int cause = ready ? posix_spawn(pid, "/bin/sh", &files, &attributes, words, variables) : ENOMEM;
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return cause;
}

/* Ends with the shell and not with its output, which an agent that the command has started may keep open. */
static bool collect(pid_t pid, int fd, const atomic_bool *unwanted, struct output *output, struct error *error)
{
	int status = 0;

	while (waitpid(pid, &status, WNOHANG) == 0) {
		wait_briefly(fd, output);
		if (!read_available(fd, output) || is_full(output) || *unwanted)
			kill(-pid, SIGKILL);
		if (is_full(output))
			output->ended = true;
	}
	if (is_full(output))
		return true;
	if (WIFSIGNALED(status))
		return error_set(error, "password_command was ended by signal %d", WTERMSIG(status));
	if (WEXITSTATUS(status) != 0)
		return error_set(error, "password_command exited with status %d", WEXITSTATUS(status));
	return read_available(fd, output) || error_set(error, "could not read from password_command: %m");
}

static bool run_command(const struct password_source *source, const atomic_bool *unwanted, struct output *output,
                        struct error *error)
{
	struct buf texts = {0};
	int ends[2];
	pid_t pid = 0;

	if (pipe2(ends, O_CLOEXEC) != 0)
		return error_set(error, "could not run password_command: %m");

	char **variables = environment_for(source, &texts);
	int cause = fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 ? spawn(source->command, variables, ends[1], &pid) : errno;
	free(variables);
	buf_free(&texts);
	close(ends[1]);
	errno = cause;

	bool ok = cause ? error_set(error, "could not run password_command: %m")
	                : collect(pid, ends[0], unwanted, output, error);
	close(ends[0]);
	return ok;
}

/* The one line, without a byte order mark and the line's end. */
static char *take_password(struct output *output, const char *origin, struct error *error)
{
	size_t mark = strncmp(output->bytes, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) ? 0 : strlen(BYTE_ORDER_MARK);
	const char *line = output->bytes + mark;
	size_t length = strcspn(line, "\r\n");
	char *password = NULL;

	if (is_full(output) || length > CONFIG_SECRET_MAX)
		error_set(error, "%s gave more than %d bytes", origin, CONFIG_SECRET_MAX);
	else if (strlen(output->bytes) < output->size)
		error_set(error, "%s gave a zero byte; if the text is UTF-16, make it UTF-8", origin);
	else if (line[length + strspn(line + length, "\r\n")])
		error_set(error, "%s gave more than one line", origin);
	else if (!length)
		error_set(error, "%s gave no password", origin);
	else if ((password = strndup(line, length)) == NULL)
		error_set(error, "out of memory");
	return password;
}

char *password_source_read(const struct password_source *source, const atomic_bool *unwanted, struct error *error)
{
	struct output *output = *unwanted ? NULL : calloc(1, sizeof *output);
	char *password = NULL;

	if (!output) {
		error_set(error, *unwanted ? "it is no longer needed" : "out of memory");
		return NULL;
	}
	if (source->file ? read_file(source->file, unwanted, output, error)
	                 : run_command(source, unwanted, output, error))
		password = take_password(output, source->file ? "password_file" : "password_command", error);
	explicit_bzero(output, sizeof *output);
	free(output);
	return password;
}
