/* tally.h: counts each statement. Threads: the calling worker, unless noted. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

struct client;
struct config;
struct error;
struct message;
struct owed;
struct request;
struct server;
struct shape;
struct shard;

/* Whether anything needs to know how long the pool's statements take. */
bool tally_times(const struct shard *shard);

/* A Query, Parse or Bind has come to the front of the client's input. */
void tally_note_text(struct client *client, const struct request *request);
/* A request of the client's has been pushed, with owed->sent and bytes set. Sets owed->shape, held, where it wants the
 * two calls below. src/relay drops that hold. A Parse always keeps its shape. */
void tally_sent(struct client *client, struct owed *owed, const struct request *request);
/* CommandComplete, EmptyQueryResponse, PortalSuspended, ErrorResponse or ReadyForQuery is being relayed for a request
 * of the client's. server->client may be NULL. server->reply includes the message. */
void tally_reply(struct server *server, struct owed *owed, const struct message *message);
/* An entry with a shape has left the exchange; see its OWED_FAILED and OWED_SKIPPED flags. */
void tally_finished(struct server *server, const struct owed *owed);
/* The pooler has carried out a statement itself. The sizes are those of the client's messages and of the reply. */
void tally_answered(struct client *client, struct shape *shape, size_t received, size_t sent);
/* Counts a failed call that never reached a server, with the time that it had been queued. Accepts a NULL shape. */
void tally_refused(struct client *client, struct shape *shape, const char *sqlstate);
/* When the server last came to the end of a statement. */
usec_t tally_last_end(const struct server *server);

/* server->client is giving up the server, which may be closing. Afterwards the server holds no shape. */
void tally_unlink(struct server *server);
/* The same for a shared server whose last client has left it. */
void tally_forget(struct server *server);
/* A shared server is closing. Counts as lost the request of server->client, which starts at this place in the exchange,
 * and returns where the next client's starts. */
uint32_t tally_abandon_turn(struct server *server, uint32_t first);

/* False without memory. */
bool tally_server_init(struct server *server);
void tally_server_free(struct server *server);
void tally_client_free(struct client *client);
void tally_shape_free(struct shape *shape);

/* On each worker: first; about five times a second; when nothing more may be posted to other threads; and last. */
bool tally_worker_start(void);
void tally_worker_tick(void);
void tally_worker_close(void);
void tally_worker_stop(void);

/* Control thread: before the workers start; when all connections are closed but the workers still run; and after they
 * have ended. */
bool tally_init(const struct config *config, struct error *error);
void tally_close(void);
void tally_free(void);
