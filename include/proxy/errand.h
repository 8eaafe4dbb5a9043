/* errand.h: requests that the pooler sends on its own account, whose replies come to a callback.
 * They take their turn in the server's exchange, so they may ride in the same write as a client's query, before it
 * or behind it. A Query or a Sync must not be put inside a client's open batch (exchange.unsynced).
 * Threads: the server's worker. Callbacks may push more requests, write to server->client (which may be NULL),
 * release a borrowed server, and close either connection. */
#pragma once

#include "wire/exchange.h"
#include "wire/reader.h"

struct server;

struct errand {
	/* Optional. Each whole reply to a request, and the notices that come with it. `owed` is valid until the next
	 * push. ParameterStatus goes to the session code instead, and notifications to the client. */
	void (*reply)(struct errand *errand, struct server *server, struct owed *owed, const struct message *message);
	/* Optional. Once per request, after its last reply or, with OWED_SKIPPED, in place of it. */
	void (*finished)(struct errand *errand, struct server *server, const struct owed *owed);
};

/* Records a request that the caller writes to server_output(). With a NULL errand the replies go to the client.
 * The entry is valid until the next push. Never NULL: without memory the connection fails at the end of the pass,
 * and `finished` is called at once, as skipped. */
struct owed *server_expect(struct server *server, uint8_t request, struct errand *errand);
/* Sends a simple query. A NULL errand discards the replies and logs any error as a warning. */
struct owed *errand_query(struct server *server, const char *sql, struct errand *errand);

/* For an errand that stands in for the client's own request: treats `message` as the server's answer to the client,
 * that is, relays and counts it. With a ReadyForQuery this ends the client's query and perhaps its transaction. */
void errand_relay(struct server *server, struct owed *owed, const struct message *message);

struct client;
/* Sends a request that fails on the server in place of the client's Query ('Q') or extended-protocol message (any other
 * type), so that the transaction and the batch end as after any error. The client sees this ERROR instead of the
 * server's. The caller consumes the client's message. */
void errand_fail(struct client *client, uint8_t type, const char *sqlstate, const char *text);
