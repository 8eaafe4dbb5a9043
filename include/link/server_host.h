/* server_host.h: which host a server's login has got to, for max_host_connections and SHOW HOSTS.
 * Threads: the server's worker. */
#pragma once

#include <stdbool.h>

struct config_host;
struct server;

/* Call before connecting to each host. False if that one is full: server_login_failed then leaves the pool's waiters in
 * their queue, whatever its text. */
bool server_host_enter(struct server *server, const struct config_host *named);
/* Call for each attempt that fails. `sqlstate` and `routine` are fields of the server's error, or empty. A server that
 * has too many connections, of which some may be the pooler's, counts as a full host. */
void server_host_failed(struct server *server, const char *sqlstate, const char *routine, const char *text);
void server_host_role(struct server *server, bool standby);
