/* server.h: one connection to PostgreSQL. Threads: the worker of its shard; an idle server may be given to another,
 * so nothing that an idle server holds may belong to a thread.
 * Lifetime: after server_close its memory lasts until the end of the loop's pass, or of its last cancel. */
#pragma once

#include "proxy/client.h"
#include "wire/exchange.h"
#include "wire/statement.h"

enum __attribute__((packed)) server_state {
	SERVER_LOGIN,          /* proxy/dial has it */
	SERVER_IDLE,           /* in its shard's idle stack */
	SERVER_ACTIVE,         /* linked to a client, or borrowed */
	SERVER_TESTED,         /* finishing the pooler's own queries, then to be idle */
	SERVER_BEING_CANCELED, /* clean, but a cancel may still reach it */
	SERVER_CLOSING,        /* told to go; keeps its slot until the backend has closed the socket */
	SERVER_CLOSED,
};

struct server {
	struct conn conn;
	struct shard *shard;
	struct client *client; /* whose replies are next. NULL if borrowed, or if that client has left a batch */
	struct exchange exchange;
	uint32_t passing; /* bytes of the present reply that are still to be streamed */
	enum server_state state;
	enum replication replication;
	bool close_needed : 1; /* never to be reused; set it with server_retire */
	bool needs_reset : 1;  /* server_reset_query is due before the next use */
	bool checked : 1;      /* has answered the check query and not been used since */
	bool dropping : 1;     /* the bytes being streamed are discarded */
	bool said_fatal : 1;   /* its client has had its FATAL error */
	bool torn : 1;         /* its client left in the middle of a message */
	bool used : 1;         /* has been handed out */
	bool abandoned : 1;    /* was running a query when it was told to go */
	uint16_t holds;
	uint16_t cancels;     /* on their way to it; see server_cancel_done */
	uint64_t reply_bytes; /* relayed to the client since tally last cleared it */
	uint64_t reply_rows;  /* DataRow messages, likewise */
	uint64_t streamed;    /* bytes of rows in the present reply */
	struct task resume;   /* ends a pause that lets them gather */
	usec_t request_time;  /* when it last answered, or was released */
	struct list idle_link;
	struct server_session session;
	struct server_tally tally;
	struct server_rewrite rewrite;
	struct statement_cache statements;
	struct unnamed_owner {
		uint64_t client_id; /* 0: the unnamed statement is nobody's, and may or may not exist */
		usec_t parsed;
		uint32_t batch; /* of a Parse that the pooler sent, which may yet be skipped */
		bool restoring;
	} unnamed;
	struct batch *batch; /* the clients that share the present write */
	bool batched;

	struct list link;
	uint64_t id;
	usec_t connect_time;
	uint32_t generation; /* the database's, when it was opened */
	uint16_t jitter;     /* shortens server_lifetime by up to a tenth */
	uint32_t backend_pid;
	struct address address; /* set by dial, as is backend_pid */
	struct server_dial dial;
	struct mail move;
};

/* Starts a server in a slot that is already reserved; `replicator` is the client it is for, or NULL. */
void server_open(struct shard *shard, struct client *replicator);
/* For dial: the login is complete, with the first ReadyForQuery consumed. Takes the conn. Hidden requests, such as
 * connect_query, may be pushed just before; the server is not used until they are answered. */
void server_logged_in(struct server *server);
/* For dial: every host has failed. `sqlstate` is the server's own, or NULL if the failure was not its answer.
 * Starts the pause of server_login_retry, tells the waiters where they should know, and closes the server. */
void server_login_failed(struct server *server, const char *sqlstate, const char *message);

/* Gives back a server that has no client. If the pooler's own requests are still owed, it goes idle after them;
 * if it is then inside a transaction, it is closed. */
void server_release(struct server *server);
/* Closes it, and its clients with `client_error` (NULL: "server conn crashed?"). A running query is cancelled.
 * Errands are finished as skipped. Harmless on a server that is closing or closed. */
void server_close(struct server *server, const char *client_error, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Closes it now if it is idle, and otherwise when it is released. */
void server_retire(struct server *server);
/* The `close_needed` column. */
bool server_close_needed(const struct server *server);
/* An idle server that must answer server_check_query before its next use: the state "used". */
bool server_needs_check(const struct server *server);
void server_log(const struct server *server, enum log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Between these two the server is held, stays on its worker and goes to no other client. */
void server_cancel_begin(struct server *server);
void server_cancel_done(struct server *server);

static inline struct buf *server_output(struct server *server)
{
	return conn_output(&server->conn);
}

/* Between the files of the core. */
void server_check(struct server *server);
/* Why it must not be used again, or NULL. */
const char *server_expired(const struct server *server);
void server_set_state(struct server *server, enum server_state state);
/* Acts on an exchange that may have run empty: wakes the client, and releases the server where that is due. */
void server_settle(struct server *server);
/* Closes the socket of a SERVER_CLOSING server and frees its slot. */
void server_finish_closing(struct server *server);
