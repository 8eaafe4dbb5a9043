/* state.h: what a client and a server each remember about session state. Zeroed means fresh.
 * Threads: the worker that owns the connection. Only proxy/session writes these fields. */
#pragma once

#include "proxy/session/params.h"

enum { APPLICATION_NAME_SIZE = 64 };

struct client_session {
	const struct params *params;      /* the settings that its next query runs under */
	const struct params *login;       /* what RESET goes back to */
	const struct params *reported;    /* what ParameterStatus has told it */
	struct sql_statement *statements; /* made by SQL PREPARE */
	char application_name[APPLICATION_NAME_SIZE];
	uint16_t pinned; /* why it keeps its server, or 0 */
};

struct server_session {
	const struct params *params;   /* the settings in force */
	const struct params *login;    /* those that it started with */
	const struct params *reported; /* what its ParameterStatus messages have said */
	const struct params *defaults; /* what they said at login */
	struct sql_statement *statements;
	struct session_work *busy; /* not NULL while something must be settled before it is released */
	char application_name[APPLICATION_NAME_SIZE];
};
