/* client.h: one client connection. Only src/link writes its fields, except where a comment below says otherwise.
 * Threads:  only its worker, for its whole life.
 * Lifetime: a closed client is CLIENT_CLOSED, and its memory lasts until the end of the loop's pass, or until the last
 *           client_drop. */
#pragma once

#include "base/log.h"
#include "link/events.h"
#include "net/address.h"
#include "net/conn.h"
#include "pool/registry.h"
#include "query/names.h"
#include "query/shape.h"

#define SQLSTATE_CANCELED "57014"

/* What a request is counted under when its client or its server goes away without an error. */
#define SQLSTATE_CONNECTION_LOST "08006"

enum __attribute__((packed)) client_state {
	CLIENT_LOGIN,    /* src/login has it */
	CLIENT_GREETING, /* has a pool, and awaits its first ReadyForQuery */
	CLIENT_READY,
	CLIENT_CLOSED,
};

/* Where a client stands with a server. link/link.h has the transitions. */
enum __attribute__((packed)) link_state {
	LINK_NONE,     /* has no server and wants none */
	LINK_QUEUED,   /* waits for one */
	LINK_TAKEN,    /* has one, which may lack its settings and has seen none of its requests */
	LINK_ATTACHED, /* has one to itself, with its settings */
	LINK_BATCHED,  /* its one request shares a server with other clients' */
};

/* Where a BEGIN stands that the pooler has answered itself; see begin/begin.h. */
enum __attribute__((packed)) begin_state {
	BEGIN_NONE,   /* there is none, or a server has run it */
	BEGIN_SENT,   /* is on its way to the server */
	BEGIN_HELD,   /* is to go with the first statement */
	BEGIN_DUE,    /* has waited long enough, and is to go by itself */
	BEGIN_FAILED, /* its transaction has failed, and no server knows */
};

/* Why none of a client's messages is looked at. Each reason has one owner, who begins and ends it. */
enum client_wait {
	WAIT_REPLIES = 1 << 0,   /* its server is to answer all that it owes; see client_await_replies */
	WAIT_SCAN = 1 << 1,      /* a large text is being read on a job thread */
	WAIT_CONSOLE = 1 << 2,   /* its command is with the control thread */
	WAIT_DIAL = 1 << 3,      /* its replication connection is logging in */
	WAIT_REWRITTEN = 1 << 4, /* its request is running in rewritten form */
	WAIT_PLAN = 1 << 5,      /* its statement is being analysed, to be rewritten */
	WAIT_CATALOG = 1 << 6,   /* its server is being asked about the catalog */
	WAIT_RULE = 1 << 7,      /* as many statements are running as a rule allows */
	WAIT_ANALYSIS = 1 << 8,  /* a rule needs its statement's fingerprint */
	WAIT_CANCEL = 1 << 9,    /* a cancel that is on its way to its server must not strike this request */
};

enum __attribute__((packed)) replication { REPLICATION_NONE, REPLICATION_LOGICAL, REPLICATION_PHYSICAL };

/* What is known of the message at the front of a client's input, until that is consumed. */
struct front_message {
	bool recognised : 1; /* its shape is client->statement */
	bool reads_clock : 1;
	bool under_way : 1; /* its server is being made ready for it, and must be kept */
	bool refused : 1;   /* that has failed, and src/prepared has the error that it is to get */
	/* Only src/rules writes these: it has waited for its fingerprint, been matched, and been let go to the server.
	 */
	bool analysed : 1, judged : 1, started : 1;
	struct reach_memo reach;
};

struct client {
	struct conn conn;
	struct shard *shard;   /* from client_admit on; its pool is held */
	struct server *server; /* from LINK_TAKEN on */
	struct waiter waiter;
	uint32_t passing; /* bytes of the present message that are still to be streamed */
	enum client_state state;
	enum link_state link;
	enum begin_state begin;
	uint16_t waits; /* enum client_wait */
	uint16_t holds;
	struct front_message front;
	bool dropping : 1;   /* the bytes being streamed are discarded */
	bool discarding : 1; /* the pooler failed a request; all is dropped up to the next Sync */
	bool answered : 1;   /* part of the reply to the present request has been relayed */
	bool canceled : 1;   /* its next request is to fail as cancelled; see also client_aim_cancel */
	bool notified : 1;   /* was told that it is queued */
	bool hung_up : 1;    /* closed its socket after a Terminate that is still to be read */

