/* transfer.h: prepared statements as bytes, for a process that takes over. doc/handover.md gives the format.
 * Threads: the connection's worker. Each read fails the reader if the bytes are wrong or memory ends. */
#pragma once

#include "base/buf.h"
#include "wire/reader.h"

struct client;
struct server;

void prepared_put_client(struct buf *out, const struct client *client);
/* For a client that has its shard. */
void prepared_read_client(struct reader *in, struct client *client);
/* Only the names of the server's copies pass. Reading them closes the copies, which are made again as they are used. */
void prepared_put_server(struct buf *out, const struct server *server);
void prepared_read_server(struct reader *in, struct server *server);
