/* --health: GET /healthz if there is an HTTP server. Otherwise a request for GSS encryption on the pooler's own port,
 * which a worker answers without a login or a server. */
#include "app/app.h"
#include "app/bind.h"
#include "base/buf.h"
#include "base/log.h"
#include "net/address.h"

#include <errno.h>
#include <netdb.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 3 };

static int connect_to(const struct sockaddr *address, socklen_t size)
{
	static const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0 &&
	               setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
	               connect(fd, address, size) == 0))
		return fd;
	int cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
	close(fd);
	errno = cause;
	return -1;
}

/* `host` is a listening address: "" and "*" are reached through loopback. */
static int connect_tcp(const char *host, const char *port, struct error *error)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *addresses;
	int failure = getaddrinfo(*host && strcmp(host, "*") != 0 ? host : NULL, port, &hints, &addresses);
	int fd = -1;

	if (failure) {
		error_set(error, "could not resolve \"%s\": %s", host, gai_strerror(failure));
		return -1;
	}
	for (const struct addrinfo *address = addresses; address && fd < 0; address = address->ai_next)
		fd = connect_to(address->ai_addr, address->ai_addrlen);
	if (fd < 0)
		error_set(error, "could not connect to %s:%s: %s", host, port, strerror(errno));
	freeaddrinfo(addresses);
	return fd;
}

static int connect_http(const char *endpoint, struct error *error)
{
	char host[NI_MAXHOST];
	const char *port = endpoint_split(endpoint, host, sizeof(host));

	return connect_tcp(host, port, error);
}

static int connect_pooler(const struct settings *settings, struct error *error)
{
	const char *list = settings->listen_addr;
	struct sockaddr_un address;
	socklen_t size = *settings->unix_socket_dir ? bind_unix_address(settings, &address, error) : 0;
	int fd = size ? connect_to((struct sockaddr *)&address, size) : -1;
	char host[NI_MAXHOST], port[16];
	size_t length;

	if (fd < 0)
		error_set(error, "could not connect to the Unix socket: %s", strerror(size ? errno : ENOENT));
	snprintf(port, sizeof(port), "%d", settings->listen_port);
	/* On a shared port, another process might answer for one whose own socket is gone. */
	for (const char *item;
	     fd < 0 && !(size && settings->so_reuseport) && (item = name_list_next(&list, &length));) {
		snprintf(host, sizeof(host), "%.*s", (int)length, item);
		fd = connect_tcp(host, port, error);
	}
	return fd;
}

static bool expect(BIO *stream, const char *request, size_t size, const char *answer)
{
	char got;

	if (!stream || BIO_write(stream, request, (int)size) != (int)size)
		return false;
	for (; *answer; answer++) {
		if (BIO_read(stream, &got, 1) != 1 || (*answer != '?' && got != *answer))
			return false;
	}
	return true;
}

/* The certificate is not verified: it names the service, not this address, and nothing secret is sent. */
static bool ask_http(int fd, bool tls, struct error *error)
{
	static const char request[] = "GET /healthz HTTP/1.0\r\n\r\n";
	SSL_CTX *context = tls ? SSL_CTX_new(TLS_client_method()) : NULL;
	BIO *stream = BIO_new_socket(fd, BIO_NOCLOSE);

	if (context)
		stream = BIO_push(BIO_new_ssl(context, 1), stream);
	bool ok = expect(stream, request, sizeof(request) - 1, "HTTP/1.? 200");
	BIO_free_all(stream);
	SSL_CTX_free(context);
	return ok || error_set(error, "/healthz did not answer with 200 within %d s", TIMEOUT_SECONDS);
}

static bool ask_pooler(int fd, const struct config *config, struct error *error)
{
	static const char proxy_header[] = "PROXY UNKNOWN\r\n";
	static const char gss_request[] = {0, 0, 0, 8, 0x04, (char)0xD2, 0x16, 0x30};
	BIO *stream = BIO_new_socket(fd, BIO_NOCLOSE);
	struct address own;
	bool proxied = address_of_socket(&own, fd) && config_expects_proxy_header(config, &own.any);
	bool ok = (!proxied || expect(stream, proxy_header, sizeof(proxy_header) - 1, "")) &&
	          expect(stream, gss_request, sizeof(gss_request), "N");

	BIO_free_all(stream);
	return ok || error_set(error, "the pooler did not answer within %d s", TIMEOUT_SECONDS);
}

static bool probe(const struct config *config, struct error *error)
{
	const struct settings *settings = &config->settings;
	bool http = *settings->http_listen;
	int fd = http ? connect_http(settings->http_listen, error) : connect_pooler(settings, error);

	if (fd < 0)
		return false;
	bool ok = http ? ask_http(fd, settings->http_tls, error) : ask_pooler(fd, config, error);
	close(fd);
	return ok;
}

int app_health(const struct options *options)
{
	struct error error;

	log_configure(&(struct log_options){.quiet = true}, &error);
	const struct config *config = config_load(&options->source, NULL, &error);
	bool healthy = config && probe(config, &error);
	if (!options->quiet && healthy)
		puts("ok");
	else if (!options->quiet)
		fprintf(stderr, "unhealthy: %s\n", error.text);
	config_drop(config);
	buf_cache_drain();
	return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
