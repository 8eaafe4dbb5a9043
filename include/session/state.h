/* state.h: what a client and a server each remember about session state. Zeroed means fresh.
 * Threads: the worker that owns the connection. Only src/session includes this. */
#pragma once

#include "base/clock.h"
#include "query/params.h"

enum { APPLICATION_NAME_SIZE = 64 };

struct client_session {
	const struct params *params;   /* the settings that its next query runs under */
	const struct params *login;    /* what RESET goes back to; before the greeting, its startup parameters */
	const struct params *reported; /* what ParameterStatus has told it, apart from application_name */
	uint64_t proven_names; /* a hash of the names in a set that a server has taken from it at the first try */
	char *login_name;      /* its first application_name, once it has had another */
	bool watching;         /* src/relay calls session_request for every message, and session_reply */
	bool named : 1;        /* sent an application_name at startup */
	bool adopted : 1;      /* its startup parameters have been laid over the pool's defaults */
	bool accepted : 1;     /* and a server has had them */
	bool renaming : 1;     /* its own SET application_name, still unanswered, stands in for a restore */
	bool renamed : 1;      /* and has succeeded */
	char application_name[APPLICATION_NAME_SIZE];
};

struct server_session {
	const struct params *params;   /* the settings in force. One that is absent has the server's default */
	const struct params *reported; /* what ParameterStatus has said, apart from application_name */
	struct session_work *work;     /* what must be settled before it is released, or NULL */
	uint32_t surprises;            /* catalog_surprises, when it was last known to be clean */
	uint16_t pinned;               /* what its client keeps it for, as SQL_EFFECT_ flags */
	bool dirty;                    /* may hold state that no client is pinned for */
	bool spent;                    /* has state that nothing can undo, so no other client may have it */
	bool may_have_used_temp;       /* temp_buffers can then no longer be changed */
	bool lacks_set_config;         /* its role may not call that function */
	bool tainted;                  /* may have settings that `params` lacks */
	bool used;                     /* a client has had it */
	bool spoilt;                   /* cannot take the settings of its client, which must try another */
	bool customised;               /* has run a connect_query, so `defaults` may not be what RESET gives */
	bool discarding;               /* one of its splices is a DISCARD ALL */
	uint32_t splices;              /* under way; see session/splice.h */
	char application_name[APPLICATION_NAME_SIZE];
	const struct params *login;    /* `params` as it was after the login and connect_query */
	const struct params *defaults; /* all that ParameterStatus said at login */
	usec_t confirmed;              /* when it last confirmed its pin, or that it is a standby */
};

enum { SPELLINGS_MAX = 8 };

/* From the latest server to log in. pool->lock guards it. */
struct pool_session {
	const struct params *params, *reported;
	usec_t confirmed; /* when a server last said so; 0 if none has */
	struct spelling {
		const struct params *given, *spelt;
	} spellings[SPELLINGS_MAX]; /* recent logins that a server has spelt otherwise, newest first */
	char application_name[APPLICATION_NAME_SIZE];
};
