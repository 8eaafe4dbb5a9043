/* expiry.h: how long a statement on a server, and a proof, may be trusted. Threads: the server's worker.
 * PostgreSQL plans a statement again when the schema changes, but keeps the parameter types that it once inferred,
 * refuses to change the result's columns, and does not notice a new object earlier in the search path. */
#pragma once

#include "link/server.h"
#include "rewrite/variant.h"

/* A request of this shape is about to be sent. */
void expiry_on_request(struct server *server, const struct shape *shape);
void expiry_on_complete(struct server *server, const struct owed *owed, const struct message *command_complete);
/* The ReadyForQuery for the head of the server's exchange is being relayed. */
void expiry_on_ready(struct server *server);
void expiry_on_unlink(struct server *server);

/* As session_parse_context, for use together with expiry_session. */
bool expiry_context(const struct client *client, uint64_t *context);
/* 0, unless names may mean something in this server's session that the parse context does not show: it has temporary
 * objects, or settings that are not tracked. Then it is a number for that session as it is now. */
int64_t expiry_session(const struct server *server);
usec_t expiry_last_ddl(const struct client *client);
/* Whether DDL that is under way rules the variant out for now. */
bool expiry_suspends(const struct client *client, const struct variant *variant);
/* The oldest copy of the variant's statement that the client's next request may use. */
usec_t expiry_since(const struct client *client, const struct variant *variant);

/* Whether a copy that was parsed then is too old for any variant. */
bool expiry_outlived(usec_t parsed);

/* Whether a proof that is sent now must also ask the catalog. */
bool expiry_wants_catalog(const struct client *client, const struct variant *variant);

enum proof_age { PROOF_FRESH, PROOF_DUE, PROOF_VOID };
enum proof_age expiry_of_proof(const struct client *client, const struct variant *variant);
