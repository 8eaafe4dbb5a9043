/* http.h: the HTTP front end. Threads: the control thread. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct event_base;
struct evhttp;
struct evhttp_connection;

/* Does nothing while http_listen is empty. http_stop undoes even a start that failed. */
bool http_start(struct event_base *base, bool (*shutting_down)(void), struct error *error);
void http_stop(void);

/* http_listener.c: sockets, TLS and the limits on connections. */

bool http_listen(struct event_base *base, struct evhttp *http, struct error *error);
/* Counts a request as a sign of life. False if the connection must not be served. */
bool http_connection_used(struct evhttp_connection *connection);
/* Call after evhttp_free. */
void http_unlisten(void);

/* metrics.c: Prometheus' text format. Call from tally_collect's callback. */
void metrics_write(struct buf *out, bool with_query_text);
/* The part that metrics_queries.c writes. */
void metrics_write_queries(struct buf *out, bool with_query_text);

/* page.c: the files of the page. */

struct page_file {
	const char *path, *content_type, *text;
};

const struct page_file *page_find(const char *path);
