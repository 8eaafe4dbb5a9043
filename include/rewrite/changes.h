/* changes.h: the changes of schema and settings that the pooler can see. Threads: the server's worker.
 * A statement's guard catches every change, seen or not, but only by failing. Inside a transaction block the client
 * would get that failure, so what can be seen is avoided beforehand. */
#pragma once

#include "link/server.h"

/* A request of this shape is about to be sent. */
void changes_on_request(struct server *server, const struct shape *shape);
void changes_on_complete(struct server *server, const struct owed *owed, const struct message *command_complete);
/* The ReadyForQuery for the head of the server's exchange is being relayed. */
void changes_on_ready(struct server *server);
void changes_on_unlink(struct server *server);
/* A statement has turned out to be out of date, so the schema has changed unseen. */
void changes_note_unseen(struct server *server);

/* As session_parse_context, for use together with changes_session. */
bool changes_context(const struct client *client, uint64_t *context);
/* 0, unless names may mean something in this server's session that the parse context does not show: it has temporary
 * objects, or settings that are not tracked. Then it is a number for that session as it is now. */
int64_t changes_session(const struct server *server);

/* When a transaction with DDL last ended in the client's database, or its last server went. */
usec_t changes_last_ddl(const struct client *client);
/* The later of that and the last changes_note_unseen. */
usec_t changes_last(const struct client *client);
/* A number that stays the same for as long as no change of schema is noticed. */
uint64_t changes_schema_id(const struct client *client);
/* Whether DDL is running in the client's database, or its own transaction may have changed what a name means. */
bool changes_under_way(const struct client *client);
