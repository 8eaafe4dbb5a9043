/* state.h: one worker's side of the statistics, shared by the files of src/tally. Threads: that worker.
 *
 * 1. A statement is counted in its shape, which only this worker touches: it takes no lock.
 * 2. Counts move on by ownership. They are posted to the report thread and merged there, so a
 *    reader never looks at anything that a worker writes.
 * 3. Counts leave a shape only under its identity, or into its pool's overflow. None is dropped.
 * 4. The parser costs as much as a whole query does, so a shape waits for it until it has run twice or slowly, the
 *    worker sees few new shapes, or a report is read. One that is evicted before then is counted as unanalysed. */
#pragma once

#include "link/server.h"
#include "query/analyser.h"
#include "stats/subxacts.h"
#include "tally/tally.h"

enum { ROUND_MAX = 1024, REPEAT_SLOTS = 8 };

/* These are kept in owed->flags, beside enum owed_flag. */
enum {
	OWED_REWRITTEN = 1 << 14, /* an Execute that stands in for the client's own text */
	OWED_RESUMES = 1 << 15,   /* an Execute of a portal that has run before */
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
	bool wait_deferred; /* the client's time in the queue is yet to be charged to a statement after its BEGIN */
	bool selected;      /* the latest statement to complete since the last ReadyForQuery was a SELECT */
	bool has_repeats;
	/* The SELECTs that the open transaction has lately run, by hash. Valid if `has_repeats`. */
	struct repeat {
		uint16_t hash, count;
	} repeats[REPEAT_SLOTS];
};

struct shape_tally {
	struct query_counts counts;
	struct list link; /* in the worker's `counted`, while it has counts */
	struct shape *shape;
	bool probed, writes; /* whether its words have been searched for a write, and one was found */
};

/* A statement that has ended, and whose time is not yet settled. */
struct ended {
	struct shape *shape;   /* held while in a round */
	struct client *client; /* may be NULL, or closed in this pass */
	uint64_t time_before;  /* in earlier fetches of its portal */
	usec_t waited;
	usec_t batched_at; /* when it was sent, if that was in a batch of clients; otherwise 0 */
	bool tracked;      /* track_queries is on */
	bool failed;
	bool small;   /* it succeeded, with a short reply */
	bool is_call; /* false for a further fetch of a portal that was counted already */
};

/* Statements whose ends arrived from one server in one read. */
struct round {
	const struct server *server;
	usec_t start, end;
	unsigned count;
	unsigned flushed; /* how many had ended by the first ReadyForQuery, or 0 */
	struct task settle;
	struct ended ended[ROUND_MAX];
};

struct tally_state {
	struct list counted; /* struct shape_tally, by `link` */
	bool closing;        /* nothing more is posted to other threads */
	struct buf unposted; /* counts that have left their shapes */
	usec_t last_posted;
	struct round round;
};

extern _Thread_local struct tally_state *tally_state;

/* posting.c */

/* Posts the counts of every analysed shape. */
void counts_post(void);
void counts_tick(void);

/* Starts counting in a shape that has no counts. Without memory, the result takes counts that nothing reads. */
struct shape_tally *counts_start(struct shape *shape);

static inline struct shape_tally *shape_tally(struct shape *shape)
{
	return shape->tally && !list_empty(&shape->tally->link) ? shape->tally : counts_start(shape);
}

/* The counts of a shape, for adding to. */
static inline struct query_counts *shape_counts(struct shape *shape)
{
	return &shape_tally(shape)->counts;
}

/* count.c */

/* Counts the time for which the server has been idle in a transaction so far. */
void count_idle_time(struct server *server);

/* timing.c */

/* Counts the call, now or by the end of the pass. `more`: the same read may end other statements. */
void round_add(struct server *server, struct ended *ended, usec_t start, bool more);
/* The server has sent a ReadyForQuery, which it never holds back. */
void round_flushed(const struct server *server);
void round_settle(struct task *task);
/* The client's application_name, or "" if it is not to be counted for this statement. Accepts a NULL client. */
const char *application_to_count(const struct shape *shape, const struct client *client);
/* Counts a call that never reached a server. The caller counts its error. */
void count_unsent_call(struct shape *shape, const struct client *client, usec_t waited);
/* Counts a call that the pooler has answered itself, and that says nothing about how its shape runs. */
void count_answered_call(struct shape *shape, const struct client *client);
/* Counts a call whose time is known. */
void timing_count(const struct ended *ended, uint64_t time);

/* activity.c */

/* Before a report: queues for analysis the statements that SHOW ACTIVITY would show, and counts idle time. */
void activity_prepare(void);

/* savepoints.c */

/* Follows a statement that has succeeded. */
void savepoints_follow(struct server *server, struct shape *statement, uint64_t rows);
