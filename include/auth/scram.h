/* scram.h: both roles of SCRAM-SHA-256 and SCRAM-SHA-256-PLUS (RFC 5802, RFC 7677), as PostgreSQL carries them.
 * No I/O and nothing slow. Each step reads the body of a message and appends a whole message to `out`.
 * Start from a zeroed struct, call the steps in order, stop at the first failure, and always call _free. */
#pragma once

#include "auth/keys.h"
#include "base/error.h"
#include "wire/reader.h"

enum { SCRAM_MESSAGE_MAX = 4096, SCRAM_NONCE_SIZE = 64 };

/* The codes of Authentication ('R') messages. */
enum auth_request {
	AUTH_REQUEST_OK = 0,
	AUTH_REQUEST_PASSWORD = 3,
	AUTH_REQUEST_MD5 = 5,
	AUTH_REQUEST_SASL = 10,
	AUTH_REQUEST_SASL_CONTINUE = 11,
	AUTH_REQUEST_SASL_FINAL = 12,
};

/* Channel binding data of type tls-server-end-point. A length of 0 means that there is none. */
struct scram_binding {
	size_t len;
	uint8_t hash[64];
};

/* What both roles keep. */
struct scram_exchange {
	struct buf transcript;      /* AuthMessage so far */
	struct buf channel;         /* the GS2 header and binding data, which the attribute c= carries */
	struct buf nonce;           /* both halves */
	char own[SCRAM_NONCE_SIZE]; /* this side's half; random unless filled in beforehand */
};

struct scram_client {
	struct scram_exchange exchange;
	struct scram_salt salt; /* known after scram_client_challenge */
	uint8_t server_signature[SHA256_SIZE];
	uint8_t steps; /* how many have succeeded: a step out of order fails */
};

/* `body`: AuthenticationSASL after its code. Picks -PLUS if it is offered and there is a binding (may be NULL). */
bool scram_client_start(struct scram_client *client, struct reader body, const struct scram_binding *binding,
                        struct buf *out, struct error *error);
/* `body`: AuthenticationSASLContinue after its code. Afterwards get keys for client->salt: from the cache, a job
 * thread, or a pass-through credential whose salt is equal. */
bool scram_client_challenge(struct scram_client *client, struct reader body, struct error *error);
bool scram_client_prove(struct scram_client *client, const struct scram_keys *keys, struct buf *out,
                        struct error *error);
/* `body`: AuthenticationSASLFinal after its code. */
bool scram_client_verify(struct scram_client *client, struct reader body, struct error *error);
/* True between a start and a verified signature, when AuthenticationOk must be refused. */
bool scram_client_unfinished(const struct scram_client *client);
void scram_client_free(struct scram_client *client);

struct scram_server {
	struct scram_exchange exchange;
	struct scram_binding binding; /* set before the offer */
	uint8_t proof[SHA256_SIZE];
	bool plus;     /* the client chose the mechanism with channel binding */
	bool prompted; /* its choice came without a first message */
};

/* Appends AuthenticationSASL, with -PLUS if there is a binding. */
void scram_server_offer(const struct scram_server *server, struct buf *out);
/* `body`: SASLInitialResponse. Appends AuthenticationSASLContinue. If the client only chose a mechanism, that is empty,
 * scram_server_challenged is false, and the SASLResponse that follows comes here too. */
bool scram_server_first(struct scram_server *server, struct reader body, const struct scram_salt *salt, struct buf *out,
                        struct error *error);
bool scram_server_challenged(const struct scram_server *server);
/* `body`: SASLResponse. Checks all but the proof, so a user with no secret gets this far like any other. */
bool scram_server_final(struct scram_server *server, struct reader body, struct error *error);
/* Checks the proof against the stored key. If it is right, fills in the client key and appends
 * AuthenticationSASLFinal. */
bool scram_server_verify(struct scram_server *server, struct scram_keys *keys, struct buf *out);
void scram_server_free(struct scram_server *server);
