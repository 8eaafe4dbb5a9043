/* events.h: what happens to clients and servers that the layers above must act on. The table is handed down once,
 * before the workers start. Threads: the connection's worker. */
#pragma once

#include <stdbool.h>

struct client;
struct conn_ops;
struct message;
struct owed;
struct request;
struct server;
struct shape;

struct link_events {
	/* What reads an admitted client and a logged-in server. */
	const struct conn_ops *client_ops, *server_ops;

	/* It has been allocated. False without memory. */
	bool (*client_made)(struct client *client);
	/* It has an open socket. Must start its login, or close it. */
	void (*client_accepted)(struct client *client);
	/* For log lines: the names that a client asked for, before it is known who it is. */
	const char *(*asked_database)(const struct client *client);
	const char *(*asked_user)(const struct client *client);
	/* It has its shard, and is yet to be greeted. */
	void (*client_admitted)(struct client *client);
	/* See client_cancel. */
	struct server *(*client_canceled)(struct client *client);
	/* It is CLIENT_CLOSED. Must leave it with no server and in no queue. */
	void (*client_closing)(struct client *client);
	void (*client_freeing)(struct client *client);

	/* Whether the server has the client's settings. */
	bool (*server_suits)(const struct server *server, const struct client *client);
	/* A request of the client's own has been recorded in its server's exchange. */
	void (*request_sent)(struct client *client, struct owed *owed, const struct request *request);
	/* A request of the client's has failed without reaching a server. Its shape may be NULL. */
	void (*request_refused)(struct client *client, struct shape *shape, const char *sqlstate);
	/* See errand_relay. */
	void (*reply_relayed)(struct server *server, struct owed *owed, const struct message *message);
	/* The client is about to give up its server, perhaps with requests still owed. */
	void (*unlinking)(struct client *client);

	/* It has been allocated. False without memory. */
	bool (*server_made)(struct server *server);
	/* It has a slot and no socket. Must start its login, or close it. */
	void (*server_wanted)(struct server *server);
	/* It has logged in, and all its ParameterStatus messages have been seen. */
	void (*server_ready)(struct server *server);
	/* server_reset_query has been sent. */
	void (*server_reset)(struct server *server);
	/* It is being closed before its login has ended. Must call nothing back. */
	void (*login_aborted)(struct server *server);
	/* It is SERVER_CLOSING. Must close its clients with this error, and end all that it owes as skipped. */
	void (*server_closing)(struct server *server, bool was_shared, const char *client_error);
	/* It was told to go while it ran a query. */
	void (*server_abandoned)(struct server *server);
	void (*server_freeing)(struct server *server);
};

extern const struct link_events *link_events;
