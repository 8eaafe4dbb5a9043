/* transfer.h: session state as bytes, for a process that takes over. doc/handover.md gives the format.
 * Threads: the connection's worker; any for a pool. Each read fails the reader if the bytes are wrong or memory ends.
 */
#pragma once

#include "base/buf.h"
#include "wire/reader.h"

struct client;
struct pool;
struct server;

/* Whether nothing is left to ask the server, or to tell its client. */
bool session_is_settled(const struct server *server);

void session_put_client(struct buf *out, const struct client *client);
void session_read_client(struct reader *in, struct client *client);
void session_put_server(struct buf *out, const struct server *server);
/* Before the server is linked. */
void session_read_server(struct reader *in, struct server *server);
/* After it has been, or with no client before it is released. */
void session_server_adopted(struct server *server);
void session_put_pool(struct buf *out, struct pool *pool);
void session_read_pool(struct reader *in, struct pool *pool);
