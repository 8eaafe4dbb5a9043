/* census.h: walks over what the workers own. Threads: call on the control thread. Each visitor runs on the thread of
 * the connection's worker, one at a time while the caller waits, so it may use both that connection and `arg`. */
#pragma once

#include "link/server.h"

/* Clients that are still logging in have no shard. A visitor may close the one that it is given and no other. */
void census_clients(void (*visit)(struct client *client, void *arg), void *arg);
void census_servers(void (*visit)(struct server *server, void *arg), void *arg);

enum server_standing {
	STANDING_ACTIVE,
	STANDING_BEING_CANCELED,
	STANDING_IDLE,
	STANDING_USED,
	STANDING_TESTED,
	STANDING_LOGIN,
	STANDING_GONE, /* closing, and no longer shown */
	STANDING_COUNT
};

/* Its state in the console's terms. On the server's worker. */
enum server_standing server_standing(const struct server *server);
