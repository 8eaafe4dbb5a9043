/* tally.h: recognises each statement and counts it. Threads: the calling worker, unless noted. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "proxy/request.h"
#include "stats/histogram.h"
#include "stats/subxacts.h"

struct config;
struct owed;
struct shard;
struct worker;

/* These start zeroed. The first is in every client, so it stays small. */
struct client_tally {
	struct shape *current;      /* held: its latest statement */
	struct shape *portal;       /* held: what the unnamed portal runs */
	struct client_extra *extra; /* what few clients need */
	bool portal_ran;
};
struct server_tally {
	usec_t since;                /* when the Parse or Bind of the next statement to end was sent, or 0 */
	usec_t freed;                /* when the statement before it ended */
	usec_t idle_since;           /* when it went idle in a transaction, or 0 */
	uint64_t bytes;              /* of the answered requests that lead up to the next statement to end */
	struct shape *last;          /* held: what the latest statement to end was counted under */
	uint32_t statements, offset; /* how many statements of the running Query have ended, and where in its shape */
	bool answered;               /* the request at the head has had its last statement counted */
	bool failed;                 /* since the last ReadyForQuery */
	bool stale;                  /* requests have passed unobserved */
	struct suspended_run {
		struct shape *shape; /* held; NULL if no portal is partly fetched */
		uint64_t time, rows, bytes_sent, bytes_received;
		usec_t waited;
		bool is_call;
	} suspended;
	struct subxacts subxacts;
};
struct shard_tally {
	struct shape *overflow; /* held; see struct shape */
	struct coarse_histogram waits;
};
struct worker_tally {
	struct tally_state *state;
};

/* tally keeps these in owed->flags, beside enum owed_flag. */
enum {
	OWED_REWRITTEN = 1 << 14, /* an Execute that stands in for the client's own text */
	OWED_RESUMES = 1 << 15,   /* an Execute of a portal that has run before */
};

/* Sets request->shape, scan and reads_clock from request->text; the client need not be linked. False if the text is
 * being scanned elsewhere: the client is then blocked, held and its conn paused, and the call succeeds when it is
 * repeated. */
bool tally_inspect(struct client *client, struct request *request);
/* Whether any feature needs the text of the client's queries. If none does, nobody may read it. */
bool tally_reads_text(const struct client *client);

/* All of these accept NULL. A shape belongs to one worker and one pool. */
struct shape *shape_hold(struct shape *shape);
void shape_drop(struct shape *shape);
/* Whether session_request must see it. True for the NULL shape of a Query or Parse is the core's business. */
bool shape_has_effects(const struct shape *shape);
/* Those of sql_effects; SQL_EFFECTS_UNKNOWN for NULL. */
uint16_t shape_effects(const struct shape *shape);
/* Logs `what`, a static text, with the statement's fingerprint and normalised text, as soon as those are known and
 * once for each fingerprint. */
void shape_warn(struct shape *shape, const char *what);
/* Whether it is, or may be, DISCARD or DEALLOCATE. The core lets nothing follow it until it is answered. */
bool shape_drops_statements(const struct shape *shape);
/* One plainly read-only statement with no session effects, whose recent runs were all fast and small. */
bool shape_batchable(const struct shape *shape);
/* A statement that runs for this long holds up a batch. */
#define SHAPE_STALL (50 * USEC_PER_MSEC)
/* It has done so: not batchable until it has earned that again. */
void shape_stalled(struct shape *shape);
/* The fewest bytes that a server has sent for the shape in a batch; 0 if it is not known. */
size_t shape_least_reply(const struct shape *shape);
void shape_replied(struct shape *shape, size_t bytes);

/* The client binds a portal to a statement of this shape, or closes it (NULL). */
void tally_bind(struct client *client, const char *portal, struct shape *shape);
struct shape *tally_portal(struct client *client, const char *portal);

/* A request of the client's has been pushed, with owed->sent and bytes set. Sets owed->shape, held, where it wants the
 * two calls below. The core drops that hold. A Parse must keep its shape. */
void tally_sent(struct client *client, struct owed *owed, const struct request *request);
/* CommandComplete, EmptyQueryResponse, PortalSuspended, ErrorResponse or ReadyForQuery is being relayed for a request
 * of the client's. server->client may be NULL. server->reply_bytes includes the message. */
void tally_reply(struct server *server, struct owed *owed, const struct message *message);
/* An entry with a shape has left the exchange; see its OWED_FAILED and OWED_SKIPPED flags. */
void tally_finished(struct server *server, const struct owed *owed);
/* A client of the shard was given a server after this long in the queue, often 0. */
void tally_waited(struct shard *shard, usec_t waited);

/* The client is giving up its server, which may be closing: the server must keep no shape. */
void tally_unlink(struct client *client, struct server *server);
/* The server is closing with the statements of several clients unanswered. */
void tally_abandon_batch(struct server *server);
void tally_client_free(struct client *client);
void tally_shard_free(struct shard *shard);
/* On the worker's own thread: first, about five times a second, and last. */
bool tally_worker_start(struct worker *worker);
void tally_worker_tick(struct worker *worker);
void tally_worker_stop(struct worker *worker);

/* Control thread: before the workers start; when all connections are closed but the workers still run; after they
 * ended. */
bool tally_init(const struct config *config, struct error *error);
void tally_quiesce(void);
void tally_shutdown(void);
