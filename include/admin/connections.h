/* connections.h: visits the clients and servers that the workers own.
 * Threads: call on the control thread or the report thread. Each visitor runs on the connection's worker, one at a time
 *          while the caller waits, so it may use both that connection and `arg`. */
#pragma once

#include "admin/report.h"
#include "link/server.h"

/* Clients that are still logging in have no shard. A visitor may close the one that it is given and no other. */
void visit_clients(void (*visit)(struct client *client, void *arg), void *arg);
void visit_servers(void (*visit)(struct server *server, void *arg), void *arg);
/* For a visitor that takes long. Workers go on with their traffic after about each thousand clients. */
void visit_clients_in_turns(void (*visit)(struct client *client, void *arg), void *arg);

/* A server's state in the console's terms. */
enum shown_state {
	SHOWN_ACTIVE,
	SHOWN_BEING_CANCELED,
	SHOWN_IDLE,
	SHOWN_USED,
	SHOWN_TESTED,
	SHOWN_LOGIN,
	SHOWN_GONE, /* closing, and no longer shown */
	SHOWN_COUNT
};

/* On the server's worker. */
enum shown_state server_shown_state(const struct server *server);
/* On a worker. Adds two cells: the host and the port. */
void report_address(struct report *report, const struct address *address);
