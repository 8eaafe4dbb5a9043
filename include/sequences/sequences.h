/* sequences.h: makes currval and lastval give a client its own values. Threads: the client's worker.
 *
 * PostgreSQL keeps these values with the session, and nothing can set them. So:
 * 1. A server forgets another client's values before a request can read them.
 * 2. Once a pool's clients are seen to read values of an earlier transaction, each transaction that may advance a
 *    sequence is followed by a question for them. They take the place of the calls in the client's later texts.
 * Where neither gives a value, the server raises 55000. */
#pragma once

#include "link/server.h"
#include "query/catalog.h"

static inline bool sequences_concern(const struct request *request)
{
	return request->reach & (CATALOG_NEXTVAL | CATALOG_UNSEEN | SQL_EFFECT_CURRVAL) ||
	       (request->shape &&
	        (request->shape->effects & SQL_EFFECT_CURRVAL || request->shape->class.kind == SQL_KIND_DISCARD));
}

/* For such a request, before it is sent. It may set request->substitute, which lasts until the thread's next call. */
enum verdict sequences_request(struct client *client, struct request *request);
/* For one that has run, and turns out to be such a request. */
void sequences_review(struct client *client, const struct request *request);
/* For a client whose server has `sequences`, is idle and is outside a transaction. True if a question was sent. */
bool sequences_settle(struct client *client);
/* For such a server whose client leaves without that. */
void sequences_end_transaction(struct server *server);

/* For a process that takes over; see doc/handover.md. A read fails the reader without memory. */
void sequences_put_client(struct buf *out, const struct client *client);
void sequences_read_client(struct reader *in, struct client *client);
void sequences_put_server(struct buf *out, const struct server *server);
void sequences_read_server(struct reader *in, struct server *server);

void sequences_client_free(struct client *client);
void sequences_server_free(struct server *server);
void sequences_worker_stop(void);
