/* aim.h: decides when an attached client's cancel goes to its server, so that it strikes the client's request and not
 * one of the pooler's.
 *
 * Threads: the client's worker. */
#pragma once

#include "link/client.h"

struct owed;

/* Returns the client's server if that is at work on one of its requests. If one is unsent, or behind the pooler's own,
 * keeps the cancel in client->canceled instead, and is to be called again when that may have changed. */
struct server *client_aim_cancel(struct client *client);
/* Whether the server is to be cancelled if `head` takes long: a kept cancel may have missed it, or it is an errand that
 * may wait for a lock and that stands between a kept cancel and its request. */
bool client_cancel_is_pending(const struct client *client, const struct owed *head);

/* A request of the client's has failed, so a cancel that was kept for it must not strike the next one. */
static inline void client_drop_cancel(struct client *client)
{
	client->canceled = false;
}
