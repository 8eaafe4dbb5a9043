/* tunnel.h: OpenSSL cannot pass a connection's keys to another process. So an encrypted connection stays here, and the
 * other process gets one end of a pair of Unix sockets, through which its bytes go in the clear.
 * Threads: the worker that made the tunnel, unless noted. Ownership: once started, a tunnel frees itself. */
#pragma once

#include "net/conn.h"

struct tunnel;

/* Gives the other process's end in *fd. NULL without memory or descriptors. */
struct tunnel *tunnel_new(int *fd);
/* Takes the socket of a conn that has TLS, as conn_transplant does. */
void tunnel_start(struct tunnel *tunnel, struct conn *encrypted);
/* Accepts NULL. */
void tunnel_close(struct tunnel *tunnel);
void tunnels_close_all(void);
/* Of all workers. Any thread. */
int tunnel_count(void);
