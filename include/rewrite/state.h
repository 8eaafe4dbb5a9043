/* state.h: what rewriting remembers about a client, a server and a database. Only src/rewrite includes this.
 * Threads: the connection's worker. All start zeroed. */
#pragma once

#include "link/server.h"

/* A client has this from its first request that may be rewritten. */
struct client_rewrite {
	struct rewrite_attempt *attempt; /* its request that is running in rewritten form */
	struct proof *proofs;            /* to be sent when its server is next outside a transaction */
	struct variant *suspect;         /* held: that under which its request failed, until that has run as written */
	struct shape *timed;             /* held: its request that is running as written, to be timed */
	usec_t timed_since;
	bool timed_for_trial; /* that request went as written because its trial chose so */
	bool retrying;        /* the request at the front of its input must go as written */
	uint8_t waits;        /* how often that request has waited for a plan or a proof */
	uint8_t sync_waits;   /* how often it has waited for the messages that follow it */
};

struct server_rewrite {
	struct database_rewrite *in_ddl; /* where the open transaction is counted as changing the schema, or NULL */
	usec_t settings_at;              /* when a setting last changed that the parse context may not show */
	usec_t evicted_at;               /* when a rewritten statement last took another's place in its full cache */
	bool counted;                    /* in its database's `servers` */
	bool changes_settings;           /* the open transaction changed such a setting, and its end may undo that */
};

/* Shared by all workers. */
struct database_rewrite {
	_Atomic usec_t ddl_at, unseen_at; /* see rewrite/changes.h */
	_Atomic int ddl_running;
	_Atomic int servers; /* open connections that have had a request */
};
