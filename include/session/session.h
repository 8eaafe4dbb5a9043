/* session.h: makes a client's session state follow it between servers. Threads: the calling worker. */
#pragma once

#include "base/counter.h"
#include "query/params.h"
#include "query/request.h"

struct client;
struct owed;
struct pool;
struct server;

/* Process-wide totals. Any thread may read them. */
#define SESSION_COUNTERS(X) \
	X(restores, "Queries that gave a server a client's settings") \
	X(probes, "Queries that asked a server for its session state") \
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
bool session_matches(const struct server *server, const struct client *client);
/* Gives the linked server the client's settings. `first` is the request that follows, or NULL at login. Returns true if
 * it may follow at once, perhaps right behind the restore. False if it must not: the client is then blocked
 * (client_await_replies) or closed, and this is called again when it goes on. */
bool session_attach(struct client *client, const struct request *first);
/* Whether the request may follow a preface (see link/send.h): a failed transaction stops it, and no timeout of the
 * session is so short that it would be likely to strike the preface. */
bool session_allows_preface(const struct client *client, const struct request *first);
/* Pushes what gives a borrowed server these settings, or with NULL none of any client's. If that fails, the server is
 * closed before any later reply is delivered. */
void session_borrow(struct server *server, const struct params *params);

/* Whether session_request must see every message of the client, and session_reply the replies. */
bool session_is_watching(const struct client *client);
/* Reads a request that is about to be sent, for what it may do to the session. */
enum verdict session_request(struct client *client, struct request *request);
/* For such a request while its server owes replies: has it wait if they bear on how it is read. Call this before
 * anything is sent on the request's behalf, or it would wait for that too, and again at each attempt. */
enum verdict session_hold_back(struct client *client, const struct request *request);
/* For a request that has run, and whose reach has turned out to be more than was known; see catalog_settle. */
void session_review(struct client *client, const struct request *request);
/* While watching: a Query or a Sync has been sent. If that ends the transaction, a probe may go right behind it. */
void session_sent(struct client *client, const struct request *request);
/* While watching: a CommandComplete, ErrorResponse or ReadyForQuery is about to be relayed to the client. */
void session_reply(struct client *client, const struct owed *owed, const struct message *message);
/* A ParameterStatus, also during the server's login. `owed` is the request being answered, or NULL. Returns whether to
 * relay it to server->client. */
bool session_parameter(struct server *server, const struct owed *owed, const char *name, const char *value);

/* Whether a NotificationResponse from the client's server is the client's own. */
bool session_hears_notifications(const struct client *client);

/* The exchange is idle and the pool mode would release the server. False keeps it linked, because the client is pinned
 * or errands were sent; src/relay asks again whenever the exchange is next idle. */
bool session_release(struct client *client);
/* The client is closing while linked to a server whose exchange is idle. Returns false if the server must be closed.
 * May push errands to clean it. */
bool session_abandon(struct client *client);
/* The client is giving up its server, in any way. */
void session_unlink(struct client *client);
/* server_reset_query has been pushed. */
void session_server_reset(struct server *server);

/* Identifies the settings under which the client's Parse would be read now. False while they are in doubt. */
bool session_parse_context(const struct client *client, uint64_t *context);

/* Fills in the request's settings and context. */
void session_describe(const struct client *client, struct request *request);

/* The settings that the client's next query runs under. */
const struct params *session_settings(const struct client *client);
const char *session_application_name(const struct client *client);
const char *session_server_application_name(const struct server *server);
/* What the server's ParameterStatus has said of a setting, or NULL. */
const char *session_server_reports(const struct server *server, const char *name);
/* Whether its client is pinned to it for temporary objects. */
bool session_has_temp_objects(const struct server *server);
/* Whether its open transaction may have changed the role. */
bool session_role_in_doubt(const struct server *server);

/* Why the client keeps its server, such as "temp objects, LISTEN", or NULL. Valid until the thread's next call. */
const char *session_pin_reason(const struct client *client);

/* These three return false without memory. */
bool session_client_init(struct client *client);
bool session_server_init(struct server *server);
bool session_pool_init(struct pool *pool);
void session_client_free(struct client *client);
void session_server_free(struct server *server);
/* Control thread. */
void session_pool_free(struct pool *pool);
