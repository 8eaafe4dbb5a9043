/* probe.h: while a pool's servers are on a host of second choice, looks now and then whether a better one is back. A
 * probe logs in there and leaves at once. It belongs to no pool's count, and a pool has one at a time. Threads: the
 * calling worker, which owns the probe until it ends or dial_worker_stop is called. */
#pragma once

struct server;

/* Starts one if it is due. The server is logged in, and its origin's rank is not 0. */
void probe_if_due(const struct server *server);
