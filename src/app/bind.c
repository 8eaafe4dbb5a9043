#include "app/bind.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NAME_SIZE = 128 };

static struct sockaddr_un socket_file;

static const char *describe(const struct sockaddr *address, socklen_t size, char name[NAME_SIZE])
{
	const char *path = ((const struct sockaddr_un *)(const void *)address)->sun_path;
	char host[NAME_SIZE / 2] = "?", port[8] = "?";

	if (address->sa_family == AF_UNIX) {
		snprintf(name, NAME_SIZE, "unix:%c%.*s", *path ? *path : '@',
		         (int)(size - offsetof(struct sockaddr_un, sun_path) - 1), path + 1);
		return name;
	}
	getnameinfo(address, size, host, sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(name, NAME_SIZE, address->sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
	return name;
}

bool bind_announce(int fd, bool inherited, bind_receiver *receive, struct error *error)
{
	struct sockaddr_storage address = {0};
	socklen_t size = sizeof(address);
	char name[NAME_SIZE];

	if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
		log_info("listening on %s", describe((struct sockaddr *)&address, size, name));
	return receive(fd, inherited, error);
}

static bool switch_on(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0;
}

/* Returns the socket, or -1 and the reason. */
static int open_tcp(const struct addrinfo *address, const struct settings *settings, struct error *error)
{
	int fd = socket(address->ai_family, SOCKET_TYPE, 0), buffer = settings->tcp_socket_buffer;
	char name[NAME_SIZE];

	if (fd >= 0 && switch_on(fd, SOL_SOCKET, SO_REUSEADDR) &&
	    (address->ai_family != AF_INET6 || switch_on(fd, IPPROTO_IPV6, IPV6_V6ONLY)) &&
	    (!settings->so_reuseport || switch_on(fd, SOL_SOCKET, SO_REUSEPORT)) &&
	    /* The handshake fixes the window's scale, before a client's own socket can be tuned. */
	    (!buffer || setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer) == 0) &&
	    bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, settings->listen_backlog) == 0)
		return fd;
	int cause = errno;
	error_set(error, "cannot listen on %s: %s", describe(address->ai_addr, address->ai_addrlen, name),
	          strerror(cause));
	if (fd >= 0)
		close(fd);
	return -1;
}

/* An address that cannot be used is a warning, since `localhost` or `*` may include IPv6 on a host without it. */
static bool bind_host(const char *host, const struct settings *settings, bind_receiver *receive, int *opened,
                      struct error *error)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV}, *addresses;
	char port[16];
	bool ok = true;

	snprintf(port, sizeof(port), "%d", settings->listen_port);
	int failure = getaddrinfo(strcmp(host, "*") == 0 ? NULL : host, port, &hints, &addresses);
	if (failure)
		return error_set(error, "could not resolve listen_addr \"%s\": %s", host, gai_strerror(failure));
	for (const struct addrinfo *address = addresses; ok && address; address = address->ai_next) {
		int fd = open_tcp(address, settings, error);

		if (fd < 0) {
			log_warning("%s", error->text);
			continue;
		}
		ok = bind_announce(fd, false, receive, error);
		++*opened;
	}
	freeaddrinfo(addresses);
	return ok;
}

static bool bind_tcp(const struct settings *settings, bind_receiver *receive, struct error *error)
{
	const char *list = settings->listen_addr;
	int opened = 0, named = 0;
	size_t length;

	for (const char *item; (item = name_list_next(&list, &length)); named++) {
		char host[NI_MAXHOST];

		snprintf(host, sizeof(host), "%.*s", (int)length, item);
		if (!bind_host(host, settings, receive, &opened, error))
			return false;
	}
	return opened || !named; /* the error is that of the last address */
}

