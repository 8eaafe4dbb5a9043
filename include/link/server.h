/* server.h: one connection to PostgreSQL. Only src/link writes its fields, except where a comment below says otherwise.
 * Threads:  the worker of its shard. An idle server may be given to another, so nothing that it holds may belong to a
 *           thread.
 * Lifetime: after server_close its memory lasts until the end of the loop's pass, or of its last cancel. */
#pragma once

#include "link/client.h"
#include "pool/worker.h"
#include "wire/exchange.h"

enum __attribute__((packed)) server_state {
	SERVER_LOGIN,          /* src/dial has it */
	SERVER_IDLE,           /* in its shard's idle stack */
	SERVER_ACTIVE,         /* linked to a client, or borrowed */
	SERVER_SHARED,         /* runs the requests of several clients; see relay/batch.h */
	SERVER_TESTED,         /* finishing the pooler's own queries, then to be idle */
	SERVER_BEING_CANCELED, /* clean, but a cancel may still reach it */
	SERVER_CLOSING,        /* told to go; keeps its slot until the backend has closed the socket */
	SERVER_CLOSED,
};

struct reply_size {
	uint64_t bytes, rows;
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
	bool dropping : 1;     /* the bytes being streamed are discarded */
	bool said_fatal : 1;   /* its client has had its FATAL error */
	bool torn : 1;         /* its client left in the middle of a message */
	bool abandoned : 1;    /* was running a query when it was told to go */
	uint16_t holds;
	uint16_t cancels;         /* on their way to it; see server_cancel_done */
	struct reply_size reply;  /* see reply_take_size */
	uint64_t streamed;        /* bytes of rows in the present reply */
	uint64_t unnamed_changes; /* how many Queries and errands have replaced its unnamed statement */
	uint32_t ahead_until;     /* see send_ahead: 1 + the exchange's batch that it was used in, or 0 */
	usec_t taken_at;          /* when its latest client got it */
	usec_t shared_at;         /* when it last became SERVER_SHARED */
	struct pooled pooled;

	/* Each feature's private state, or NULL. Only that feature sets it. */
	struct dial *dial;       /* while it logs in */
	struct origin *origin;   /* src/dial, afterwards */
	struct forward *forward; /* src/cancel */
	struct server_session *session;
	struct server_catalog *catalog;
	struct server_sequences *sequences;
	struct server_prepared *prepared;
	struct server_tally *tally;
	struct server_rewrite *rewrite;
	struct batch *batch;

	/* Its login fills these in. */
	uint32_t backend_pid;
	struct address address;

	uint64_t id;
	usec_t connect_time;
	uint32_t generation;       /* the database's, when it was opened */
	uint16_t jitter;           /* shortens server_lifetime by up to a tenth */
	atomic_bool retired;       /* no waiter will get it: it is closing, is to be closed, or is for replication */
	struct host *full_host;    /* held: the first that had no room for its login */
	struct vacancy *vacancies; /* see link/server_vacancy.h */
	struct mail move;
};

static inline struct server *server_of(struct conn *conn)
{
	return container_of(conn, struct server, conn);
}

static inline struct server *server_of_pooled(struct pooled *pooled)
{
	return container_of(pooled, struct server, pooled);
}

static inline bool server_is_open(const struct server *server)
{
	return server->state < SERVER_CLOSING;
}

/* Returns a server that the caller now owns, or NULL after queueing the waiter. Never calls back. The server has the
 * settings of its last client; see session_borrow. */
struct server *server_acquire(struct shard *shard, struct waiter *waiter);
/* For a waiter's `granted`: the server, which the caller now owns. */
struct server *server_take(struct pooled *pooled);
/* For dial: the login is complete, with the first ReadyForQuery consumed. Takes the conn. Hidden requests, such as
 * connect_query, may be pushed just before; the server is not used until they are answered. */
void server_logged_in(struct server *server);
/* For dial: every host has failed. `sqlstate` is the server's own, or NULL if the failure was not its answer.
 * Starts the pause of server_login_retry, tells the waiters where they should know, and closes the server.
 * If a host was only full (see link/server_host.h), the waiters stay queued and no pause starts. */
void server_login_failed(struct server *server, const char *sqlstate, const char *message);

/* Takes the socket of a server that another process has logged in, and that counts against `host`, which may be NULL.
 * Returns it as SERVER_ACTIVE, or NULL. The caller fills in what a login would, and then releases, links or closes it.
 */
struct server *server_adopt_socket(struct shard *shard, struct host *host, int fd);
/* Closes a server that has no client, and whose socket has gone to another process. */
void server_depart(struct server *server);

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
void server_log(const struct server *server, enum log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Between these two the server is held, stays on its worker and goes to no other client. */
void server_cancel_begin(struct server *server);
void server_cancel_done(struct server *server);
/* What the cancels were meant for has ended: writes nothing more to the server until they have landed. */
void server_outwait_cancels(struct server *server);

static inline struct buf *server_output(struct server *server)
{
	return conn_output(&server->conn);
}

/* Reads on from a server that was paused for a slow client. */
void server_resume_reading(struct server *server);
/* The conn has ended; `why` is as for conn_ops. */
void server_lost(struct server *server, const char *why);
/* Why it must not be used again, or NULL. */
const char *server_expired(const struct server *server);
/* For src/link. */
void server_set_state(struct server *server, enum server_state state);
/* Closes the socket of a SERVER_CLOSING server and frees its slot. */
void server_finish_closing(struct server *server);

/* The server's side of struct pool_events. */
void pooled_open(struct shard *shard, struct waiter *dedicated);
void pooled_close(struct pooled *pooled, const char *reason);
void pooled_check(struct pooled *pooled);
void pooled_review(struct pooled *pooled);
bool pooled_is_reusable(const struct pooled *pooled);
bool pooled_can_move(const struct pooled *pooled);
void pooled_move(struct pooled *pooled, struct shard *to);
