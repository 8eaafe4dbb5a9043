/* shape.h: what a worker knows about all the texts of one shape, in one pool and one dialect. A shape is a text without
 * its literals and comments; see sql/scan.h.
 * Threads:   the calling worker, which has a cache of its own. The analysis thread reads the fields that never change
 *            while it has a hold.
 * Ownership: counted holds; the cache has one until it evicts the shape. */
#pragma once

#include "base/list.h"
#include "query/request.h"
#include "sql/classify.h"
#include "sql/outline.h"
#include "stats/table.h"

/* From this length on, reading a text would hold up a worker's other clients. */
enum { LARGE_TEXT = 32 * 1024 };

/* The fingerprint and the text that a shape is shown under. It never changes, and any thread may drop it. */
struct identity {
	_Atomic uint32_t holds;
	bool parsed;
	struct query_label label;
	char storage[];
};

struct shape {
	uint64_t hash;
	struct shape *next; /* in its bucket of the cache */
	struct shape *root; /* held: stands for the pool and for its statements that have no shape. NULL in that one */
	uint32_t len, holds;
	struct sql_dialect dialect;
	uint16_t effects; /* of sql_effects */
	struct sql_class class;
	struct reach_memo reach;
	bool misread : 1;     /* its texts run although the catalog lacks a name in them; see catalog/watch.h */
	bool truncated : 1;   /* the bytes are only the start of the shape */
	bool commented : 1;   /* the texts end in a comment */
	bool reused : 1;      /* was looked up again since the cache last considered evicting it */
	bool queued : 1;      /* is due for analysis, or being analysed */
	bool plan_wanted : 1; /* see analyser_want_plan */

	/* How it has run; see query/history.h. */
	int16_t good_runs;
	uint16_t least_reply;
	uint32_t typical;

	/* See query/analyser.h. */
	struct identity *identity; /* held; NULL until analysed */
	struct sql_plan *plan;     /* NULL until wanted and built */
	struct list in_analyser;
	uint64_t ticket;
	const char *warning;

	/* Each feature's private state, or NULL. */
	struct shape_tally *tally;
	struct rewrite_shape *rewrite;

	struct list age; /* in one of the cache's two queues */
	uint8_t bytes[];
};

/* Makes the calling thread's cache. `freeing` is told of each shape that is about to be freed. False without memory. */
bool shapes_start(void (*freeing)(struct shape *shape));
/* The cache keeps about so many shapes that have repeated, and as many that have not. */
void shapes_set_capacity(size_t count);
/* Visits the shapes in the cache. The visitor must not look any up. */
void shapes_each(void (*visit)(struct shape *shape, void *arg), void *arg);
/* Frees the cache. Shapes that are held elsewhere stay valid. */
void shapes_stop(void);

/* A root for the shapes of one pool, held. NULL without memory. */
struct shape *shape_new_root(const char *database, const char *user);

/* What only a whole text can tell about a shape. Any thread may work it out. */
struct shape_facts {
	struct sql_class class;
	uint16_t effects;
};
struct shape_facts shape_facts_of(const char *text, size_t len, struct sql_dialect dialect);

/* Scans the request's text, unless request->scan is set. The result is valid until the thread's next scan. */
const struct sql_scan *request_scan(struct request *request, struct sql_dialect dialect);

/* These two find or make a shape, which is borrowed until the next call of either. NULL without memory. */
/* For a request that has its scan. With NULL `facts`, they are worked out from the text if the shape is new. */
struct shape *shape_of_request(struct shape *root, const struct request *request, struct sql_dialect dialect,
                               const struct shape_facts *facts);
/* For a statement within the bytes of `whole`. */
struct shape *shape_of_part(struct shape *whole, struct sql_outline part);

/* For shape_drop. */
void shape_free(struct shape *shape);

/* All of these accept NULL. */
static inline struct shape *shape_hold(struct shape *shape)
{
	if (shape)
		shape->holds++;
	return shape;
}

static inline void shape_drop(struct shape *shape)
{
	if (shape && !--shape->holds)
		shape_free(shape);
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

/* Those of sql_effects; SQL_EFFECTS_UNKNOWN for NULL. */
uint16_t shape_effects(const struct shape *shape);
/* Whether it is, or may be, DISCARD or DEALLOCATE. */
bool shape_drops_statements(const struct shape *shape);

static inline struct sql_outline shape_outline(const struct shape *shape)
{
	return (struct sql_outline){shape->bytes, shape->len, shape->dialect};
}

/* Any thread. NULL without memory. */
struct identity *identity_create(const struct query_label *label, bool parsed);
struct identity *identity_hold(struct identity *identity);
void identity_drop(struct identity *identity);
