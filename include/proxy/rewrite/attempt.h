/* attempt.h: runs a client's request as a prepared statement, and makes the replies look like its own.
 * The client's messages stay in its input, and the client stays blocked, until ReadyForQuery. If the server fails the
 * attempt before it starts to execute, and no transaction was open, they are then sent as they are.
 * Threads: the client's worker. */
#pragma once

#include "proxy/request.h"
#include "proxy/rewrite/variant.h"

/* Messages that use only the unnamed statement and portal: [Parse] [Describe] [Bind [Describe] Execute] Sync. */
struct unnamed_batch {
	const uint8_t *body; /* of the statement: text and types */
	size_t body_len;
	struct reader arguments; /* of Bind, after the two names */
	size_t size;             /* of all the messages */
	bool parses, describes_statement, executes, describes_portal;
};

/* Whether the client's input is exactly one such batch, starting with this request. */
bool unnamed_batch_read(struct unnamed_batch *batch, const struct client *client, const struct request *request);

/* Each returns false, having sent nothing, without memory. `since` is as for prepared_ensure. */
bool attempt_query(struct client *client, const struct request *query, struct variant *variant, usec_t since,
		   uint16_t count, const struct buf *values);
bool attempt_batch(struct client *client, const struct request *first, struct variant *variant, usec_t since,
		   const struct unnamed_batch *batch);
/* The client no longer waits for its attempt, if it has one. */
void attempt_abandon(struct client *client);

/* Appends the ErrorResponse that the Query would have had, given the one that its rewritten form had. */
void attempt_translate_error(struct buf *out, const struct message *error, const struct variant *variant,
			     const char *query, bool in_bind);
