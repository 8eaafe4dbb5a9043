/* state.h: what the files of src/console know about one client. Threads: its worker. */
#pragma once

#include "base/hash.h"
#include "console/console.h"
#include "link/client.h"

/* A prepared statement or a portal. */
struct console_object {
	UT_hash_handle hh;
	struct console_request *request; /* owned; a statement uses only its text */
	bool finished;                   /* a portal that has run to its end */
	char name[];
};

struct console_session {
	struct console_object *statements, *portals;
	size_t bytes;                    /* that those take */
	struct console_request *running; /* with the control thread, or waiting for the client to read */
	struct console_object *portal;   /* which owns `running`, or NULL */
	bool executing;                  /* `running` is more than a Describe */
	bool in_transaction;
	bool skipping; /* a message has failed, so all are ignored up to the next Sync */
	bool stalled;  /* `running` waits for the client to read */
	bool canceled;
};

/* request.c */

/* NULL without memory. */
struct console_request *console_request_new(struct client *client, const char *text);
/* Accepts NULL. */
void console_request_free(struct console_request *request);
/* Sends it to the control thread. `done` runs on the worker when it is back, even if the client
 * has been closed. */
void console_request_post(struct console_request *request, void (*done)(struct console_request *request));

/* objects.c */

struct console_object *console_find(struct console_object *table, const char *name);
/* NULL if the client has too many, or without memory. */
struct console_object *console_add(struct client *client, struct console_object **table, const char *name,
                                   const char *text);
/* Accepts NULL. */
void console_remove(struct console_session *session, struct console_object **table, struct console_object *object);
/* Removes all of a table but `spared`, which may be NULL. */
void console_clear(struct console_session *session, struct console_object **table, const struct console_object *spared);
