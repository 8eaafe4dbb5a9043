/* transport.h: connects a conn to one endpoint and negotiates TLS, for a login or a cancel request.
 * Threads: the calling worker. Closing the conn calls it off. */
#pragma once

#include "dial/locator.h"
#include "net/conn.h"

struct tls_contexts;

enum encryption { ENCRYPT_NEVER, ENCRYPT_IF_OFFERED, ENCRYPT_ALWAYS };

/* The owner fills in all but `ops` and `untrusted`, and keeps what the pointers refer to alive. */
struct transport {
	struct conn_ops ops; /* the conn's, until `ready` sets its own */
	struct conn *conn;
	const struct tls_contexts *tls;
	const char *host;           /* what the certificate must name */
	enum encryption encryption; /* a Unix socket is never encrypted */
	struct endpoint endpoint;
	bool untrusted; /* it failed because the far end was there, but did not meet the terms of TLS or requirepeer */
	/* Optional: the far end has agreed to TLS, so it is alive. */
	void (*answered)(struct transport *transport);
	/* One of these ends it, from the loop. After `failed` the conn is closed. */
	void (*ready)(struct transport *transport);
	void (*failed)(struct transport *transport, const char *why);
};

/* The conn is new or closed. False, with no callback, if connecting fails at once. */
bool transport_open(struct transport *transport, struct error *error);
