/* unnamed.h: recognises a driver's use of the unnamed statement. Threads: the client's worker. */
#pragma once

#include "base/buf.h"
#include "query/request.h"

struct client;

/* Messages that use only the unnamed statement and portal: [Parse] [Describe] [Bind [Describe] Execute] [Flush] Sync.
 * It borrows from the client's input and from its unnamed statement. */
struct unnamed_batch {
	const char *text; /* of the statement */
	size_t text_len;
	struct reader types;     /* of the statement, with their count */
	struct reader arguments; /* of Bind, after the two names */
	struct reader values;    /* the part of those after the count of parameters */
	uint16_t count;
	bool has_formats; /* one for each parameter */
	size_t size;      /* of all the messages */
	bool parses, describes_statement, executes, describes_portal;
};

/* Whether the client's input is exactly one such batch, starting with this request. */
bool unnamed_batch_read(struct unnamed_batch *batch, const struct client *client, const struct request *request);
/* Whether it parses and runs a text, with no parameters and no question about them, just as a Query would. */
static inline bool unnamed_is_literal(const struct unnamed_batch *batch)
{
	return batch->parses && batch->executes && !batch->describes_statement && !batch->count &&
	       !batch->has_formats && batch->types.left == sizeof(uint16_t) && !batch->values.failed;
}

/* Appends the part of Parse after the name, without a comment at the end that makes no difference. */
void unnamed_statement(const struct unnamed_batch *batch, struct request *request, struct buf *body);
/* Whether the server has to choose a type for one of so many parameters. */
bool unnamed_infers(const struct unnamed_batch *batch, uint32_t parameters);
