/* release.h: decides when a client parts with its server. Threads: their worker. */
#pragma once

struct client;
struct server;

/* Acts on an exchange that may have run empty: wakes the client, and releases the server where that is due. */
void server_settle(struct server *server);
/* Takes a client that is closing out of the queue, or away from its server, whatever that is doing. */
void client_withdraw(struct client *client);
