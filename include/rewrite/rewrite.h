/* rewrite.h: turns simple queries into prepared statements. Threads: the calling worker.
 * Apart from making and freeing its state, none of this is called until some pool has had auto_prepare on. */
#pragma once

#include "query/request.h"

struct client;
struct database;
struct owed;
struct server;

/* For an unnamed Parse that starts a request: whether to leave it for a moment, since its Sync has yet to arrive. The
 * client's input is then looked at again. */
bool rewrite_gathers(struct client *client);
/* Called for a Query, or an unnamed Parse or Bind, when auto_prepare is on for the pool; it may look further into the
 * client's input. To retry, push the rewritten requests with an errand, block the client and return REQUEST_WAIT; later
 * either client_consume the message or leave it, and unblock. The client counts as running until errand_relay passes on
 * a ReadyForQuery. A blocked client's server is released as soon as the exchange is idle, like any other. With
 * LINK_BATCHED, other clients' requests may be owed before and after this one's, outside any transaction; the last
 * request pushed must be the only Sync, and server->client is this client only while its own replies arrive. A riding
 * client that leaves or is cancelled is taken out of the batch; its errands then run with server->client NULL.
 */
enum verdict rewrite_request(struct client *client, struct request *request);
/* The client is giving up its server, perhaps with requests still owed. */
void rewrite_unlink(struct client *client);
/* Every CommandComplete and ReadyForQuery relayed in any pool, for noticing DDL. Keep the common case to one test. */
void rewrite_reply(struct server *server, const struct owed *owed, const struct message *message);
/* Whether the server would be idle but for proofs, which need no client. */
bool rewrite_only_proving(const struct server *server);

/* These two return false without memory. */
bool rewrite_server_init(struct server *server);
bool rewrite_database_init(struct database *database);
void rewrite_database_free(struct database *database);
void rewrite_shape_free(struct shape *shape);
void rewrite_client_free(struct client *client);
void rewrite_server_free(struct server *server);
