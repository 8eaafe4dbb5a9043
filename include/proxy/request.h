/* request.h: a client's message on its way to the server, as the features that may step in see it.
 * For each message of a linked client the core calls, in this order:
 *   tally_inspect    Query and Parse: what the text is
 *   session_attach   the first message after a checkout
 *   session_request  where the shape has session effects, the session code is watching, or SQL PREPARE has made names
 *   rewrite_request  Query and unnamed Parse, where auto_prepare is on
 * and then forwards it. A message that was told to wait goes through all of these again. */
#pragma once

#include "wire/reader.h"

struct client;
struct server;
struct shape;
struct sql_scan;

struct request {
	/* At the front of client->conn.in. Whole, except a large Bind, which is whole only where it has session
	 * effects. */
	struct message message;
	const char *name;   /* the statement of Parse and Bind; the target of Describe and Close; otherwise NULL */
	const char *portal; /* of Bind and Execute; otherwise NULL */
	const char *text;   /* Query and Parse; for Bind, that of the statement if the pooler has it; otherwise NULL */
	size_t text_len;
	struct shape *shape;         /* Query, Parse, Bind and Execute; NULL if unknown. Borrowed */
	const struct sql_scan *scan; /* Query and Parse; valid until the next tally_inspect; may be NULL */
	bool reads_clock;            /* Parse: a literal such as 'now' is read when the text is parsed */
};

enum verdict {
	REQUEST_FORWARD, /* go on as usual */
	REQUEST_TAKEN,   /* the hook has sent what is needed and called client_consume, or has closed the client */
	REQUEST_WAIT,    /* the hook has blocked the client and left the message where it is */
};

/* Between the files of the core. */
void request_input(struct client *client);
/* Deals with the next message of a client that may send one. Returns whether to go on with the one after. */
bool request_step(struct client *client);
/* As request_step, for a linked client's message that has been parsed and inspected. */
bool request_forward(struct client *client, struct request *request);
/* Fills in the request from a message; false if the message is malformed. */
bool request_parse(struct request *request);
/* Reads the message at `offset` of the client's input, which stays as it is. Its type is 0 unless it is whole,
 * well-formed and no larger than `limit`. */
struct request request_peek(const struct client *client, size_t offset, size_t limit);
/* Whether it is an Execute with no limit on its rows. */
bool request_fetches_all(const struct request *request);
/* Sets the shape, and the text, of a Bind or an Execute. */
void request_identify(struct client *client, struct request *request);
/* Fails a request that is on no server. Unless it `ends_batch`, what follows is dropped up to the Sync. */
void request_answer_canceled(struct client *client, bool ends_batch);
/* Streams the message at the front of the client's input, from byte `skip` on, to the server.
 * Pointers into the input end here. */
void request_pass(struct client *client, const struct message *message, size_t skip);
/* Discards that message instead. Returns true. */
bool request_drop(struct client *client, const struct message *message);
/* Records a client's request, before its bytes are written. */
struct owed *request_expect(struct client *client, const struct request *request);
