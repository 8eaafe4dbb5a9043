/* unnamed.h: recognises a driver's use of the unnamed statement. Threads: the client's worker. */
#pragma once

#include "base/buf.h"
#include "query/request.h"

struct client;

/* Messages that use only the unnamed statement and portal: [Parse] [Describe] [Bind [Describe] Execute] [Flush] Sync.
 * It borrows from the client's input and from its unnamed statement. */
struct unnamed_use {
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

/* See rewrite_awaits_sync. */
bool unnamed_awaits_sync(struct client *client);
/* Whether the client's input is exactly one such series, starting with this request. */
bool unnamed_read(struct unnamed_use *use, const struct client *client, const struct request *request);
/* Whether it parses and runs a text, with no parameters and no question about them, just as a Query would. */
static inline bool unnamed_is_literal(const struct unnamed_use *use)
{
	return use->parses && use->executes && !use->describes_statement && !use->count && !use->has_formats &&
	       use->types.left == sizeof(uint16_t) && !use->values.failed;
}

/* Appends the part of Parse after the name, without a comment at the end that makes no difference. */
void unnamed_statement(const struct unnamed_use *use, struct request *request, struct buf *body);
/* Whether the server has to choose a type for one of so many parameters. */
bool unnamed_infers(const struct unnamed_use *use, uint32_t parameters);
