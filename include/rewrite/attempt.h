/* attempt.h: runs a client's request as a prepared statement behind its guard, and makes the replies look like its own.
 * The client's messages stay in its input, and the client waits, until ReadyForQuery. If the attempt fails where it can
 * be retried, they are then sent as they are.
 * Threads: the client's worker. */
#pragma once

#include "rewrite/unnamed.h"
#include "rewrite/variant.h"

struct attempt_order {
	struct variant *variant;
	const struct unnamed_use *use; /* NULL for a Query */
	struct reader arguments;       /* as Bind has them after its two names */
	uint16_t count;                /* of parameters */
	bool may_retry;                /* a failure would abort nothing that the client has done */
	bool timed;                    /* its trial has chosen it */
};

/* `first` is at the front of the client's input. False, having sent nothing, without memory. */
bool attempt_send(struct client *client, const struct request *first, const struct attempt_order *order);
/* The client no longer waits for its attempt, if it has one. */
void attempt_abandon(struct client *client);