	/* Its login fills these in. */
	bool is_probe : 1; /* a health check, whose closing is not logged */
	bool is_console : 1;
	bool is_admin : 1;
	bool counted : 1;  /* has a place in database->clients and user->clients */
	bool long_key : 1; /* speaks protocol 3.2 */
	enum replication replication;
	struct database *database; /* held */
	struct user *user;         /* held: who logged in. The pool's user differs where the database forces one */

	usec_t request_time;     /* when it last sent anything */
	usec_t query_start;      /* 0 unless a query is queued or running */
	usec_t xact_start;       /* 0 unless a transaction is open */
	usec_t waited;           /* how long its latest checkout was queued; see client_take_wait */
	struct shape *statement; /* held: that of its latest Query, Parse or Bind */
	struct statement_names names;

	/* Each feature's private state, or NULL. Only that feature sets it. */
	struct login *login;
	struct client_cancel *cancel;
	struct client_session *session;
	struct client_sequences *sequences;
	struct client_rules *rules;
	struct client_tally *tally;
	struct client_rewrite *rewrite;
	struct console_session *console;
	struct held_begin *held_begin;

	struct list node; /* in its shard's clients, or its worker's logins or lingering */
	uint64_t id;
	usec_t connect_time;
	struct address address;
};

/* Takes an accepted socket on the calling worker and starts its login. */
void client_accept(int fd);
/* Ends a login: takes a held pool and the conn. AuthenticationOk must be in the output already; the parameters, the
 * cancel key and ReadyForQuery follow, once the pool has had a server. */
void client_admit(struct client *client, struct pool *pool);
/* Takes the socket of a client that another process has admitted. Returns it as CLIENT_LOGIN with no login, or NULL.
 * The caller fills in what a login would, and ends with client_admit, client_readmit or client_close. */
struct client *client_adopt_socket(int fd, uint64_t id);
/* As client_admit, for a client that has been greeted. */
void client_readmit(struct client *client, struct pool *pool);
/* Closes a client that has no server, and whose socket has gone to another process with its unread requests. */
void client_depart(struct client *client);
/* The id of the latest client. Raise it past those of the process that is taken over from. Any thread. */
extern _Atomic uint64_t client_last_id;
/* Ends the greeting, with the first ReadyForQuery. */
void client_become_ready(struct client *client);

/* Logs the reason and closes. Output that is already queued is still delivered. Harmless on a closed client. */
void client_close(struct client *client, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* As client_close, after sending the text as a FATAL error. A NULL sqlstate means SQLSTATE_POOLER. */
void client_fatal(struct client *client, const char *sqlstate, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The same for a text that has a DETAIL, which may be NULL. */
void client_fatal_detail(struct client *client, const char *sqlstate, const char *text, const char *detail);
/* The conn has ended; `why` is as for conn_ops. */
void client_lost(struct client *client, const char *why);
/* Closes a client that is between transactions, if the process is shutting down in a way that wants that. */
void client_check_shutdown(struct client *client);
/* Ends the wait for a closed client's last bytes to be written. */
void client_stop_lingering(struct client *client);
void client_log(const struct client *client, enum log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Keep the struct, and its input buffer, alive across a job or a mail. */
void client_hold(struct client *client);
void client_drop(struct client *client);

static inline void client_wait(struct client *client, enum client_wait reason)
{
	client->waits |= (uint16_t)reason;
}

/* With no reason left, its first unconsumed message is looked at again later in this pass. */
void client_resume(struct client *client, enum client_wait reason);

/* Whether its request waits for a server or for a rule. */
static inline bool client_is_queued(const struct client *client)
{
	return client->link == LINK_QUEUED || client->waits & WAIT_RULE;
}

/* Whether a feature is at work on the message at the front of its input. */
static inline bool client_is_blocked(const struct client *client)
{
	return client->waits & ~WAIT_REPLIES;
}

/* Acts on a CancelRequest. Returns the server that it must be forwarded to, or NULL if nothing more is needed. */
static inline struct server *client_cancel(struct client *client)
{
	return link_events->client_canceled(client);
}

static inline struct client *client_of(struct conn *conn)
{
	return container_of(conn, struct client, conn);
}

static inline struct buf *client_output(struct client *client)
{
	return conn_output(&client->conn);
}
