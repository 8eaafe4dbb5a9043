/* rules.h: applies the rules of rules/book.h to a client's requests. Threads: the client's worker.
 *
 * A statement is judged at its Query or its Bind, or already at its Parse if it is about to be bound. One that is
 * limited in number or in time waits until its client's earlier requests have been answered, so the next statement to
 * end is that one. Those behind one with a timeout wait for its end. */
#pragma once

#include "link/client.h"
#include "rules/book.h"

static inline bool rules_exist(void)
{
	return atomic_load_explicit(&rules_version, memory_order_relaxed);
}

/* For a recognised request, before it takes a server, while rules exist or the client has `rules`. */
enum verdict rules_decide(struct client *client, const struct request *request);
/* Whether the request that a queued client waits with is known to fall under no limit. */
bool rules_leave_alone(const struct client *client);

/* The rest is for a client that has `rules`. */

/* The request that was decided on has its server. False if it must wait. */
bool rules_start(struct client *client);
/* Takes a reply that ends a statement. If the client is to get another message in its place, appends that to `out`. */
void rules_reply(struct client *client, const struct owed *owed, const struct message *message, struct buf *out);
/* The client's input has been dealt with for now. */
void rules_rest(struct client *client);
/* Acts on a cancel. False unless its request is waiting for a rule. */
bool rules_interrupt(struct client *client);
/* Whether its request is to fail, and it has yet to be told. */
bool rules_owe_refusal(const struct client *client);
void rules_client_closed(struct client *client);
void rules_client_free(struct client *client);

/* About five times a second, and before the worker ends. */
void rules_worker_tick(void);
void rules_worker_stop(void);

/* CANCEL QUERY, for the calling worker's clients. Returns how many were found at once; statements that have yet to be
 * analysed follow. */
unsigned rules_cancel_query(uint64_t fingerprint);
