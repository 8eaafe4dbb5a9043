/* state.h: what a client and a server each remember about session state. Zeroed means fresh.
 * Threads: the worker that owns the connection. Only proxy/session writes these fields. */
#pragma once

#include "proxy/session/params.h"

enum { APPLICATION_NAME_SIZE = 64 };

struct client_session {
	const struct params *params;      /* the settings that its next query runs under */
	const struct params *login;       /* what RESET goes back to; before the greeting, its startup parameters */
	const struct params *reported;    /* what ParameterStatus has told it, apart from application_name */
	struct sql_statement *statements; /* made by SQL PREPARE */
	char *login_name;                 /* its first application_name, once it has had another */
	uint16_t pinned;                  /* why it keeps its server, or 0 */
	bool watching;                    /* the core calls session_request for every message, and session_reply */
	bool named : 1;                   /* sent an application_name at startup */
	bool renaming : 1;                /* its own SET application_name, still unanswered, stands in for a restore */
	bool rename_failed : 1;
	char application_name[APPLICATION_NAME_SIZE];
};

struct server_session {
	const struct params *params;   /* the settings in force. One that is absent has the server's default */
	const struct params *reported; /* what ParameterStatus has said, apart from application_name */
	struct session_work *work;     /* what must be settled before it is released, or NULL */
	bool tainted;                  /* may have settings that `params` lacks */
	bool used;                     /* a client has had it */
	uint8_t attempts;              /* at the present restore that have failed */
	char application_name[APPLICATION_NAME_SIZE];
	const struct params *login;       /* `params` as it was after the login and connect_query */
	const struct params *defaults;    /* all that ParameterStatus said at login */
	const struct params *target;      /* of the restore under way */
	struct sql_statement *statements; /* that SQL PREPARE has left there */
};

/* From the latest server to log in. pool->lock guards it. */
struct pool_session {
	const struct params *params, *reported;
	char application_name[APPLICATION_NAME_SIZE];
};
