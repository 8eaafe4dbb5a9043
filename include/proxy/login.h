/* login.h: takes a client from an accepted socket to client_admit. Threads: the client's worker. */
#pragma once

#include "auth/keys.h"

struct client;
struct config_database;
struct login;
struct pool;

/* What a server's login can be answered with. */
struct server_secret {
	char *secret;  /* of any kind in auth/secret.h, or NULL */
	bool has_keys; /* a client's login has revealed the keys of this SCRAM secret */
	struct scram_credential scram;
};

/* What logins have learnt that the pool's servers need to log in. Starts zeroed; pool->lock guards it. */
struct pool_login {
	struct server_secret learnt;
	bool typed; /* it is a password that PAM or LDAP accepted, which beats auth_file */
};

/* The client is CLIENT_LOGIN, in worker->logins, with its conn open and its address and id set. Login sets conn.ops and
 * ends with client_admit, client_fatal or client_close. The core applies client_login_timeout, and has counted the
 * client in proxy_state.clients, but enforces no client limit. */
void login_start(struct client *client);
/* Frees client->login and calls off what it waits for. The core calls it when it is not NULL, at admit and at close. */
void login_free(struct client *client);
/* Once for every client that is closed, to give back any place that login has counted it in. The core itself undoes
 * client->counted, afterwards. */
void login_client_closed(struct client *client);
/* For log lines. Until it is authenticated a client has no `database` or `user`, only the names it asked for.
 * These return them, or "(nodb)" and "(nouser)". They accept a client whose `login` is NULL. */
const char *login_database_name(const struct client *client);
const char *login_user_name(const struct client *client);

/* Copies the secret of pool->user: from the database's entry, auth_file, or the latest login (auth_query, PAM, LDAP).
 * False without memory. Call server_secret_free either way. */
bool login_server_secret(struct pool *pool, const struct config_database *entry, struct server_secret *out);
void server_secret_free(struct server_secret *secret);
/* Control thread. */
void login_pool_free(struct pool *pool);
