/* attempt.h: runs a client's request as a prepared statement, and makes the replies look like its own.
 * The client's messages stay in its input, and the client stays blocked, until ReadyForQuery. If the server fails the
 * attempt before it starts to execute, and no transaction was open, they are then sent as they are.
 * Threads: the client's worker. */
#pragma once

#include "rewrite/unnamed.h"
#include "rewrite/variant.h"

struct attempt_order {
	struct variant *variant;
	usec_t since;                      /* as for prepared_ensure */
	const struct unnamed_batch *batch; /* NULL for a Query */
	struct reader values;              /* the parameters, as Bind has them after their count */
	uint16_t count;
	bool lifted; /* they are the text's literals, not the client's own parameters */
	bool widens; /* they are beyond the variant's bounds */
};

/* `first` is at the front of the client's input. False, having sent nothing, without memory. */
bool attempt_send(struct client *client, const struct request *first, const struct attempt_order *order);
/* The client no longer waits for its attempt, if it has one. */
void attempt_abandon(struct client *client);
