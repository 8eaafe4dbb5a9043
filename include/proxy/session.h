/* session.h: makes a client's session state follow it between servers. Threads: the calling worker. */
#pragma once

#include "base/counter.h"
#include "proxy/request.h"
#include "proxy/session/state.h"

struct owed;
struct pool;

/* Process-wide totals. Any thread may read them. */
#define SESSION_COUNTERS(X) \
	X(restores, "Round trips that gave a server a client's settings") \
	X(probes, "Round trips that asked a server for its session state") \
	X(unreplayable, "Statements whose session state could not follow their client") \
	X(rejected, "Statements refused for the session state they would leave") \
	X(pins, "Times a client was pinned to its server")

struct session_counters {
#define AS_FIELD(name, help) counter_t name;
	SESSION_COUNTERS(AS_FIELD)
#undef AS_FIELD
};
extern struct session_counters session_counters;

enum startup_result { STARTUP_ACCEPTED, STARTUP_NOT_TRACKED, STARTUP_TOO_LARGE };

/* Takes one startup parameter, or one setting from `options`, once client->database, user and is_console are set.
 * The last value wins. What ignore_startup_parameters lists is not tracked, unless PgBouncer would track it. */
enum startup_result session_startup(struct client *client, const char *name, const char *value, bool in_options);

/* A server has logged in and all its ParameterStatus messages have been seen. */
void session_server_ready(struct server *server);
/* Whether an admitted client can be greeted with no server. If not, it gets one, and session_attach, first. */
bool session_can_greet(struct client *client);
/* For the startup packet of a replication client's own server: appends its settings as pairs of strings. */
void session_put_startup(const struct client *client, struct buf *out);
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
void session_borrow(struct server *server, const struct params *params);

enum verdict session_request(struct client *client, struct request *request);
/* While watching: a CommandComplete, ErrorResponse or ReadyForQuery is about to be relayed to the client. */
void session_reply(struct client *client, const struct owed *owed, const struct message *message);
/* A ParameterStatus, also during the server's login. `owed` is the request being answered, or NULL. Returns whether to
 * relay it to server->client. */
bool session_parameter(struct server *server, const struct owed *owed, const char *name, const char *value);

/* Whether a NotificationResponse from the client's server is the client's own. */
bool session_hears_notifications(const struct client *client);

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

/* Why the client keeps its server, such as "temp objects, LISTEN", or NULL. Valid until the thread's next call. */
const char *session_pin_reason(const struct client *client);

void session_client_free(struct client *client);
void session_server_free(struct server *server);
/* Control thread. */
void session_pool_free(struct pool *pool);
