#include "net/socket.h"

#include "config/settings.h"
#include "net/address.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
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

static bool tune_for_url(int fd, int family, const struct url_settings *url)
{
	int keepalive = !url->no_keepalive;

	if (family == AF_UNIX)
		return true;
	return (keepalive || setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &keepalive, sizeof keepalive) == 0) &&
	       set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, url->keepcnt) &&
	       set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, url->keepidle) &&
	       set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, url->keepintvl) &&
	       set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, url->user_timeout);
}

int socket_connect(const struct sockaddr *address, socklen_t size, const struct settings *settings)
{
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	/* An interrupted connect goes on in the background, like one in progress. */
	if (socket_tune(fd, address->sa_family, settings) && tune_for_url(fd, address->sa_family, &settings->url) &&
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

static void put_end(const struct address *end, __be16 *port, __be32 host[4])
{
	*port = htons((uint16_t)address_port(end));
	if (end->any.sa_family == AF_INET)
		memcpy(host, &end->v4.sin_addr, sizeof end->v4.sin_addr);
	else
		memcpy(host, &end->v6.sin6_addr, sizeof end->v6.sin6_addr);
}

/* Asks the kernel about the socket that has these two ends; see sock_diag(7). The answer is there when send returns.
 * For a connection that is gone it may describe a listener, or a remnant with an owner of 0, hence the state's check.
 */
static bool tcp_owner(const struct address *own_end, const struct address *far_end, uid_t *uid)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
	             {.sdiag_family = (uint8_t)own_end->any.sa_family,
	              .sdiag_protocol = IPPROTO_TCP,
	              .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} answer = {0};
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

	if (fd < 0)
		return false;
	put_end(own_end, &request.body.id.idiag_sport, request.body.id.idiag_src);
	put_end(far_end, &request.body.id.idiag_dport, request.body.id.idiag_dst);

	bool answered = send(fd, &request, sizeof request, 0) == sizeof request &&
	                recv(fd, &answer, sizeof answer, 0) == sizeof answer;
	close(fd);
	*uid = answer.body.idiag_uid;
	return answered && answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
	       answer.body.idiag_state == TCP_ESTABLISHED && answer.body.idiag_inode != 0;
}

bool socket_peer_uid(int fd, uid_t *uid)
{
	struct address peer, own;

	if (!address_of_peer(&peer, fd))
		return false;
	if (!address_is_unix(&peer))
		return address_of_socket(&own, fd) && tcp_owner(&peer, &own, uid);
	*uid = peer.local.uid;
	return true;
}
