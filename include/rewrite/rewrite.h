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
bool rewrite_awaits_sync(struct client *client);
/* For a Query, or an unnamed Parse or Bind, in a pool with auto_prepare on. It may look further into the client's
 * input. With REQUEST_WAIT the request is running in rewritten form, or awaits a plan or a proof. Its messages are
 * later either consumed, or left to be shown again. In a batch it sends at most one Sync, as its last request. */
enum verdict rewrite_request(struct client *client, struct request *request);
/* The client is giving up its server, perhaps with requests still owed. */
void rewrite_unlink(struct client *client);
/* Every CommandComplete and ReadyForQuery relayed in any pool, for noticing DDL. */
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
