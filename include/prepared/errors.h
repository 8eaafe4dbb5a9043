/* errors.h: the errors about prepared statements that the pooler makes, and those that it changes.
 * Threads: the client's worker. */
#pragma once

#include "prepared/state.h"

#define CHANGED_TEXT "cached plan must not change result type"

/* These append an ErrorResponse. */
void build_changed_error(struct buf *out);
void build_misread_error(struct buf *out);
/* Fails the request with: prepared statement "NAME" PROBLEM. */
void refuse_name(struct client *client, const struct request *request, const char *name, const char *sqlstate,
                 const char *problem);
void refuse_one_too_many(struct client *client, const struct request *request, const char *name);
/* The request for which the server is being made ready is to get this error, unless it has one already. */
void refuse_waiting_request(struct server *server, const struct message *error);
/* For a request that must follow the replies so far. While the server waits for COPY data, it can neither wait nor
 * pass, and PostgreSQL does not allow it either: the client is closed. */
enum verdict await_replies(struct client *client, const struct request *request);
