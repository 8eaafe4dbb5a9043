/* link.h: how a client comes by a server, and how it parts with one. Threads: their worker.
 *
 *   NONE -> QUEUED -> TAKEN <-> ATTACHED <- BATCHED
 *
 * NONE may skip the queue, TAKEN becomes BATCHED where several clients were granted one server, and every state can go
 * back to NONE. */
#pragma once

#include "link/server.h"

bool link_may_move(enum link_state from, enum link_state to);

/* Whether its requests may be on its server. */
static inline bool client_is_attached(const struct client *client)
{
	return client->link >= LINK_ATTACHED;
}

/* Takes an idle server or joins the queue. True if the client is LINK_TAKEN now. May close the client. */
bool client_acquire(struct client *client);
/* Links a client that has just left the queue. */
void client_granted(struct client *client, struct server *server);
/* NULL if the waiter is not a client's. */
struct client *client_of_waiter(struct waiter *waiter);
/* Harmless on a client that is not queued. */
void client_leave_queue(struct client *client);
/* The same for one that has not waited in vain, since it will queue again in another process. */
void client_give_up_place(struct client *client);

/* Its server has its settings. */
void link_attach(struct client *client);
/* Its server must be given its settings again before its next request. */
void link_detach(struct client *client);

/* Makes a server that was just checked out SERVER_SHARED, if it is not yet, and links one more client to it. */
void link_join_batch(struct client *client, struct server *server);
/* The next replies of a shared server are this client's, or with NULL nobody's. */
void link_give_turn(struct server *server, struct client *client);
/* Ends the sharing. `last` stays linked as any client is, and may be NULL. */
void link_end_batch(struct server *server, struct client *last);

/* Parts a client from its server, and leaves that to the caller. */
void client_unlink(struct client *client);
/* Gives up the linked server, whose exchange is idle, to the pool. */
void client_release_server(struct client *client);
/* Parts a client from a server that is not at rest, which is closed unless only the pooler's own requests run there. */
void client_abandon_server(struct client *client);

/* Makes a linked client wait until its server owes nothing, sending a Flush if a batch is open. False if there is
 * nothing to wait for, or the server is waiting for COPY data; the client then does not wait. */
bool client_await_replies(struct client *client);
