/* proof.h: asks a server whether a variant's statement means what the client's text does. Nothing is executed.
 * A proof waits with the client that sent the text, and goes to that client's server once it is outside a transaction
 * and has answered. So it needs no server of its own, has the client's settings, and cannot abort anything.
 * Threads: the client's worker. */
#pragma once

#include "query/request.h"
#include "rewrite/variant.h"
#include "wire/exchange.h"

/* A proof costs the server as much as several queries, and is wasted if it expires unused. Each adds to the variant's
 * debt, which a call repays by PROOF_YIELD if it has a proof to use and by 1 if not. At the limit, none is queued. */
enum { PROOF_COST = 256, PROOF_YIELD = 32, PROOF_DEBT_MAX = 8 * PROOF_COST };

/* Queues a proof from the text of this Query. The variant must have its statement. */
void proof_queue(struct client *client, struct variant *variant, const struct request *query);
/* Sends the queued proofs. The client's server must owe nothing more, and be outside a transaction. */
void proof_send(struct client *client);
/* Forgets those not yet sent. */
void proof_forget(struct client *client);
