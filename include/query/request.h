/* request.h: one message from a client, and what is known of its statement. It does no I/O. Threads: any. */
#pragma once

#include "wire/reader.h"

struct params;
struct shape;
struct sql_scan;

/* An answer of catalog_reach, and the version of the snapshot that gave it. Zeroed, there is none. */
struct reach_memo {
	uint32_t flags, version;
};

struct request {
	/* At the front of the client's input. It is whole, except for a large Bind without session effects. */
	struct message message;
	const char *name;   /* the statement of Parse and Bind; the target of Describe and Close; otherwise NULL */
	const char *portal; /* of Bind and Execute; otherwise NULL */
	const char *text;   /* Query and Parse; for Bind, that of the statement if the pooler has it; otherwise NULL */
	size_t text_len;
	struct shape *shape;         /* Query, Parse, Bind and Execute; NULL if unknown. Borrowed */
	const struct sql_scan *scan; /* see request_scan in query/shape.h */
	bool reads_clock;            /* Parse: a literal such as 'now' is read when the text is parsed */

	struct reach_memo *memo; /* lasts as long as `text`, if the shape's own does not hold for every text */
	uint32_t reach;          /* see catalog_consult */
	const char *substitute;  /* Query and Bind: a text that is to run in place of `text`, or NULL */

	/* Set for a Parse, and for what uses a statement, just before src/prepared sees it. */
	const struct params *settings; /* the client's */
	uint64_t context;              /* identifies the settings under which a text is read now */
	bool context_known;            /* false while a change to them has yet to be confirmed */
};

/* What a feature has done with a request that it was shown. */
enum verdict {
	REQUEST_FORWARD, /* nothing that keeps it from going on as usual */
	REQUEST_TAKEN,   /* sent what is needed and consumed the message, or closed the client */
	REQUEST_WAIT,    /* made the client wait and left the message, which every feature will be shown again */
};

/* Fills in the names and the text from the message. False if it is malformed. */
bool request_parse(struct request *request);

/* Whether it is a Bind, or a Describe or Close of a statement as opposed to a portal. */
static inline bool request_uses_statement(const struct request *request)
{
	uint8_t type = request->message.type;

	return type == 'B' || ((type == 'D' || type == 'C') && request->message.start[MESSAGE_HEADER] == 'S');
}

/* Whether the server ends its reply with a ReadyForQuery, although no Sync follows. */
static inline bool request_stands_alone(const struct request *request)
{
	return request->message.type == 'Q' || request->message.type == 'F';
}
