/* variant.h: what a worker remembers about the shapes that it might rewrite.
 * A variant is one statement that texts of a shape turn into: it fixes the settings, the parameters' types and the
 * literals that stay. It is found by equal bytes, never by a hash alone.
 * Threads:   the shape's worker.
 * Ownership: the shape owns its state, and the state its variants. The least recently used variants are freed to keep
 *            within the limits; to keep one across callbacks, pin it. */
#pragma once

#include "query/shape.h"
#include "rewrite/state.h"
#include "rewrite/watch.h"
#include "sql/bounds.h"
#include "sql/plan.h"
#include "wire/statement.h"

enum { VARIANTS_MAX = 8192, VARIANT_BYTES_MAX = 16 << 20 }; /* for each worker */
enum { VARIANT_FAILURES_MAX = 8 };
/* A new variant takes the place of one that has been unused for this long, whose proof and copies have expired. */
#define VARIANT_IDLE (60 * USEC_PER_SEC)

struct rewrite_shape {
	struct shape *shape;
	struct variant_table *table;
	struct list link;      /* in the table */
	struct list variants;  /* most recently used first */
	struct sql_plan *plan; /* a copy with this worker's vetoes; NULL until there is one */
	uint32_t vetoes;       /* how often they have changed */
	usec_t vetoed_at;      /* or 0 */
	uint32_t sightings;    /* that no variant has counted */
	const char *reason;    /* why its latest query was not rewritten, or NULL if it could be */
	bool refused;          /* and more sightings will not change that */
	uint64_t calls[2];     /* as written, and prepared */
	struct watch watch;
};

/* The start of every variant's key. */
struct variant_scope {
	struct rewrite_shape *state;
	uint64_t context;
	int64_t session; /* see expiry_session */
	uint32_t vetoes;
	uint32_t lifted; /* the rest of the key is from sql_lift_values, not a Parse body */
};

struct variant {
	UT_hash_handle hh;
	struct list in_state, in_table;
	struct rewrite_shape *state;
	struct statement *statement; /* held; NULL until it has repeated */
	usec_t used;                 /* when it was last added or found */
	usec_t proved;               /* when the proof that holds was sent, or 0 */
	usec_t examined;             /* when the latest that asked the catalog was */
	usec_t queued;               /* when a proof that is still to end was queued, or 0 */
	uint64_t types;              /* a hash of the parameters' types that it found */
	usec_t stale;                /* copies on servers from before then are not to be used */
	const char *refusal;         /* why it is not rewritten, or NULL */
	usec_t refused_at;
	struct sql_bound *bounds; /* one for each parameter, where the plan narrows; NULL until needed */
	usec_t bounded_at;        /* when they were last cleared */
	uint16_t bound_count;
	uint32_t debt; /* what its proofs have cost and its calls have yet to repay; see proof.h */
	uint32_t sightings, pins;
	uint8_t failures; /* of proofs, or of attempts, in a row */
	bool rowless;     /* it is a write without RETURNING, so no change of schema can give it columns */
	bool inferred;    /* the server chose a type for some string, and a change of schema would not revise that */
	size_t key_len;
	uint8_t key[];
};

/* Finds or makes the shape's state. NULL without memory. */
struct rewrite_shape *rewrite_shape_get(struct shape *shape);
/* Gives the state a copy of the plan, unless it has one. */
void rewrite_shape_adopt(struct rewrite_shape *state, const struct sql_plan *plan);
/* Keeps the literal of this hole in the text from now on. */
void rewrite_shape_veto(struct rewrite_shape *state, uint32_t hole);
void rewrite_shape_forgive(struct rewrite_shape *state);
bool rewrite_shape_excluded(const struct rewrite_shape *state);

static inline bool rewrite_shape_writes(const struct rewrite_shape *state)
{
	return state->shape->class.kind != SQL_KIND_SELECT || state->plan->writes_in_cte;
}

static inline void rewrite_shape_note(struct rewrite_shape *state, const char *reason, bool refused)
{
	state->reason = reason;
	state->refused = refused;
}

/* The calling worker's states, by `link`. */
struct list *rewrite_shapes(void);

/* The key starts with a struct variant_scope. */
struct variant *variant_find(struct rewrite_shape *state, const struct buf *key);
/* NULL without memory. */
struct variant *variant_add(struct rewrite_shape *state, const struct buf *key);
/* Gives it the statement with this Parse body. False without memory. */
bool variant_define(struct variant *variant, const struct buf *body);
/* Whether a plan made without these parameters may run with them. Bounds from before `since` are forgotten. */
bool variant_admits(struct variant *variant, uint16_t count, struct reader values, usec_t since);
/* The server has planned for these, which variant_admits has seen. */
void variant_widen(struct variant *variant, struct reader values);
void variant_refuse(struct variant *variant, const char *reason);
/* These also hold and drop the shape. */
void variant_pin(struct variant *variant);
void variant_unpin(struct variant *variant);

static inline struct variant_scope variant_scope(const struct variant *variant)
{
	struct variant_scope scope;

	memcpy(&scope, variant->key, sizeof scope);
	return scope;
}
