/* proof.h: asks a server whether a variant's statement may stand in for the client's text. The statement is never
 * executed. A proof takes two round trips: rewrite/examination.h, and then rewrite/rehearsal.h.
 * It waits with the client that sent the text, and goes to that client's server once that is outside a transaction and
 * has answered. So it needs no server of its own, has the client's settings, and cannot abort anything.
 * Threads: the client's worker. */
#pragma once

#include "link/server.h"
#include "rewrite/variant.h"

/* Queues a proof from this request's text. The variant must have its statement. Unless `from_start`, one that has been
 * examined is only rehearsed. */
void proof_queue(struct client *client, struct variant *variant, const struct request *request, bool from_start);
/* Sends the queued proofs that the worker has time for, and forgets the others. The client's server must owe nothing
 * more, and be outside a transaction. */
void proof_send(struct client *client);
/* Forgets those not yet sent. */
void proof_forget(struct client *client);
/* Whether the server is outside a transaction, and owes nothing but proofs. */
bool proof_is_all_owed(const struct server *server);
