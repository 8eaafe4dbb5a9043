/* prepared.h: a client's protocol-level statements, which follow it from server to server.
 * Threads: the client's worker.
 *
 * 1. A message may rely on an unanswered change to a name only within the same batch, where an error skips both.
 *    Otherwise the client waits for the replies.
 * 2. A client's Parse really reaches a server, and it is never bound to a copy older than that Parse, so a fresh Parse
 *    sees the schema as it is. The one exception is prepared_answer_locally.
 * 3. Errors for a duplicate or unknown name come from the server, so that the transaction fails as it should. */
#pragma once

#include "query/names.h"
#include "wire/exchange.h"

struct client;
struct server;

/* False without memory. */
bool prepared_server_init(struct server *server);
void prepared_server_free(struct server *server);
void prepared_client_free(struct client *client);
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

/* The rest is for src/relay. */
/* Forwards a Parse, a Bind, or a Describe or Close of a statement. */
enum verdict prepared_request(struct client *client, struct request *request);
/* A simple query has been pushed; it destroys the unnamed statement. */
void prepared_on_query(struct client *client, struct owed *owed);
void prepared_finished(struct server *server, const struct owed *owed);
/* Answers Parse and Sync without a server, when none is free and some server has accepted that statement before.
 * A driver that blocks in its prepare call would otherwise wait for the servers held by its own other connections. */
bool prepared_answer_locally(struct client *client, const struct request *parse);
/* Relays an error with the client's name for the statement in place of the server's. */
void prepared_relay_error(struct server *server, const struct owed *owed, const struct message *error);
/* Whether a Bind of this name would go to this server alone, with nothing before it and nothing to wait for. */
bool prepared_is_settled(const struct client *client, const struct server *server, const char *name);
/* Whether SQL PREPARE has made any name, for the client or on its server. */
bool prepared_has_sql_statements(const struct client *client);
/* The server has run DEALLOCATE ALL or DISCARD ALL. */
void prepared_server_emptied(struct server *server);
/* It is found to have lost a statement, and may have lost others. */
void prepared_server_lost_all(struct server *server);
/* The client is leaving a server that goes on: what it sent there to change its unnamed statement has failed. */
void prepared_abandon_unnamed(struct client *client);
