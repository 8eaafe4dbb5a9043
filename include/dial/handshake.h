/* handshake.h: the client's side of a PostgreSQL login, from StartupMessage to ReadyForQuery, then the check of the
 * server's role and connect_query. No I/O: it takes whole messages, appends its answers and returns a verdict. */
#pragma once

#include "auth/scram.h"
#include "config/settings.h"
#include "wire/startup.h"

enum { HANDSHAKE_MESSAGE_MAX = 1 << 20, HANDSHAKE_MINOR_NEWEST = 2 };

enum handshake_verdict {
	HANDSHAKE_GOING,
	HANDSHAKE_NEEDS_KEYS, /* derive them for scram.salt, and call handshake_prove */
	HANDSHAKE_WARNING,    /* connect_query failed, as `error` says; the login goes on */
	HANDSHAKE_DONE,
	HANDSHAKE_UNSUITABLE, /* the server has the wrong role */
	HANDSHAKE_FAILED,     /* see `error` and `sqlstate` */
};

enum handshake_phase {
	PHASE_STARTUP_SENT,
	PHASE_AUTHENTICATING,
	PHASE_DERIVING,
	PHASE_AUTHENTICATED,
	PHASE_ASKING_ROLE,
	PHASE_CONNECT_QUERY,
};

enum answer { ANSWER_UNKNOWN, ANSWER_NO, ANSWER_YES };

/* What CancelRequest needs: the process id, then the secret. */
struct backend_key {
	size_t len;
	uint8_t bytes[sizeof(uint32_t) + STARTUP_CANCEL_KEY_MAX];
};

/* What the caller decides. The pointers are borrowed. */
struct handshake_terms {
	const char *user;
	const char *secret;                          /* may be NULL */
	const struct scram_credential *pass_through; /* may be NULL */
	const char *connect_query;                   /* may be NULL */
	struct scram_binding binding;
	bool binding_required;
	unsigned refused_auth;     /* enum server_auth */
	bool no_sql;               /* a physical replication connection */
	enum session_attrs wanted; /* not PREFER_STANDBY */
	uint16_t minor;            /* of the protocol */
	bool minor_required;       /* the server may not negotiate it down */
};

/* Start from a zeroed struct with `terms` filled in, and always call handshake_free. */
struct handshake {
	struct handshake_terms terms;
	enum handshake_phase phase;
	bool negotiated, challenged, bound;
	enum answer standby, read_only;
	struct scram_client scram;
	struct backend_key key;
	struct buf parameters; /* the bodies of all ParameterStatus messages, in order */
	struct error error;
	char sqlstate[6]; /* empty unless waiting clients should be told of the failure */
	char routine[32]; /* in which the server raised it, or empty */
};

/* Appends StartupMessage. `settings` holds further names and values, each with its terminator. */
void handshake_begin(const struct handshake *handshake, const struct buf *settings, struct buf *out);
enum handshake_verdict handshake_step(struct handshake *handshake, const struct message *message, struct buf *out);
enum handshake_verdict handshake_prove(struct handshake *handshake, const struct scram_keys *keys, struct buf *out);
/* Whether the content of such a message is of no use now, so that it may be dropped without being buffered. */
bool handshake_ignores(const struct handshake *handshake, uint8_t type);
/* Leaves a zeroed struct. */
void handshake_free(struct handshake *handshake);
