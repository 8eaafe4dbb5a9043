/* reply.h: the way from a logged-in server to its client. Threads: the server's worker. */
#pragma once

struct conn;
struct server;

void reply_input(struct conn *conn);
/* Ends everything the server owes as skipped. */
void reply_abandon_all(struct server *server);
