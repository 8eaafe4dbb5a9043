/* dial.h: takes a server from nothing to server_logged_in or server_login_failed. Threads: the server's worker. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/error.h"
#include "wire/reader.h"

struct config;
struct database;
struct loop;
struct pool;
struct server;

/* The server is SERVER_LOGIN, with a conn that has no socket. Dial sets conn.ops, server->address and backend_pid,
 * gives each ParameterStatus to session_parameter, and applies server_connect_timeout. It may fail before it returns.
 * For a replication connection, server->client is the client. */
void dial_start(struct server *server);
/* The server is being closed before its login has ended: call off everything, and call nothing back. */
void dial_abort(struct server *server);
/* The server's memory is about to be freed. */
void dial_server_free(struct server *server);
/* A logged-in server has reported a parameter, such as in_hot_standby. */
void dial_parameter(struct server *server, const char *name, const char *value);
/* Several times a second, for each logged-in server: retires it if its host has left DNS, changed its role or is no
 * longer the best, and closes it if the database's writes have moved. */
void dial_review(struct server *server);
/* Where a logged-in server came from, and any thread for a database's writer, as bytes for a process that takes over.
 */
void dial_put_server(struct buf *out, const struct server *server);
void dial_read_server(struct reader *in, struct server *server);
void dial_put_database(struct buf *out, const struct database *database);
void dial_read_database(struct reader *in, struct database *database);
/* The worker is closing: ends its probes. */
void dial_worker_stop(void);

/* Control thread: before the workers start, on each new configuration, and after the workers have ended. */
bool dial_init(struct loop *control, const struct config *config, struct error *error);
void dial_configure(const struct config *config);
void dial_shutdown(void);
void dial_pool_free(struct pool *pool);
void dial_database_free(struct database *database);
