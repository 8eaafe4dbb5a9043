#include "dial/attempt.h"

#include "auth/secret.h"
#include "link/server.h"
#include "net/jobs.h"
#include "net/tls.h"

/* On the heap with copies of its input, since the job may outlive the attempt. */
struct derivation {
	struct job job;
	struct attempt *owner; /* NULL once called off */
	char *password;
	struct scram_salt salt;
	struct scram_keys keys;
	bool derived;
};

static void fail(struct attempt *attempt, const char *why)
{
	error_set(&attempt->handshake.error, "%s", why);
	attempt->ended(attempt, HANDSHAKE_FAILED);
}

static void free_derivation(struct derivation *derivation)
{
	secret_free(derivation->password);
	crypto_wipe(derivation, sizeof *derivation);
	free(derivation);
}

static void derive(struct job *job)
{
	struct derivation *derivation = container_of(job, struct derivation, job);

	derivation->derived = scram_keys_derive(derivation->password, &derivation->salt, &derivation->keys);
}

static void on_derived(struct job *job)
{
	struct derivation *derivation = container_of(job, struct derivation, job);
	struct attempt *attempt = derivation->owner;

	if (attempt) {
		attempt->derivation = NULL;
		if (!derivation->derived)
			fail(attempt, "out of memory");
		else if (handshake_prove(&attempt->handshake, &derivation->keys,
		                         conn_output(attempt->transport.conn)) == HANDSHAKE_FAILED)
			attempt->ended(attempt, HANDSHAKE_FAILED);
	}
	free_derivation(derivation);
}

static bool start_derivation(struct attempt *attempt)
{
	struct derivation *derivation = malloc(sizeof *derivation);

	if (!derivation)
		return false;
	*derivation = (struct derivation){.job = {.work = derive, .done = on_derived},
	                                  .owner = attempt,
	                                  .password = strdup(attempt->handshake.terms.secret),
	                                  .salt = attempt->handshake.scram.salt};
	if (!derivation->password || !job_submit(JOB_KEYS, &derivation->job)) {
		free_derivation(derivation);
		return false;
	}
	attempt->derivation = derivation;
	return true;
}

/* False if the attempt has ended. */
static bool take_message(struct attempt *attempt, const struct message *message)
{
	struct conn *conn = attempt->transport.conn;
	enum handshake_verdict verdict = handshake_step(&attempt->handshake, message, conn_output(conn));

	buf_consume(&conn->in, message->size);
	if (verdict == HANDSHAKE_WARNING) {
		server_log(container_of(conn, struct server, conn), LEVEL_WARNING, "connect_query failed: %s",
		           attempt->handshake.error.text);
	} else if (verdict == HANDSHAKE_NEEDS_KEYS && !start_derivation(attempt)) {
		fail(attempt, "too many SCRAM keys are being derived");
		return false;
	} else if (verdict >= HANDSHAKE_DONE) {
		attempt->ended(attempt, verdict);
		return false;
	}
	return true;
}

static void on_input(struct conn *conn)
{
	struct attempt *attempt = container_of(conn->ops, struct attempt, ops);
	struct message message;

	if (buf_len(&conn->in))
		attempt->answered(attempt);
	for (;;) {
		size_t skipped = attempt->skipping < buf_len(&conn->in) ? attempt->skipping : buf_len(&conn->in);

		buf_consume(&conn->in, skipped);
		attempt->skipping -= skipped;

		enum framing framing = message_frame(&message, buf_bytes(&conn->in), buf_len(&conn->in), INT32_MAX);
		if (framing == FRAME_NO_HEADER)
			return;
		if (framing != FRAME_BAD_LENGTH && handshake_ignores(&attempt->handshake, message.type)) {
			attempt->skipping = message.size;
		} else if (framing == FRAME_BAD_LENGTH || message.size > HANDSHAKE_MESSAGE_MAX) {
			fail(attempt, "server does not speak PostgreSQL's protocol");
			return;
		} else if (framing == FRAME_PARTIAL || !take_message(attempt, &message)) {
			return;
		}
	}
}

static void on_closed(struct conn *conn, const char *why)
{
	struct error error;

	error_set(&error, "server conn crashed?%s%s", why ? " " : "", why ? why : "");
	fail(container_of(conn->ops, struct attempt, ops), error.text);
}

static void on_transport_ready(struct transport *transport)
{
	struct attempt *attempt = container_of(transport, struct attempt, transport);
	struct scram_binding *binding = &attempt->handshake.terms.binding;

	/* A client signs something only if it has sent a certificate. */
	if (attempt->must_send_certificate &&
	    !(transport->conn->ssl && SSL_get_signature_nid(transport->conn->ssl, &(int){0}))) {
		transport->untrusted = true;
		fail(attempt, "sslcertmode is require, but the server did not ask for the certificate");
		return;
	}
	if (transport->conn->ssl && attempt->bind_channel)
		binding->len = tls_end_point_hash(transport->conn->ssl, binding->hash);
	attempt->ops = (struct conn_ops){.input = on_input, .closed = on_closed};
	transport->conn->ops = &attempt->ops;
	attempt->started = true;
	handshake_begin(&attempt->handshake, attempt->settings, conn_output(transport->conn));
}

static void on_transport_answered(struct transport *transport)
{
	struct attempt *attempt = container_of(transport, struct attempt, transport);

	attempt->answered(attempt);
}

static void on_transport_failed(struct transport *transport, const char *why)
{
	fail(container_of(transport, struct attempt, transport), why);
}

bool attempt_start(struct attempt *attempt)
{
	attempt->transport.ready = on_transport_ready;
	attempt->transport.answered = on_transport_answered;
	attempt->transport.failed = on_transport_failed;
	return transport_open(&attempt->transport, &attempt->handshake.error);
}

void attempt_clear(struct attempt *attempt)
{
	if (attempt->derivation)
		attempt->derivation->owner = NULL;
	attempt->derivation = NULL;
	attempt->skipping = 0;
	attempt->started = false;
	handshake_free(&attempt->handshake);
}
