/* The HTTP server's sockets. libevent puts no bound on their number, and they share the process's descriptors with
 * clients and servers, so the one that has gone longest without a request makes way for a new one. */
#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/http.h"
#include "base/log.h"
#include "net/tls.h"
#include "pool/workers.h"

enum { CONNECTIONS_MAX = 128, READ_AHEAD_MAX = 65536, ACCEPT_PAUSE_USEC = 100000 };

struct peer {
	struct list link;
	struct bufferevent *stream; /* held until `connection` is known */
	struct evhttp_connection *connection;
	struct event *adoption;
};

static struct evconnlistener *listener;
static int adopted = -1;
static struct event *accept_timer;
static struct list peers = {&peers, &peers}; /* least recently used first */
static int peer_count;
static void (*report_closed)(struct evhttp_connection *connection);

static void on_evicted_close(struct evhttp_connection *connection, void *arg)
{
	(void)arg;
	report_closed(connection);
}

static void peer_free(struct peer *peer)
{
	if (peer->connection)
		evhttp_connection_set_closecb(peer->connection, on_evicted_close, NULL);
	else
		bufferevent_decref(peer->stream);
	list_remove(&peer->link);
	peer_count--;
	event_free(peer->adoption);
	free(peer);
}

static void on_close(struct evhttp_connection *connection, void *peer)
{
	peer_free(peer);
	report_closed(connection);
}

/* libevent announces no new connection, but by now it has made that the argument of the stream's callbacks. */
static void adopt(evutil_socket_t fd, short what, void *arg)
{
	struct peer *peer = arg;
	void *connection;

	(void)fd;
	(void)what;
	bufferevent_getcb(peer->stream, NULL, NULL, NULL, &connection);
	if (!connection) {
		peer_free(peer);
		return;
	}
	peer->connection = connection;
	evhttp_connection_set_closecb(connection, on_close, peer);
	bufferevent_decref(peer->stream);
}

/* Returns with the socket shut down; libevent notices and frees the connection. */
static void evict_oldest(void)
{
	struct peer *oldest = container_of(peers.next, struct peer, link);

	shutdown(bufferevent_getfd(oldest->stream), SHUT_RDWR);
	peer_free(oldest);
}

static struct bufferevent *stream_new(struct event_base *base)
{
	if (!proxy_config()->settings.http_tls)
		return bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);

	SSL *ssl = tls_new_http(proxy_tls());
	return ssl ? bufferevent_openssl_socket_new(base, -1, ssl, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
	           : NULL;
}

static struct bufferevent *on_accept(struct event_base *base, void *arg)
{
	struct bufferevent *stream = stream_new(base);
	struct peer *peer = stream ? calloc(1, sizeof *peer) : NULL;

	(void)arg;
	if (peer)
		peer->adoption = evtimer_new(base, adopt, peer);
	if (!peer || !peer->adoption) {
		free(peer);
		return stream;
	}
	if (peer_count == CONNECTIONS_MAX)
		evict_oldest();
	bufferevent_setwatermark(stream, EV_READ, 0, READ_AHEAD_MAX);
	bufferevent_incref(stream);
	peer->stream = stream;
	list_append(&peers, &peer->link);
	peer_count++;
	event_active(peer->adoption, EV_TIMEOUT, 0);
	return stream;
}

/* One that is not listed was evicted, or memory ran short, in which case libevent may have made it without TLS. */
bool http_connection_used(struct evhttp_connection *connection)
{
	list_each(node, &peers) {
		if (container_of(node, struct peer, link)->connection == connection) {
			list_remove(node);
			list_append(&peers, node);
			return true;
		}
	}
	return false;
}

static void on_accept_error(struct evconnlistener *failed, void *arg)
{
	(void)arg;
	log_debug("could not accept an HTTP connection: %s", strerror(errno));
	evconnlistener_disable(failed);
	evtimer_add(accept_timer, &(struct timeval){.tv_usec = ACCEPT_PAUSE_USEC});
}

static void accept_again(evutil_socket_t fd, short what, void *arg)
{
	(void)fd;
	(void)what;
	(void)arg;
	evconnlistener_enable(listener);
}

/* No host, or "*", is every IPv4 address. Returns getaddrinfo's verdict. */
static int resolve(const char *endpoint, struct addrinfo **addresses)
{
	char host[NI_MAXHOST];
	const char *port = endpoint_split(endpoint, host, sizeof host);

	return getaddrinfo(*host && strcmp(host, "*") != 0 ? host : "0.0.0.0", port,
	                   &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, addresses);
}

static bool open_listener(struct event_base *base, const struct settings *settings, struct error *error)
{
	unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE |
	                 (settings->so_reuseport ? LEV_OPT_REUSEABLE_PORT : 0);
	struct addrinfo *addresses;

	if (adopted >= 0) {
		listener = evconnlistener_new(base, NULL, NULL, flags, 0, adopted);
		adopted = listener ? -1 : adopted;
		return listener || error_set(error, "out of memory");
	}

	int verdict = resolve(settings->http_listen, &addresses);
	if (verdict != 0)
		return error_set(error, "could not resolve http_listen \"%s\": %s", settings->http_listen,
		                 gai_strerror(verdict));
	listener = NULL;
	for (const struct addrinfo *a = addresses; a && !listener; a = a->ai_next)
		listener = evconnlistener_new_bind(base, NULL, NULL, flags, CONNECTIONS_MAX, a->ai_addr,
		                                   (int)a->ai_addrlen);
	if (!listener)
		error_set(error, "could not listen on http_listen \"%s\": %s", settings->http_listen, strerror(errno));
	freeaddrinfo(addresses);
	return listener != NULL;
}

bool http_listen(struct event_base *base, struct evhttp *http, void (*closed)(struct evhttp_connection *connection),
                 struct error *error)
{
	const struct settings *settings = &proxy_config()->settings;

	report_closed = closed;
	if (!open_listener(base, settings, error))
		return false;
	accept_timer = evtimer_new(base, accept_again, NULL);
	if (!accept_timer || !evhttp_bind_listener(http, listener)) {
		evconnlistener_free(listener);
		listener = NULL;
		return error_set(error, "out of memory");
	}
	evconnlistener_set_error_cb(listener, on_accept_error);
	evhttp_set_bevcb(http, on_accept, NULL);
	log_info("serving %s on %s", settings->http_tls ? "HTTPS" : "HTTP", settings->http_listen);
	return true;
}

void http_unlisten(void)
{
	for (struct list *node; (node = list_pop(&peers));)
		peer_free(container_of(node, struct peer, link));
	if (accept_timer)
		event_free(accept_timer);
	accept_timer = NULL;
	listener = NULL;
	http_adopt_socket(-1);
}

void http_adopt_socket(int fd)
{
	if (adopted >= 0)
		close(adopted);
	adopted = fd;
}

int http_socket(void)
{
	return listener ? evconnlistener_get_fd(listener) : -1;
}

void http_suspend(bool suspended)
{
	if (listener && suspended) {
		event_del(accept_timer);
		evconnlistener_disable(listener);
	} else if (listener) {
		evconnlistener_enable(listener);
	}
}
