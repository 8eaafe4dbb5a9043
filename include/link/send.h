/* send.h: the one way to send a request to a server. Each call writes the message and records the reply that it is
 * owed.
 *
 * An errand is a request that the pooler sends on its own account, whose replies come to a callback. It takes its turn
 * in the server's exchange, so it may share a write with a client's request, before it or behind it. A Query or a Sync
 * must not be put among a client's messages that await their own Sync (exchange.unsynced).
 *
 * Threads: the server's worker. Callbacks may send more, write to server->client (which may be NULL), release a
 * borrowed server, and close either connection. */
#pragma once

#include "link/server.h"

enum errand_kind {
	ERRAND_UPKEEP,    /* any that no other part needs to tell apart */
	ERRAND_RESTORE,   /* readies or reads the session, and leaves its transaction status as it was.
	                   * Its ParameterStatus is not the client's doing */
	ERRAND_PROBE,     /* asks what a client's request has done to the session */
	ERRAND_BEGIN,     /* a client's BEGIN that was answered earlier */
	ERRAND_SPLICE,    /* a client's request with the pooler's statements around it */
	ERRAND_REWRITTEN, /* stands in for a client's request */
	ERRAND_PROOF,     /* asks whether a rewritten statement means what its text does */
};

struct errand {
	/* Optional. Each whole reply to a request, and the notices that come with it. `owed` is valid until the next
	 * request is sent. ParameterStatus goes to src/session instead, and notifications to the client. */
	void (*reply)(struct errand *errand, struct server *server, struct owed *owed, const struct message *message);
	/* Optional. Once per request, after its last reply or, with OWED_SKIPPED, in place of it. */
	void (*finished)(struct errand *errand, struct server *server, const struct owed *owed);
	enum errand_kind kind;
};

/* These discard the replies. The second logs an error as a warning. */
extern struct errand errand_ignored, errand_logged;

static inline bool owed_is(const struct owed *owed, enum errand_kind kind)
{
	return owed->errand && owed->errand->kind == kind;
}

static inline bool owed_succeeded(const struct owed *owed)
{
	return !(owed->flags & (OWED_FAILED | OWED_SKIPPED));
}

/* How many requests the server owes an answer to, not counting a probe behind them. */
static inline uint32_t server_owed_count(const struct server *server)
{
	const struct exchange *x = &server->exchange;

	return x->count - (x->count > 1 && owed_is(exchange_at(x, x->count - 1), ERRAND_PROBE));
}

/* With a NULL errand, an error goes to the client and any other reply to nobody.
 * The entry is valid until the next request is sent. It is never NULL: without memory the connection fails at the end
 * of the pass, `finished` is called at once, as skipped, and the entry's `request` is 0. */
struct owed *send_query(struct server *server, const char *sql, struct errand *errand);
/* `body` is the text, its terminator and the parameters' types. */
struct owed *send_parse(struct server *server, const char *name, const void *body, size_t len, struct errand *errand);
/* A text that declares no parameter's type. */
struct owed *send_parse_text(struct server *server, const char *name, const char *sql, size_t len,
                             struct errand *errand);
/* `arguments` is all that follows the two names, in up to two parts. Empty, it is no parameters and results as text. */
struct bind_arguments {
	struct reader head, tail;
};
struct owed *send_bind(struct server *server, const char *portal, const char *name, struct bind_arguments arguments,
                       struct errand *errand);
/* For all rows. */
struct owed *send_execute(struct server *server, const char *portal, struct errand *errand);
/* `kind` is 'S' for a statement and 'P' for a portal. */
struct owed *send_describe(struct server *server, uint8_t kind, const char *name, struct errand *errand);
struct owed *send_close(struct server *server, uint8_t kind, const char *name, struct errand *errand);
struct owed *send_sync(struct server *server, struct errand *errand);
void send_flush(struct server *server);
/* Runs one statement among a client's own messages, with no Sync and under a name of the pooler's, so that the
 * client's unnamed statement and portal stay as they are. If it fails, the server skips all up to the next Sync.
 * It takes HIDDEN_REQUESTS entries. */
enum { HIDDEN_REQUESTS = 6 };
#define HIDDEN_NAME "pgtally_session"
void send_hidden(struct server *server, const char *sql, size_t len, struct errand *errand);
/* Runs one statement in front of a client's request and in the same write, as the unnamed statement and portal and with
 * no Sync. If it fails, the server skips the request, a Query too, up to the next Sync, which is why nothing after the
 * client's first Sync or Query is sent until the server has answered. It takes three entries; this is the Execute's. */
struct owed *send_ahead(struct server *server, const char *sql, size_t len, struct errand *errand);
/* Sends a preface: statements, each with its semicolon, that a client's request depends on and follows in the same
 * write, outside any transaction. They get a transaction of their own, whose BEGIN goes ahead, so that an error at any
 * moment leaves the server skipping or in a failed transaction. The request must be one that both stop, and must not
 * follow a Sync of the pooler's until the preface has been answered. An error closes the client, or with an `errand`
 * is that errand's to deal with. */
void send_preface(struct server *server, const char *sql, struct errand *errand);
/* Whether a preface may still fail. */
bool server_owes_preface(const struct server *server);

/* For an errand that has failed in front of a client's Query, which the server then skips without a ReadyForQuery:
 * has the client get one. Does nothing where the client's own Sync is owed, or is yet to come. */
void send_missing_sync(struct server *server);
/* Whether the client's next request must wait for that answer, which it then does. */
bool client_awaits_ahead(struct client *client);
/* A Parse that fails in any transaction state, and tells the server's log who sent it. */
struct owed *send_failure(struct server *server, struct errand *errand);

/* Records a request of the client's own, whose replies go to it. The caller then passes its bytes on; see
 * link/input.h. */
struct owed *request_expect(struct client *client, const struct request *request);
/* For an errand that stands in for the client's own request: treats `message` as the server's answer to the client,
 * that is, relays and counts it. With a ReadyForQuery this ends the client's query and perhaps its transaction. */
static inline void errand_relay(struct server *server, struct owed *owed, const struct message *message)
{
	link_events->reply_relayed(server, owed, message);
}

/* Sends a request that fails on the server in place of the client's, so that its transaction and its messages up to the
 * next Sync end as after any error. The client sees this ERROR instead of the server's. Drops the client's message. */
void request_refuse(struct client *client, const struct request *request, const char *sqlstate, const char *text);
/* The same with a whole ErrorResponse. Takes over its memory, and leaves `error` empty. */
void request_refuse_with(struct client *client, const struct request *request, struct buf *error);
