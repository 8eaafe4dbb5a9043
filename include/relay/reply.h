/* reply.h: the way from a logged-in server to its client. Threads: the server's worker. */
#pragma once

struct conn;
struct message;
struct owed;
struct server;

/* These three are a server's conn_ops. */
void reply_input(struct conn *conn);
void reply_lost(struct conn *conn, const char *why);
void reply_drained(struct conn *conn);

/* See errand_relay in link/send.h. */
void reply_relay(struct server *server, struct owed *owed, const struct message *message);
/* Ends everything the server owes as skipped. */
void reply_abandon_all(struct server *server);
