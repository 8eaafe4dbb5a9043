/* http.h: the HTTP front end. Threads: the control thread. */
#pragma once

#include "base/error.h"

struct event_base;
struct evhttp;
struct evhttp_connection;

/* Does nothing while http_listen is empty. http_stop undoes even a start that failed. */
bool http_start(struct event_base *base, bool (*shutting_down)(void), struct error *error);
void http_stop(void);
/* Before http_start: has it use this listening socket, which it takes, instead of opening one. */
void http_adopt_socket(int fd);
/* The listening socket, or -1. */
int http_socket(void);
/* While suspended, new connections wait in the kernel's queue. */
void http_suspend(bool suspended);

/* http_listener.c: sockets, TLS and the limits on connections. */

/* `closed` is told of each connection that libevent is about to free. */
bool http_listen(struct event_base *base, struct evhttp *http, void (*closed)(struct evhttp_connection *connection),
                 struct error *error);
/* Counts a request as a sign of life. False if the connection must not be served. */
bool http_connection_used(struct evhttp_connection *connection);
/* Call after evhttp_free. */
void http_unlisten(void);
