#include "dial/transport.h"

#include "net/socket.h"
#include "net/tls.h"
#include "pool/worker.h"
#include "wire/build.h"

enum { SSL_REQUEST_CODE = 80877103 };

static struct transport *transport_of(const struct conn *conn)
{
	return container_of(conn->ops, struct transport, ops);
}

static void fail(struct transport *transport, const char *what, const char *why)
{
	struct error error;

	error_set(&error, "%s%s%s", what, why ? ": " : "", why ? why : "");
	conn_close(transport->conn);
	transport->failed(transport, error.text);
}

static void distrust(struct transport *transport, const char *what, const char *why)
{
	transport->untrusted = true;
	fail(transport, what, why);
}

static void on_connect_failure(struct conn *conn, const char *why)
{
	fail(transport_of(conn), "connect failed", why ? why : "the server closed the connection");
}

static void on_tls_failure(struct conn *conn, const char *why)
{
	distrust(transport_of(conn), "TLS handshake error", why ? why : "the server closed the connection");
}

static void on_secured(struct conn *conn)
{
	if (worker_settings()->url.direct_tls && !tls_alpn_agreed(conn->ssl))
		distrust(transport_of(conn), "the server did not agree to the ALPN name postgresql", NULL);
	else
		transport_of(conn)->ready(transport_of(conn));
}

static void start_tls(struct transport *transport)
{
	SSL *ssl = tls_new_connecting(transport->tls, transport->host);

	if (!ssl) {
		fail(transport, "could not start TLS with this host", NULL);
		return;
	}
	transport->ops.closed = on_tls_failure;
	transport->ops.established = on_secured;
	if (transport->answered)
		transport->answered(transport);
	conn_start_tls(transport->conn, ssl);
}

/* Nothing that comes before the handshake can be trusted, so the text of an error is not passed on. */
static void on_tls_answer(struct conn *conn)
{
	struct transport *transport = transport_of(conn);

	if (!buf_len(&conn->in))
		return;

	uint8_t answer = *buf_bytes(&conn->in);
	buf_consume(&conn->in, 1);
	if (answer == 'E')
		fail(transport, "server sent an error in answer to the TLS request", NULL);
	else if (answer != 'S' && answer != 'N')
		fail(transport, "server sent an invalid answer to the TLS request", NULL);
	else if (buf_len(&conn->in))
		fail(transport, "received unencrypted data after SSL response", NULL);
	else if (answer == 'S')
		start_tls(transport);
	else if (transport->encryption == ENCRYPT_ALWAYS)
		distrust(transport, "server refused SSL", NULL);
	else
		transport->ready(transport);
}

static void request_tls(struct buf *out)
{
	size_t mark = message_begin(out, 0);

	put_u32(out, SSL_REQUEST_CODE);
	message_end(out, mark);
}

static void on_connected(struct conn *conn)
{
	struct transport *transport = transport_of(conn);
	const struct url_settings *url = &worker_settings()->url;
	bool local = transport->endpoint.any.sa_family == AF_UNIX;
	uid_t uid;

	if (local && url->checks_peer && !(socket_peer_uid(conn->fd, &uid) && uid == url->peer_uid))
		distrust(transport, "the server does not run as the user that requirepeer names", NULL);
	else if (local || transport->encryption == ENCRYPT_NEVER)
		transport->ready(transport);
	else if (url->direct_tls)
		start_tls(transport);
	else
		request_tls(conn_output(conn));
}

bool transport_open(struct transport *transport, struct error *error)
{
	int fd = socket_connect(&transport->endpoint.any, transport->endpoint.size, worker_settings());

	transport->untrusted = false;
	if (fd < 0)
		return error_set(error, "connect failed: %m");
	transport->ops =
		(struct conn_ops){.input = on_tls_answer, .closed = on_connect_failure, .established = on_connected};
	transport->conn->ops = &transport->ops;
	return conn_connecting(transport->conn, fd) || error_set(error, "connect failed: out of memory");
}
