/* interrupt.h: what a cancel does to a client, wherever its request is. Threads: the client's worker. */
#pragma once

#include "cancel/cancel.h"
#include "link/client.h"

/* See client_cancel in link/client.h. */
struct server *client_interrupt(struct client *client);

/* A request of the client's has been sent, or one of its server's has ended: sends a cancel that was kept for this. */
static inline void client_review_cancel(struct client *client)
{
	if (client->canceled)
		cancel_attached(client);
}
