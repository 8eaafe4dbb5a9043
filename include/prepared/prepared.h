/* prepared.h: a client's prepared statements, which follow it from server to server and mean the same on each.
 * Threads: the client's worker.
 *
 * A server has statements under two kinds of name. A Bind or a Describe uses a copy under a name of the pooler's, which
 * clients share (cache.h). SQL text cannot be given another name, so for it a statement is first put on the server
 * under the client's own (aliases.h).
 *
 * 1. A message may rely on an unanswered change to a name only within the same batch, where an error skips both.
 *    Otherwise the client waits for the replies.
 * 2. A client's Parse really reaches a server, and it never runs a copy older than that Parse, so a fresh Parse sees
 *    the schema as it is. The one exception is prepared_answer_locally.
 * 3. A client runs only a copy that has the signature of its own statement. A server keeps a copy's signature for as
 *    long as the copy lasts, so each is checked once, when it is made.
 * 4. Clients share a copy only while they have the same context, since the server may read and plan it again at any
 *    use, under the settings of that moment.
 * 5. A request that is to fail does so on the server, so that the transaction fails as it should. */
#pragma once

#include "query/catalog.h"
#include "query/names.h"
#include "query/shape.h"
#include "sql/effects.h"
#include "wire/exchange.h"

struct client;
struct server;

/* False without memory. */
bool prepared_server_init(struct server *server);
void prepared_server_free(struct server *server);
/* The statements that the server has under the pooler's names. */
const struct statement_cache *prepared_cache(const struct server *server);

/* Records that the client's unnamed statement is now this Parse, which was not sent as it is. */
void prepared_note_unnamed(struct client *client, const struct request *parse);

/* Makes sure that the server has the statement, under statement->name, from a Parse sent at `since` or later, for the
 * requests that follow in this batch. It may push Close and Parse; their replies go to `errand`, or with NULL only
 * their errors go to the client. Returns whether it sent a Parse. */
bool prepared_ensure(struct server *server, struct statement *statement, usec_t since, struct errand *errand);
/* Whether prepared_ensure would send nothing. */
bool prepared_ready(const struct server *server, const struct statement *statement, usec_t since);
/* Makes the next prepared_ensure parse it again. */
void prepared_distrust(struct server *server, const struct statement *statement);
/* The server is found to have lost a statement, and may have lost others. */
void prepared_server_lost_all(struct server *server);

/* The rest is for src/relay, in the order of a request's way. Requests must have their settings and context. */

/* Answers Parse and Sync without a server, when none is free and the pool's servers have accepted that statement.
 * A driver that blocks in its prepare call would otherwise wait for the servers held by its own other connections. */
bool prepared_answer_locally(struct client *client, const struct request *parse);
/* Whether this Bind would go to this server alone, with nothing before it and nothing to wait for. */
bool prepared_is_settled(const struct client *client, const struct server *server, const struct request *bind);

/* Whether SQL that the request runs may use statements by name, or list them. */
static inline bool prepared_concerns(const struct request *request)
{
	return request->shape && (request->shape->effects | request->reach) &
	                                 (SQL_EFFECT_PREPARED | SQL_EFFECT_LISTS | SQL_EFFECT_BLOCK | CATALOG_DYNAMIC);
}

/* Whether code that used names unforeseen could find another client's statement, or miss one of this client's. */
bool prepared_could_mislead(const struct client *client);
/* For a request that prepared_concerns: makes its names mean on the server what they mean to the client. */
enum verdict prepared_align(struct client *client, const struct request *request);
/* Forwards a Parse, a Bind, or a Describe or a Close. */
enum verdict prepared_request(struct client *client, struct request *request);
/* A simple query has been pushed; it destroys the unnamed statement. */
void prepared_on_query(struct client *client, struct owed *owed);
/* A request that prepared_concerns has been pushed. */
void prepared_sent(struct client *client, struct owed *owed, const struct request *request);

/* These three take a reply that is about to be relayed to the server's client. */
/* Any but an error, to a request with a `definition`. */
void prepared_described(struct server *server, const struct owed *owed, const struct message *reply);
/* A CommandComplete, to a request with OWED_CHANGES_NAMES. */
void prepared_completed(struct server *server);
/* An error, to a request with OWED_USES_NAMES or a `name`. This one also does the relaying. */
void prepared_relay_error(struct server *server, const struct owed *owed, const struct message *error);
/* For a request with OWED_CHANGES_NAMES, a `name`, a `statement` or a `definition`. */
void prepared_finished(struct server *server, const struct owed *owed);
/* Drops what such a request holds, once its errand has seen it too. */
void prepared_release(const struct owed *owed);
/* The server has run DEALLOCATE ALL or DISCARD ALL. */
void prepared_server_emptied(struct server *server);

/* For a request that has run, and turns out to be one that prepared_concerns. */
void prepared_review(struct client *client, const struct request *request);
/* The client's server owes nothing and has no batch open. Returns true if it has been sent questions about what the
 * client's SQL has prepared. */
bool prepared_survey(struct client *client);
/* Whether the pooler knows all of the server's names. */
bool prepared_is_surveyed(const struct server *server);
/* The client is leaving a server that goes on: what it sent there to change its unnamed statement has failed. */
void prepared_abandon_unnamed(struct client *client);
