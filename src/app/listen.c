#include "app/listen.h"

#include "app/bind.h"
#include "base/list.h"
#include "base/log.h"
#include "relay/proxy.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	ACCEPTS_PER_TURN = 64,
	ACCEPTS_AT_CLOSE = 65536,
	DEFER_ACCEPT_SECONDS = 45,
	RESERVED_DESCRIPTORS_MAX = 256,
	CAREFUL_DESCRIPTORS = 2048,
	REST_USEC = 100 * 1000,
	COMPLAINT_SECONDS = 10,
};

struct listener {
	struct list link;
	struct event *readable, *rest;
	int fd;
	bool tcp, inherited, leaving;
};

static struct list listeners = {&listeners, &listeners};
static struct event_base *event_base;
static bool is_suspended, is_foreign;

static int socket_option(int fd, int option)
{
	int value = 0;

	getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof(value)});
	return value;
}

static bool set_minimum_ttl(int fd, int ttl)
{
	bool ipv6 = socket_option(fd, SO_DOMAIN) == AF_INET6;

	return setsockopt(fd, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_MINHOPCOUNT : IP_MINTTL, &ttl,
	                  sizeof(ttl)) == 0;
}

/* The last descriptors are kept from new clients, so that connected ones can still get a server and a reload can open
 * its files. The Unix socket, where the console is, may use half of them. Returns the first that is kept. */
static int descriptor_bound(const struct listener *listener)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur > INT_MAX)
		return INT_MAX;
	return (int)(limit.rlim_cur - MIN(limit.rlim_cur / 8, RESERVED_DESCRIPTORS_MAX) / (listener->tcp ? 1 : 2));
}

/* To look costs two system calls, which are saved while the open connections are far from the bound. */
static bool descriptor_to_spare(const struct listener *listener, int bound)
{
	if (bound > CAREFUL_DESCRIPTORS && proxy_state.clients + proxy_state.servers < bound / 4)
		return true;

	int lowest_free = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
	return lowest_free >= 0 && close(lowest_free) == 0 && lowest_free < bound;
}

/* Returns 0, or the errno that makes further tries pointless for now. */
static int accept_some(const struct listener *listener, int most)
{
	int bound = descriptor_bound(listener);

	for (int i = 0; i < most; i++) {
		if (!descriptor_to_spare(listener, bound))
			return EMFILE;
		int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd >= 0) {
			log_write(LEVEL_NOISE, "new fd from accept=%d", fd);
			if (listener->leaving)
				set_minimum_ttl(fd, 0); /* it has inherited the listener's */
			proxy_accept(fd);
		} else if (errno != ECONNABORTED && errno != EINTR) {
			return errno == EAGAIN ? 0 : errno;
		}
	}
	return 0;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	static usec_t next_complaint;
	struct listener *listener = arg;
	int cause = accept_some(listener, ACCEPTS_PER_TURN);

	(void)fd, (void)what;
	if (!cause)
		return;
	if (clock_now() >= next_complaint) {
		log_error("accept() failed: %s; new connections have to wait", strerror(cause));
		next_complaint = clock_now() + COMPLAINT_SECONDS * USEC_PER_SEC;
	}
	event_del(listener->readable);
	event_add(listener->rest, &(struct timeval){.tv_usec = REST_USEC});
}

static void on_rested(evutil_socket_t fd, short what, void *arg)
{
	struct listener *listener = arg;

	(void)fd, (void)what;
	if (!is_suspended)
		event_add(listener->readable, NULL);
}

static void listener_free(struct listener *listener)
{
	list_remove(&listener->link);
	if (listener->readable)
		event_free(listener->readable);
	if (listener->rest)
		event_free(listener->rest);
	close(listener->fd);
	free(listener);
}

static bool add_listener(int fd, bool inherited, struct error *error)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener) {
		close(fd);
		return error_set(error, "out of memory");
	}
	list_append(&listeners, &listener->link);
	listener->fd = fd;
	listener->tcp = socket_option(fd, SO_DOMAIN) != AF_UNIX;
	listener->inherited = inherited;
	listener->readable = event_new(event_base, fd, EV_READ | EV_PERSIST, on_readable, listener);
	listener->rest = evtimer_new(event_base, on_rested, listener);
	if (!listener->readable || !listener->rest || event_add(listener->readable, NULL) != 0)
		return error_set(error, "could not watch a listening socket");
	return true;
}

bool listen_start(struct event_base *base, const struct settings *settings, struct error *error)
{
	event_base = base;
	if (!bind_all(settings, add_listener, error))
		return false;
	listen_configure(settings);
	return true;
}

bool listen_adopt(struct event_base *base, int fd, bool inherited, struct error *error)
{
	event_base = base;
	return bind_announce(fd, inherited, add_listener, error);
}

void listen_each(void (*visit)(int fd, bool inherited, void *arg), void *arg)
{
	list_each(node, &listeners) {
		const struct listener *listener = container_of(node, struct listener, link);

		visit(listener->fd, listener->inherited, arg);
	}
}

void listen_own(bool own)
{
	is_foreign = !own;
	listen_suspend(proxy_state.suspended);
	list_each(node, &listeners) {
		const struct listener *listener = container_of(node, struct listener, link);

		if (!listener->tcp && !listener->inherited)
			bind_own_socket_file(own ? listener->fd : -1);
	}
}

static void defer_accept(const struct listener *listener, int seconds)
{
	if (listener->tcp && setsockopt(listener->fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof(seconds)) != 0)
		log_warning("could not set tcp_defer_accept: %s", strerror(errno));
}

void listen_configure(const struct settings *settings)
{
	list_each(node, &listeners)
		defer_accept(container_of(node, struct listener, link),
		             settings->tcp_defer_accept ? DEFER_ACCEPT_SECONDS : 0);
}

void listen_suspend(bool suspended)
{
	is_suspended = suspended || is_foreign;
	list_each(node, &listeners) {
		struct listener *listener = container_of(node, struct listener, link);

		if (is_suspended)
			event_del(listener->readable);
		else
			event_add(listener->readable, NULL);
	}
}

/* Closing a socket resets every connection that the kernel has assigned to it and that is not accepted yet. So first
 * it ignores opening SYNs, by asking for a TTL that they do not have: their senders try again, and by then reach
 * another process. Handshakes under way are not affected. A socket filter would need CAP_NET_ADMIN on newer kernels. */
bool listen_leave_shared_ports(void)
{
	bool any = false;

	list_each(node, &listeners) {
		struct listener *listener = container_of(node, struct listener, link);

		/* An inherited socket stays open in the service manager, and keeps its queue. */
		if (!listener->tcp || listener->inherited || !socket_option(listener->fd, SO_REUSEPORT))
			continue;
		any = true;
		defer_accept(listener, 0);
		listener->leaving = set_minimum_ttl(listener->fd, MAXTTL);
		if (!listener->leaving)
			log_warning("connections that arrive just now may be reset: %s", strerror(errno));
	}
	return any;
}

void listen_close_tcp(void)
{
	list_each_safe(node, &listeners) {
		struct listener *listener = container_of(node, struct listener, link);

		if (!listener->tcp)
			continue;
		if (!listener->inherited)
			accept_some(listener, ACCEPTS_AT_CLOSE);
		listener_free(listener);
	}
}

void listen_stop(void)
{
	bind_remove_socket_file();
	list_each_safe(node, &listeners)
		listener_free(container_of(node, struct listener, link));
}
