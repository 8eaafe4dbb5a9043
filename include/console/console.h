/* console.h: speaks the protocol with the clients of the database "pgbouncer", and carries their commands to the
 * control thread and the answers back. A long answer comes in parts, each of which is asked for when the client has
 * room. Ownership: a request belongs to the control thread from the handler's call until console_reply. */
#pragma once

#include "base/buf.h"
#include "net/loop.h"
#include "sql/lexer.h"
#include "wire/reader.h"

struct client;

enum console_outcome {
	CONSOLE_DONE,
	CONSOLE_MORE,      /* the request is to come again for the next part of its answer */
	CONSOLE_SUSPENDED, /* it has had all the rows that it wanted for now */
	CONSOLE_FAILED,    /* the reply ends in an error */
	CONSOLE_CLOSE,     /* the client is to be closed after the reply */
};

/* A Query, a portal, or the Describe of a statement. */
struct console_request {
	/* What is asked. */
	uint64_t client_id;
	const char *user;
	bool admin;         /* otherwise a stats user */
	bool simple;        /* it is a Query, which may hold several statements */
	bool describe;      /* a RowDescription is wanted; otherwise than for a Query, so is a NoData */
	size_t rows_wanted; /* 0 if it is only to be described */
	struct buf formats; /* a byte for each result format of the Bind */

	/* The answer. */
	struct buf reply; /* whole messages, without PortalSuspended and ReadyForQuery */
	enum console_outcome outcome;
	bool in_transaction; /* as the client is to be told; the handler may change it */
	bool deallocates;
	char statement[SQL_NAME_SIZE]; /* the one that it deallocates, or "" for all */

	/* For the handler. */
	size_t next_statement; /* where it starts in the text, or 0 */
	void *unsent;          /* the rest of an answer */

	/* For src/console. */
	struct mail mail;
	struct client *client;
	struct loop *home;
	void (*done)(struct console_request *request);
	char text[];
};

/* All run on the control thread. */
struct console_handler {
	/* Must lead to console_reply, at once or later. The client's next message waits until then. */
	void (*command)(struct console_request *request);
	/* Nobody will ask for this rest of an answer. */
	void (*discard)(void *unsent);
	/* A client sent a cancel, or left, while its command may still be unanswered. */
	void (*interrupted)(uint64_t client_id, bool left);
};

/* Control thread, before the first client is accepted. */
void console_set_handler(const struct console_handler *handler);
/* Control thread. Takes the request back. */
void console_reply(struct console_request *request, enum console_outcome outcome);

/* For the client's worker. */
/* Deals with the next message, and returns whether to go on with the one after. */
bool console_input(struct client *client);
/* The socket has taken all of the client's output. */
void console_drained(struct client *client);
/* For a process that takes over; see doc/handover.md. */
bool console_is_at_rest(const struct client *client);
void console_put_client(struct buf *out, const struct client *client);
void console_read_client(struct reader *in, struct client *client);
void console_cancel(struct client *client);
void console_client_closed(struct client *client);
void console_client_free(struct client *client);
