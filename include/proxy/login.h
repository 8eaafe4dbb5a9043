/* login.h: takes a client from an accepted socket to client_admit. Threads: the client's worker. */
#pragma once

struct client;
struct login;
struct pool;

/* What logins have learnt that the pool's servers need to log in. Starts zeroed; pool->lock guards it. */
struct pool_login {
	struct credentials *credentials;
};

/* The client is CLIENT_LOGIN, in worker->logins, with its conn open and its address and id set. Login sets conn.ops and
 * ends with client_admit, client_fatal or client_close. The core applies client_login_timeout, and has counted the
 * client in proxy_state.clients, but enforces no client limit. */
void login_start(struct client *client);
/* Frees client->login and calls off what it waits for. The core calls it when it is not NULL, at admit and at close. */
void login_free(struct client *client);
/* Once for every client that is closed, to give back any place that login has counted it in. The core itself undoes
 * client->counted. */
void login_client_closed(struct client *client);
/* Control thread. */
void login_pool_free(struct pool *pool);
