/* listen.h: accepts connections and hands them to the workers. Threads: the control thread. */
#pragma once

#include "base/error.h"
#include "config/settings.h"

struct event_base;

bool listen_start(struct event_base *base, const struct settings *settings, struct error *error);
/* In place of listen_start: takes one socket of the process that is taken over from, also when it fails. */
bool listen_adopt(struct event_base *base, int fd, bool inherited, struct error *error);
void listen_each(void (*visit)(int fd, bool inherited, void *arg), void *arg);
/* Whether the sockets are this process's: it accepts on them, and removes the Unix socket's file at the end. */
void listen_own(bool own);
/* Follows tcp_defer_accept. */
void listen_configure(const struct settings *settings);
/* While suspended, connections wait in the kernel's queue. */
void listen_suspend(bool suspended);
/* The first step in leaving a port that is shared through so_reuseport: handshakes under way still finish here, but no
 * new one starts. Returns whether any such port exists; if so, allow a round trip before listen_close_tcp. */
bool listen_leave_shared_ports(void);
/* Accepts what the kernel has queued, then closes the TCP sockets. */
void listen_close_tcp(void);
/* Closes the rest. Harmless if listen_start failed or never ran. */
void listen_stop(void);
