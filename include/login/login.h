/* login.h: takes a client from an accepted socket to client_admit. Threads: the client's worker. */
#pragma once

struct client;
struct database;
struct user;

/* The client is CLIENT_LOGIN, in worker->logins, with its conn open and its address and id set. Login sets conn.ops and
 * ends with client_admit, client_fatal or client_close. src/relay applies client_login_timeout, and has counted the
 * client in proxy_state.clients, but enforces no client limit. */
void login_start(struct client *client);
/* Frees client->login and calls off what it waits for. Harmless if it is NULL. */
void login_free(struct client *client);
/* Once for every client that is closed, to give back any place that login has counted it in. src/link itself undoes
 * client->counted, afterwards. */
void login_client_closed(struct client *client);
/* Counts so many clients of another process under the limits, or with a negative number counts them out. Any thread. */
void login_count(struct database *database, struct user *user, int change);
/* Counts in a client that another process has authenticated and not greeted. Returns why it cannot be, or NULL. */
const char *login_count_in(struct client *client);
/* Sends login_notify_message, as part of the greeting. */
void login_notify(struct client *client);
/* For log lines. Until it is authenticated a client has no `database` or `user`, only the names it asked for.
 * These return them, or "(nodb)" and "(nouser)". They accept a client whose `login` is NULL. */
const char *login_database_name(const struct client *client);
const char *login_user_name(const struct client *client);
