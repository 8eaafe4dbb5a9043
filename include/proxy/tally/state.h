/* state.h: one worker's side of the statistics, shared by the files of proxy/tally. Threads: that worker.
 *
 * 1. A statement is counted in its shape, which only this worker touches: no lock and no atomic operation.
 * 2. Counts move on by ownership. They go into a ledger, which is posted to the control thread and merged there, so a
 *    reader never looks at anything that a worker writes.
 * 3. Counts leave a shape only under its identity, or into its pool's overflow. None is dropped.
 * 4. The parser costs as much as a whole query does, so a shape waits for it until it has run twice or slowly, the
 *    worker sees few new shapes, or a report is read. One that is evicted before then is counted as unanalysed. */
#pragma once

#include "proxy/server.h"
#include "proxy/tally/shape.h"
#include "proxy/worker.h"
#include "sql/outline.h"

enum {
	CACHE_BUCKETS = 1 << 14,
	ROUND_MAX = 1024,
	LARGE_TEXT = 32 * 1024, /* from here on, a text is read on a job thread */
	LARGE_SHAPE = 8 * 1024, /* too few of these fit the cache for them to wait for analysis */
};

struct shape_queue {
	struct list shapes; /* struct shape, by `age`, oldest first */
	size_t count, bytes;
};

/* A statement that has ended, and whose time is not yet settled. */
struct ended {
	struct shape *shape;   /* held while in a round */
	struct client *client; /* may be NULL, or closed in this pass */
	uint64_t time_before;  /* in earlier fetches of its portal */
	usec_t waited;
	usec_t boarded; /* when it was sent, if that was in a batch of clients; otherwise 0 */
	bool tracked;   /* track_queries is on */
	bool small;     /* it succeeded, with a short reply */
	bool is_call;   /* false for a further fetch of a portal that was counted already */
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
	/* Shapes, by `work`. */
	struct list counted;   /* analysed, and with counts */
	struct list waiting;   /* not analysed, and in no hurry */
	struct list due;       /* to be analysed, by ticket */
	struct list analysing; /* with the analysis thread */
	uint64_t tickets;      /* the latest given out */
	uint64_t analysed;     /* every ticket up to this is dealt with */
	struct list readers;   /* struct reading, by ticket */
	struct task ask;
	unsigned newcomers; /* shapes made since the last tick */
	bool hurry;         /* the due shapes are not to wait for the next tick */
	bool closing;       /* nothing more is posted to other threads */

	struct buf ledger;
	usec_t ledger_posted;
	struct round round;
	struct shape_queue probation, proven;
	struct shape *buckets[CACHE_BUCKETS];
	struct sql_scan scan;
};

static inline struct tally_state *tally_state(void)
{
	return this_worker->tally.state;
}

/* Whether anything needs to know how long the pool's statements take. */
static inline bool shard_is_timed(const struct shard *shard)
{
	return shard->settings.track_queries || shard->settings.pipeline_depth > 1 ||
	       worker_settings()->log_min_duration;
}

/* cache.c */

/* What only a whole text can tell about a shape. */
struct shape_facts {
	struct sql_class class;
	uint16_t effects;
};

struct shape_facts shape_facts_of(const char *text, size_t len, struct sql_dialect dialect);
/* Each finds or makes a shape, borrowed until the next of these calls. NULL without memory.
 * `facts` may be NULL; they are then worked out from the text if the shape is new. */
struct shape *cache_scanned(struct shard *shard, const struct sql_scan *scan, const struct request *request,
                            struct sql_dialect dialect, const struct shape_facts *facts);
/* For a statement within the bytes of `whole`. */
struct shape *cache_part(struct shape *whole, struct sql_outline part);
struct shape *cache_overflow(struct shard *shard);
void cache_clear(void);

static inline struct sql_outline shape_outline(const struct shape *shape)
{
	return (struct sql_outline){shape->bytes, shape->len, shape->dialect};
}

/* Makes *holder hold `shape` in place of what it held. */
static inline void shape_assign(struct shape **holder, struct shape *shape)
{
	struct shape *old = *holder;

	if (old != shape) {
		*holder = shape_hold(shape);
		shape_drop(old);
	}
}

/* ledger.c */

/* Any thread. NULL without memory. */
struct identity *identity_create(const struct query_label *label, bool parsed);
void identity_drop(struct identity *identity);
/* Takes the counts out of a shape, by rule 3. */
void ledger_take(struct shape *shape);
/* Posts the counts of every analysed shape. */
void ledger_post(void);
void ledger_tick(void);

/* The counts of a shape, for adding to. */
static inline struct query_counts *shape_counts(struct shape *shape)
{
	if (list_empty(&shape->work))
		list_append(shape->identity ? &tally_state()->counted : &tally_state()->waiting, &shape->work);
	return &shape->counts;
}

/* analyser.c */

/* A report that waits for this worker. */
struct reading {
	struct list link;
	uint64_t ticket;
	void (*ready)(struct reading *reading);
};

/* Control thread. Stopping answers what was asked before. */
bool analyser_start(struct error *error);
void analyser_stop(void);
void analyser_ask(struct task *task);
void analyser_tick(void);
/* Has a shape analysed by the next tick. */
void analyser_queue(struct shape *shape);
/* Calls `ready` once every shape that now waits is analysed or gone. */
void analyser_await(struct reading *reading);

/* timing.c */

/* Counts the call, now or by the end of the pass. `more`: the same read may end other statements. */
void round_add(struct server *server, struct ended *ended, usec_t start, bool more);
/* The server has sent a ReadyForQuery, which it never holds back. */
void round_flushed(const struct server *server);
void round_settle(struct task *task);
/* Counts a call whose time is known. */
void timing_count(const struct ended *ended, uint64_t time);

/* names.c */

/* Whether the client's next Execute of this portal continues an earlier one, which it will have from now on. */
bool names_run_portal(struct client *client, const char *portal);
void names_close_portals(struct client *client);
/* Follows a PREPARE, DEALLOCATE or DISCARD that has succeeded. */
void names_follow(struct client *client, struct shape *statement);
/* What an EXECUTE runs, or else the EXECUTE itself. */
struct shape *names_executed(const struct client *client, struct shape *execute);

struct client_extra {
	struct named_shape *portals, *statements;
	struct buf raw_text;
	struct large_text {
		struct shape *shape; /* held */
		size_t len;
		uint64_t hash;
		bool reads_clock;
	} large;
};

/* Made on first use. NULL without memory. */
struct client_extra *client_extra(struct client *client);

/* activity.c */

/* Keeps the start of the text, as much as track_activity_query_size says. */
void activity_keep_text(struct client *client, const struct request *request);

/* Queues for analysis the statements that SHOW ACTIVITY would show now. */
void activity_prepare(void);

static inline void activity_note(struct client *client, const struct request *request)
{
	shape_assign(&client->tally.current, request->shape);
	if (worker_settings()->track_activity_query_size || client->tally.extra)
		activity_keep_text(client, request);
}

/* savepoints.c */

/* Follows a statement that has succeeded. */
void savepoints_follow(struct server *server, struct shape *statement, uint64_t rows);

/* report.c: control thread. */

void report_init(const struct config *config);
void report_add(const struct query_label *label, const struct query_counts *counts, usec_t now);
void report_close(void);
