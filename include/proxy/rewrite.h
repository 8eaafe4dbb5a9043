/* rewrite.h: turns simple queries into prepared statements. Threads: the calling worker. */
#pragma once

#include <stdatomic.h>

#include "proxy/request.h"

struct owed;

/* These start zeroed. The first is in every client, so it stays small. */
struct client_rewrite {
	struct rewrite_attempt *attempt; /* its request that is running in rewritten form */
	struct proof *proofs;            /* to be sent when its server is next outside a transaction */
	struct shape *timed;             /* held: its request that is running as it was written, to be timed */
	bool retrying;                   /* the request at the front of its input must go as it was written */
	uint8_t waits;                   /* how often that request has waited for a plan or a proof */
	uint8_t gatherings;              /* how often it has waited for the messages that follow it */
};
struct server_rewrite {
	struct database_rewrite *in_ddl; /* where the open transaction is counted as changing the schema, or NULL */
	int64_t settings_at;             /* when a setting last changed that the parse context may not show */
	int64_t timed_since;             /* when its client's `timed` request was sent */
	bool sampled;                    /* whether that went as written at the watch's wish */
	uint8_t turned_away;             /* statements, for want of room in its cache */
	bool counted;                    /* in its database's `servers` */
	bool changes_settings;           /* the open transaction changed such a setting, and its end may undo that */
};
/* Shared by all workers. */
struct database_rewrite {
	_Atomic int64_t ddl_at; /* when a transaction with DDL last ended, or the last server went */
	_Atomic int ddl_running;
	_Atomic int servers; /* open connections that have had a request */
};

/* For an unnamed Parse that starts a request: whether to leave it for a moment, since its Sync has yet to arrive. The
 * client's input is then looked at again. */
bool rewrite_gathers(struct client *client);
/* Called for a Query, or an unnamed Parse or Bind, when auto_prepare is on for the pool; it may look further into the
 * client's input. To retry, push the rewritten requests with an errand, block the client and return REQUEST_WAIT; later
 * either client_consume the message or leave it, and unblock. The client counts as running until errand_relay passes on
 * a ReadyForQuery. A blocked client's server is released as soon as the exchange is idle, like any other. With
 * client->riding, other clients' requests may be owed before and after this one's, outside any transaction; the last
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
void rewrite_client_free(struct client *client);
void rewrite_server_free(struct server *server);
