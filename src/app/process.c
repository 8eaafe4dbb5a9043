#include "app/process.h"

#include "base/buf.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <link.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { DESCRIPTORS_MAX = 1 << 20, OWN_DESCRIPTORS = 10 };

static int parent_pipe = -1;
static char pidfile[PATH_MAX];
static bool has_yielded;

void process_fill_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

bool process_daemonize(struct error *error)
{
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	char ready;

	if (child < 0)
		return error_set(error, "could not run in the background: %s", strerror(errno));
	if (child > 0) {
		close(ends[1]);
		_exit(TEMP_FAILURE_RETRY(read(ends[0], &ready, 1)) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
	}
	close(ends[0]);
	parent_pipe = ends[1];
	setsid();
	return true;
}

void process_notify(const char *format, ...)
{
	struct buf state = {0};
	va_list args;

	va_start(args, format);
	buf_vprintf(&state, format, args);
	va_end(args);
	if (!has_yielded && buf_string(&state))
		sd_notify(0, buf_string(&state));
	buf_free(&state);
}

void process_yield_to(pid_t pid)
{
	has_yielded = pid;
	if (pid)
		*pidfile = '\0';
	sd_notifyf(0, "MAINPID=%d", (int)(pid ? pid : getpid()));
}

static int shed_segments(struct dl_phdr_info *object, size_t size, void *arg)
{
	(void)size, (void)arg;
	for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
		/* madvise refuses a segment that does not start a page, and might share it with data. */
		if (part->p_type == PT_LOAD && !(part->p_flags & PF_W))
			madvise((void *)(object->dlpi_addr + part->p_vaddr), /* NOLINT(performance-no-int-to-ptr) */
			        part->p_memsz & -(size_t)getpagesize(), MADV_DONTNEED);
	}
	return 0;
}

void process_ready(void)
{
	/* Much of the libraries' code runs only at start. What is needed again comes back from the page cache. */
	dl_iterate_phdr(shed_segments, NULL);
	process_notify("READY=1");
	if (parent_pipe < 0)
		return;
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null >= 0) {
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			dup2(null, fd);
		close(null);
	}
	if (write(parent_pipe, "", 1) != 1)
		log_debug("the starting process has gone: %s", strerror(errno));
	close(parent_pipe);
	parent_pipe = -1;
}

static const struct passwd *find_user(const char *name, struct error *error)
{
	const struct passwd *user = getpwnam(name);

	if (!user)
		error_set(error, "could not find user \"%s\" to switch to", name);
	return user;
}

bool process_check_user(const char *name, struct error *error)
{
	return !*name || find_user(name, error);
}

bool process_switch_user(const char *name, struct error *error)
{
	if (!*name)
		return true;
	const struct passwd *user = find_user(name, error);
	if (!user)
		return false;
	uid_t uid = user->pw_uid;
	gid_t gid = user->pw_gid;
	if (uid == getuid() && uid == geteuid())
		return true;
	if (initgroups(name, gid) != 0 || setgid(gid) != 0 || setuid(uid) != 0)
		return error_set(error, "could not switch to user \"%s\": %s", name, strerror(errno));
	return true;
}

static bool remove_stale_pidfile(const char *path, struct error *error)
{
	FILE *file = fopen(path, "re");
	char text[32] = "";
	char *end;

	if (!file)
		return errno == ENOENT || error_set(error, "could not read pidfile \"%s\": %s", path, strerror(errno));
	bool empty = !fgets(text, sizeof(text), file);
	fclose(file);
	long pid = strtol(text, &end, 10);
	if (!empty && (pid <= 0 || pid > INT_MAX || !strchr("\r\n ", *end)))
		return error_set(error, "pidfile \"%s\" exists and holds no process id", path);
	/* In a container, each run has the same pid. */
	if (!empty && pid != getpid() && (kill((pid_t)pid, 0) == 0 || errno != ESRCH))
		return error_set(error, "pidfile \"%s\" exists, another instance running? (pid %ld)", path, pid);
	log_info("stale pidfile, removing");
	return unlink(path) == 0 || error_set(error, "could not remove pidfile \"%s\": %s", path, strerror(errno));
}

bool process_write_pidfile(const char *path, struct error *error)
{
	if (!*path)
		return true;
	if (!remove_stale_pidfile(path, error))
		return false;
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0)
		return error_set(error, "could not open pidfile \"%s\": %s", path, strerror(errno));
	snprintf(pidfile, sizeof(pidfile), "%s", path);
	bool written = dprintf(fd, "%d\n", (int)getpid()) > 0 ||
	               error_set(error, "could not write pidfile \"%s\": %s", path, strerror(errno));
	close(fd);
	return written;
}

void process_replace_pidfile(const char *path)
{
	char temporary[PATH_MAX];
	bool named = *path && snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) < PATH_MAX;
	int fd = named ? mkostemp(temporary, O_CLOEXEC) : -1;

	if (fd >= 0 && fchmod(fd, 0644) == 0 && dprintf(fd, "%d\n", (int)getpid()) > 0 &&
	    rename(temporary, path) == 0) {
		snprintf(pidfile, sizeof(pidfile), "%s", path);
	} else if (*path) {
		log_warning("could not write pidfile \"%s\": %s", path, strerror(errno));
		if (fd >= 0)
			unlink(temporary);
	}
	if (fd >= 0)
		close(fd);
}

void process_remove_pidfile(void)
{
	if (*pidfile)
		unlink(pidfile);
	*pidfile = '\0';
}

static long long expected_descriptors(const struct config *config)
{
	long long users = MAX(HASH_COUNT(config->secrets), 1U);
	long long total = (long long)config->settings.max_client_conn + OWN_DESCRIPTORS;

	for (const struct config_database *database = config->databases; database; database = database->hh.next) {
		struct pool_settings pool;

		config_resolve(config, database->name, NULL, &pool);
		long long servers = ((long long)pool.pool_size + pool.reserve_pool_size) * (database->user ? 1 : users);
		servers = MIN(servers, config->settings.max_client_conn);
		total += pool.max_db_connections ? MIN(servers, pool.max_db_connections) : servers;
	}
	return total;
}

void process_raise_descriptor_limit(const struct config *config)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	struct rlimit raised = {MIN(limit.rlim_max, DESCRIPTORS_MAX), limit.rlim_max};
	if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
		limit = raised;
	log_info("kernel file descriptor limit: %ju (hard: %ju); max_client_conn: %d, max expected fd use: %lld",
	         (uintmax_t)limit.rlim_cur, (uintmax_t)limit.rlim_max, config->settings.max_client_conn,
	         expected_descriptors(config));
	if (limit.rlim_cur < (rlim_t)config->settings.max_client_conn + OWN_DESCRIPTORS)
		log_warning("the file descriptor limit is too low for max_client_conn; raise it with ulimit -n or "
		            "LimitNOFILE");
}
