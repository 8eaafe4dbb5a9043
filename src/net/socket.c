#include "net/socket.h"

#include "config/settings.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* 0 leaves the system's default. */
static bool set_option(int fd, int level, int name, int value)
{
	return !value || setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool set_keepalive(int fd, const struct settings *settings)
{
	return set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) &&
	       set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, settings->tcp_keepcnt) &&
	       set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, settings->tcp_keepidle) &&
	       set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, settings->tcp_keepintvl);
}

bool socket_tune(int fd, int family, const struct settings *settings)
{
	if (family == AF_UNIX)
		return true;
	return set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
	       (!settings->tcp_keepalive || set_keepalive(fd, settings)) &&
	       set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, settings->tcp_user_timeout) &&
	       set_option(fd, SOL_SOCKET, SO_SNDBUF, settings->tcp_socket_buffer) &&
	       set_option(fd, SOL_SOCKET, SO_RCVBUF, settings->tcp_socket_buffer);
}

int socket_connect(const struct sockaddr *address, socklen_t size, const struct settings *settings)
{
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	/* An interrupted connect goes on in the background, like one in progress. */
	if (socket_tune(fd, address->sa_family, settings) &&
	    (connect(fd, address, size) == 0 || errno == EINPROGRESS || errno == EINTR))
		return fd;

	int cause = errno;
	close(fd);
	errno = cause;
	return -1;
}

int socket_error(int fd)
{
	int cause = 0;
	socklen_t size = sizeof cause;

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size) == 0 ? cause : errno;
}