socklen_t bind_unix_address(const struct settings *settings, struct sockaddr_un *address, struct error *error)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	size_t length = (size_t)snprintf(address->sun_path, sizeof(address->sun_path), "%s/.s.PGSQL.%d",
	                                 settings->unix_socket_dir, settings->listen_port);

	if (length >= sizeof(address->sun_path))
		return error_set(error, "unix_socket_dir is too long: a socket's path holds at most %zu bytes",
		                 sizeof(address->sun_path) - 1);
	if (*address->sun_path == '@')
		*address->sun_path = '\0';
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}

bool bind_socket_group(const struct settings *settings, gid_t *group, struct error *error)
{
	const char *name = settings->unix_socket_group;
	const struct group *entry = *name ? getgrnam(name) : NULL;

	*group = entry ? entry->gr_gid : (gid_t)-1;
	if (entry || !*name)
		return true;
	*group = (gid_t)strtoul(name, NULL, 10);
	return !name[strspn(name, "0123456789")] || error_set(error, "could not find unix_socket_group \"%s\"", name);
}

/* A socket file that refuses connections was left by a process that died. */
static void remove_if_stale(const struct sockaddr_un *address, socklen_t size)
{
	struct stat status;

	if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
		return;
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (fd < 0)
		return;
	if (connect(fd, (const struct sockaddr *)address, size) != 0 && errno == ECONNREFUSED)
		unlink(address->sun_path);
	close(fd);
}

static bool listen_unix(int fd, const struct sockaddr_un *address, socklen_t size, gid_t group,
                        const struct settings *settings)
{
	const char *path = address->sun_path;

	if (*path)
		remove_if_stale(address, size);
	if (bind(fd, (const struct sockaddr *)address, size) != 0)
		return false;
	socket_file = *address;
	if (*path && (chown(path, (uid_t)-1, group) != 0 || chmod(path, (mode_t)settings->unix_socket_mode) != 0))
		return false;
	return listen(fd, settings->listen_backlog) == 0;
}

static bool bind_unix(const struct settings *settings, bind_receiver *receive, struct error *error)
{
	struct sockaddr_un address;
	socklen_t size = bind_unix_address(settings, &address, error);
	char name[NAME_SIZE];
	gid_t group;

	if (!size || !bind_socket_group(settings, &group, error))
		return false;
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (fd >= 0 && listen_unix(fd, &address, size, group, settings))
		return bind_announce(fd, false, receive, error);
	const char *cause = errno == EADDRINUSE ? "unix socket is in use, cannot continue" : strerror(errno);
	if (fd >= 0)
		close(fd);
	return error_set(error, "cannot listen on %s: %s", describe((struct sockaddr *)&address, size, name), cause);
}

static bool take_inherited(int count, bind_receiver *receive, struct error *error)
{
	log_info("using the sockets of the service manager instead of listen_addr and unix_socket_dir");
	for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
		if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0 || fcntl(fd, F_SETFL, O_NONBLOCK) != 0)
			return error_set(error, "descriptor %d from the service manager is not a listening socket", fd);
		if (!bind_announce(fd, true, receive, error))
			return false;
	}
	return true;
}

bool bind_all(const struct settings *settings, bind_receiver *receive, struct error *error)
{
	int inherited = sd_listen_fds(0);

	if (inherited > 0)
		return take_inherited(inherited, receive, error);
	if (!*settings->listen_addr && !*settings->unix_socket_dir)
		return error_set(error, "nowhere to listen on: listen_addr and unix_socket_dir are both empty");
	/* The Unix socket is first: a second copy that has to give up must not have joined a shared TCP port. */
	return (!*settings->unix_socket_dir || bind_unix(settings, receive, error)) &&
	       bind_tcp(settings, receive, error);
}

void bind_own_socket_file(int fd)
{
	socket_file = (struct sockaddr_un){0};
	if (fd >= 0)
		getsockname(fd, (struct sockaddr *)&socket_file, &(socklen_t){sizeof socket_file - 1});
}

void bind_remove_socket_file(void)
{
	if (*socket_file.sun_path)
		unlink(socket_file.sun_path);
	*socket_file.sun_path = '\0';
}
