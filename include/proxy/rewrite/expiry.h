/* expiry.h: how long a statement on a server, and a proof, may be trusted. Threads: the server's worker.
 * PostgreSQL plans a statement again when the schema changes, but keeps the parameter types that it once inferred,
 * refuses to change the result's columns, and does not notice a new object earlier in the search path. */
#pragma once

#include "proxy/rewrite/variant.h"
#include "proxy/server.h"

/* The server's open transaction changes the schema, or is about to. */
void expiry_begin_ddl(struct server *server);
void expiry_on_complete(struct server *server, const struct owed *owed, const struct message *command_complete);
/* The server is outside a transaction, or gone. */
void expiry_on_idle(struct server *server);

usec_t expiry_last_ddl(const struct client *client);
/* Whether DDL that is under way rules the variant out for now. */
bool expiry_suspends(const struct client *client, const struct variant *variant);
/* The oldest copy of the variant's statement that the client's next request may use. */
usec_t expiry_since(const struct client *client, const struct variant *variant);

enum proof_age { PROOF_FRESH, PROOF_DUE, PROOF_VOID };
enum proof_age expiry_of_proof(const struct client *client, const struct variant *variant);
