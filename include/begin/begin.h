/* begin.h: answers a client's BEGIN at once, and sends it to a server together with the first statement.
 * Threads: the client's worker.
 *
 *   NONE -> HELD -> SENT -> NONE      (enum begin_state, in client->begin)
 *
 * 1. After defer_begin, HELD becomes DUE and the BEGIN goes by itself, so that now() is never later than that allows.
 * 2. A COMMIT or ROLLBACK that comes before the BEGIN is sent is answered here too.
 * 3. A statement never runs outside the transaction that its client believes in. If the BEGIN fails, the server skips
 *    the statement, and the client gets the error. That, a cancel or a refusal makes the state FAILED, and then a
 * server is put in a failed transaction before it sees the client's next statement. */
#pragma once

#include "base/buf.h"
#include "query/request.h"

struct client;

/* For a recognised request that no server has seen. Answers it, with the messages up to its Sync, if it is a BEGIN that
 * may be held or the end of a transaction that has had no statement. */
enum verdict begin_decide(struct client *client, const struct request *request);
/* For an attached client whose BEGIN is HELD, DUE or FAILED, before any request of its own is sent. `first` is NULL if
 * the BEGIN is to go by itself. False if the request must wait, which the client then does. */
bool begin_send(struct client *client, const struct request *first);
/* Its BEGIN has been rolled back on the server, and is to go again with the request at the front of its input. */
void begin_again(struct client *client);

/* Visits the calling worker's clients that are in a transaction with no server. The visitor may close them. */
void begin_each_unlinked(void (*visit)(struct client *client));
void begin_client_closed(struct client *client);

/* For a client that has no server, and a process that takes over; see doc/handover.md. */
void begin_put_client(struct buf *out, const struct client *client);
void begin_read_client(struct reader *in, struct client *client);
