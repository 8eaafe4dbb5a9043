/* session.h: makes a client's session state follow it between servers. Threads: the calling worker. */
#pragma once

#include "proxy/request.h"

struct owed;
struct params;
struct pool;

/* These start zeroed. The first is in every client, so it stays small. */
struct client_session {
	struct params *params;
	bool watching; /* while set, the core calls session_request for every message, and session_reply */
};
struct server_session {
	struct params *params;
};
/* pool->lock guards it. */
struct pool_session {
	struct params *defaults;
};

/* A server has logged in and all its ParameterStatus messages have been seen. */
void session_server_ready(struct server *server);
/* Whether an admitted client can be greeted with no server. If not, it gets one, and session_attach, first. */
bool session_can_greet(struct client *client);
/* Appends the ParameterStatus messages of the login, also for console and replication clients. */
void session_greet(struct client *client);

/* Whether the server has exactly these settings. Used to choose among idle servers, and for batching. */
bool session_matches(const struct server *server, const struct client_session *session);
/* Gives the linked server the client's settings. `first` is the request that follows, or NULL at login. Returns true if
 * it may follow at once. False if it must not: the client is then blocked (client_await_replies) or closed, and this
 * is called again when it goes on. */
bool session_attach(struct client *client, const struct request *first);
/* Pushes what gives a borrowed server these settings, or with NULL none of any client's. If that fails, the server is
 * closed before any later reply is delivered. */
void session_borrow(struct server *server, struct params *params);

enum verdict session_request(struct client *client, struct request *request);
/* While watching: a CommandComplete, ErrorResponse or ReadyForQuery is about to be relayed to the client. */
void session_reply(struct client *client, const struct owed *owed, const struct message *message);
/* A ParameterStatus, also during the server's login. `owed` is the request being answered, or NULL. Returns whether to
 * relay it to server->client. */
bool session_parameter(struct server *server, const struct owed *owed, const char *name, const char *value);

/* The exchange is idle and the pool mode would release the server. False keeps it linked, because the client is pinned
 * or errands were sent; the core asks again whenever the exchange is next idle. */
bool session_release(struct client *client);
/* The client is closing while linked to a server whose exchange is idle. Returns false if the server must be closed.
 * May push errands to clean it. */
bool session_abandon(struct client *client);
/* server_reset_query has been pushed. */
void session_server_reset(struct server *server);

/* Identifies the settings under which the client's Parse would be read now. False while they are in doubt. */
bool session_parse_context(const struct client *client, uint64_t *context);

void session_client_free(struct client *client);
void session_server_free(struct server *server);
/* Control thread. */
void session_pool_free(struct pool *pool);
