/* console.h: carries the commands of clients of the database "pgbouncer" to the control thread and back. */
#pragma once

#include "base/buf.h"
#include "net/loop.h"

struct client;

struct console_request {
	struct mail mail;
	struct client *client; /* for the worker only */
	struct loop *home;
	uint64_t client_id;
	bool admin;       /* otherwise a stats user */
	bool close;       /* set to close the client after the reply */
	struct buf reply; /* whole messages; ReadyForQuery is added unless `close` is set */
	char text[];
};

/* Both run on the control thread. */
struct console_handler {
	/* Must lead to console_reply, at once or later. The client's next command waits until then. */
	void (*command)(struct console_request *request);
	/* A client sent a cancel, or left, while its command may still be unanswered. */
	void (*interrupted)(uint64_t client_id, bool left);
};

/* Control thread, before the first client is accepted. */
void console_set_handler(const struct console_handler *handler);
/* Control thread. Takes the request back. */
void console_reply(struct console_request *request);

/* For the client's worker. */
/* Deals with the next message, and returns whether to go on with the one after. */
bool console_input(struct client *client);
/* It has sent a CancelRequest. */
void console_cancel(struct client *client);
void console_client_closed(struct client *client);
