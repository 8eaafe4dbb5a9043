/* batch.h: several queued clients' queries in one write to one server. Threads: the server's worker.
 *
 * 1. A rider sends one read-only statement with its own Sync, outside any transaction, under the server's settings.
 * 2. Replies come in the riders' order, and server->client is the rider whose turn it is.
 * 3. Nothing that one rider does may reach the server, since it would hit another: a rider that leaves, times out or
 *    cancels is taken out of the batch and its reply is discarded, and the reply to a slow rider is kept for it.
 * 4. The last rider is an ordinary linked client from the moment its turn comes. */
#pragma once

#include <stdbool.h>

struct client;
struct pooled;
struct server;

/* Gives a server that was just checked out to as many of its shard's first waiters as may share it.
 * False if the first may not; nothing has changed then. */
bool batch_start(struct pooled *pooled);
/* The entry that ends a rider's turn has left the exchange. */
void batch_next(struct server *server);
/* Called before and after the input of a server that is shared. */
void batch_input_begins(struct server *server);
void batch_input_ends(struct server *server);
void batch_leave(struct client *rider);
/* Stops reading the server if the rider has all the unread output that is kept for it. */
void batch_limit_output(struct client *rider);
/* Closes every rider with this error, as the server is closing. */
void batch_fail(struct server *server, const char *error);
/* Notices a statement or a rider that holds the batch up, and shows each rider to `review`. */
void batch_review(struct server *server, void (*review)(struct client *rider));

void batch_free(struct server *server);
