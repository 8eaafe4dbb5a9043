/* request.h: the way from a logged-in client to its server. Threads: the client's worker.
 *
 *   frame -> recognise -> decide -> check out -> attach -> features -> send
 *
 * A message stays at the front of the client's input until it is sent or dropped. One that must wait at any step starts
 * again from the first. */
#pragma once

#include <stdbool.h>

struct client;
struct conn;

/* These three are a client's conn_ops. */
void request_input(struct conn *conn);
void request_lost(struct conn *conn, const char *why);
void request_drained(struct conn *conn);

/* Deals with the next message of a client that may send one. Returns whether to go on with the one after. */
bool request_step(struct client *client);
/* Greets a client that has just been admitted, unless that needs a server. */
void request_admitted(struct client *client);

/* While the process is HANDOVER_LEAVING, this is offered each client before its input is read. It returns true if the
 * client has gone. */
extern bool (*request_departure)(struct client *client);
