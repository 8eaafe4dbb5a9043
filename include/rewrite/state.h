/* state.h: what rewriting remembers about a client, a server and a database. Only src/rewrite includes this.
 * Threads: the connection's worker. */
#pragma once

#include "link/server.h"

/* These start zeroed. A client has its own from its first request that may be rewritten. */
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

/* False without memory. */
bool rewrite_client_init(struct client *client);
