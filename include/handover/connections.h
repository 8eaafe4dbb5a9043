/* connections.h: clients and servers as records. Threads: a worker. */
#pragma once

#include "handover/record.h"
#include "link/server.h"

struct holdings;

/* These take the connection's socket and that of a client's server. They return NULL, with nothing changed, without
 * memory or descriptors. */
struct record *client_pack(struct client *client);
struct record *server_pack(struct server *server);

/* Makes the calling worker serve what a RECORD_CLIENT or a RECORD_SERVER holds, or else closes that. A client takes
 * its place in the limits from `holdings`, which may be NULL. */
void connection_unpack(struct record *record, struct holdings *holdings);
/* Control thread: has the workers share these records, and frees them. */
void connections_unpack(struct list *records, struct holdings *holdings);
