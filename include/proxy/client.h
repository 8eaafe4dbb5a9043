/* client.h: one client connection. Threads: only its worker, for its whole life.
 * Lifetime: any function here may close the client. It is then CLIENT_CLOSED, and its memory lasts until the end of
 * the loop's pass, or until the last client_drop. */
#pragma once

#include "base/log.h"
#include "net/address.h"
#include "net/conn.h"
#include "proxy/prepared.h"
#include "proxy/registry.h"

#define SQLSTATE_POOLER "08P01"

enum __attribute__((packed)) client_state {
	CLIENT_LOGIN,   /* proxy/login has it */
	CLIENT_IDLE,    /* has no server and wants none */
	CLIENT_WAITING, /* queued for a server */
	CLIENT_ACTIVE,  /* linked to a server */
	CLIENT_CLOSED,
};

enum __attribute__((packed)) replication { REPLICATION_NONE, REPLICATION_LOGICAL, REPLICATION_PHYSICAL };

struct client {
	struct conn conn;
	struct shard *shard;   /* from client_admit on; its pool is held */
	struct server *server; /* while CLIENT_ACTIVE */
	struct waiter waiter;
	uint32_t passing; /* bytes of the present message that are still to be streamed */
	enum client_state state;
	enum replication replication;
	uint8_t blocks;      /* client_block calls not yet undone */
	bool greeted : 1;    /* has had its first ReadyForQuery */
	bool attached : 1;   /* the linked server has its settings */
	bool awaiting : 1;   /* see client_await_replies */
	bool dropping : 1;   /* the bytes being streamed are discarded */
	bool discarding : 1; /* the pooler failed a request; all is dropped up to the next Sync */
	bool riding : 1;     /* its one request shares a write with other clients' */
	bool answered : 1;   /* part of the reply to the present request has been relayed */
	bool canceled : 1;   /* its next request is to fail as cancelled */
	bool notified : 1;   /* was told that it is queued */
	bool hung_up : 1;    /* closed its socket after a Terminate that is still to be read */
	bool is_probe : 1;   /* a health check, whose closing is not logged */
	bool is_console : 1; /* set by login, as are the next three */
	bool is_admin : 1;
	bool counted : 1;  /* has a place in database->clients and user->clients */
	bool long_key : 1; /* speaks protocol 3.2 */
	uint16_t holds;
	usec_t request_time; /* when it last sent anything */
	usec_t query_start;  /* 0 unless a query is queued or running */
	usec_t xact_start;   /* 0 unless a transaction is open */
	usec_t waited;       /* how long its latest checkout was queued; tally takes it and clears it */
	struct client_session session;
	struct client_tally tally;
	struct client_rewrite rewrite;
	struct statement_names names;

	struct list link;
	struct database *database; /* set and held by login; dropped with the client, as is `user` */
	struct user *user;         /* who logged in; the pool's user differs where the database forces one */
	struct login *login;
	uint64_t id;
	usec_t connect_time;
	struct address address;
	struct client_cancel cancel;
};

/* Takes an accepted socket on the calling worker and starts its login. */
void client_accept(int fd);
/* Ends a login: takes a held pool and the conn. AuthenticationOk must be in the output already; the parameters, the
 * cancel key and ReadyForQuery follow from here, once the pool has had a server. */
void client_admit(struct client *client, struct pool *pool);

/* Logs the reason and closes. Output that is already queued is still delivered. Harmless on a closed client. */
void client_close(struct client *client, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* As client_close, after sending the text as a FATAL error. A NULL sqlstate means SQLSTATE_POOLER. */
void client_fatal(struct client *client, const char *sqlstate, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void client_log(const struct client *client, enum log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Keep the struct, and its input buffer, alive across a job or a mail. */
void client_hold(struct client *client);
void client_drop(struct client *client);

/* While blocked, none of the client's messages is looked at. Unblocking starts again with the first unconsumed one. */
void client_block(struct client *client);
void client_unblock(struct client *client);
/* Blocks a linked client until its server owes nothing, sending a Flush if a batch is open. False if there is nothing
 * to wait for, or the server is waiting for COPY data; the client is then not blocked. */
bool client_await_replies(struct client *client);
/* Takes n bytes off the input as dealt with, and counts them as traffic. */
void client_consume(struct client *client, size_t n);

/* Acts on a CancelRequest. Returns the server that it must be forwarded to, or NULL if nothing more is needed. */
struct server *client_cancel(struct client *client);

static inline struct buf *client_output(struct client *client)
{
	return conn_output(&client->conn);
}

/* Between the files of the core. */
/* Links a client that was queued. */
void client_granted(struct client *client, struct server *server);
void client_unlink(struct client *client);
/* Asks for a server. True if the client is linked now. */
bool client_acquire(struct client *client);
void client_greet(struct client *client);
/* NULL if the waiter is a borrower. */
struct client *client_of_waiter(struct waiter *waiter);
/* Gives up the linked server, whose exchange is idle. */
void client_release_server(struct client *client);
/* Takes a client out of the queue, or away from its server, whatever that is doing. */
void client_withdraw(struct client *client);
/* Closes a client that is between transactions, if the process is shutting down in a way that wants that. */
void client_check_shutdown(struct client *client);
/* Ends the wait for a closed client's last bytes to be written. */
void client_stop_lingering(struct client *client);
