/* attempt.h: one login at one endpoint: the socket, TLS, the handshake and its key derivation.
 * Threads: the server's worker. */
#pragma once

#include "dial/handshake.h"
#include "dial/transport.h"

/* The owner fills in the transport (but not its callbacks), handshake.terms and the other fields up to `started`. */
struct attempt {
	const struct buf *settings; /* for StartupMessage */
	/* The far end has shown that it is alive. */
	void (*answered)(struct attempt *attempt);
	/* DONE, UNSUITABLE or FAILED, from the loop. The attempt is not touched afterwards, and the conn may be open.
	 */
	void (*ended)(struct attempt *attempt, enum handshake_verdict verdict);

	struct transport transport;
	struct handshake handshake;
	bool bind_channel, must_send_certificate;
	bool started; /* StartupMessage has been sent */

	struct conn_ops ops;
	struct derivation *derivation;
	size_t skipping; /* bytes still to come of a message that is being dropped */
};

/* False, with the cause in handshake.error and no callback, if connecting fails at once. */
bool attempt_start(struct attempt *attempt);
/* Calls off the derivation and zeroes the handshake. The conn is left as it is. */
void attempt_clear(struct attempt *attempt);
