/* credentials.h: what a pool keeps of its clients' logins, for the logins of its servers. Threads: any worker. */
#pragma once

#include "auth/keys.h"

struct config_database;
struct pool;

/* What a server's login can be answered with. */
struct server_secret {
	char *secret;  /* of any kind in auth/secret.h, or NULL */
	bool has_keys; /* a client's login has revealed the keys of this SCRAM secret */
	struct scram_credential scram;
};

/* Starts zeroed; pool->lock guards it. */
struct pool_credentials {
	struct server_secret learnt;
	bool typed; /* it is a password that PAM or LDAP accepted, which beats auth_file */
};

/* Keeps what a client has proved, taking proven->secret if it is new. */
void pool_learn_secret(struct pool *pool, struct server_secret *proven, bool typed);
/* Copies the secret of pool->user: from the database's entry, auth_file, or the latest login (auth_query, PAM, LDAP).
 * False without memory. Call server_secret_free either way. */
bool pool_server_secret(struct pool *pool, const struct config_database *entry, struct server_secret *out);
void server_secret_free(struct server_secret *secret);
