/* variant.h: what a worker remembers about the shapes that it might rewrite.
 * A variant is one statement that texts of a shape turn into: it fixes the settings, the parameters' types and the
 * literals that stay. It is found by equal bytes, never by a hash alone.
 * Threads:   the shape's worker.
 * Ownership: the shape owns its state, and the state its variants. The least recently used variants are freed to keep
 *            within the limits; to keep one across callbacks, hold it. */
#pragma once

#include "query/shape.h"
#include "rewrite/trial.h"
#include "sql/bounds.h"
#include "sql/plan.h"
#include "wire/statement.h"

enum { VARIANTS_MAX = 8192, VARIANT_BYTES_MAX = 16 << 20 }; /* for each worker */
/* A new variant takes the place of one that has been unused for this long. */
#define VARIANT_IDLE (60 * USEC_PER_SEC)

/* What became of a shape's latest query. */
enum rewrite_outcome {
	REWRITE_LEARNING, /* it went as written, and later ones may not */
	REWRITE_REFUSED,  /* it went as written, and so will others like it */
	REWRITE_ELIGIBLE, /* it went as written only because auto_prepare is `observe` */
	REWRITE_PREPARED,
};

struct rewrite_shape {
	struct shape *shape;
	struct variant_table *table;
	struct list link;      /* in the table */
	struct list variants;  /* most recently used first */
	struct sql_plan *plan; /* a copy with this worker's vetoes; NULL until there is one */
	uint32_t vetoes;       /* how often they have changed */
	usec_t vetoed_at;      /* or 0 */
	uint32_t sightings;    /* that no variant has counted */
	enum rewrite_outcome outcome;
	const char *reason;   /* for the outcome, or NULL */
	bool has_failed;      /* rewriting has made one of its queries fail, so it is never rewritten again */
	uint64_t calls[WAYS]; /* since it first repeated */
	usec_t saving;        /* the server's time that one prepared call would save, as measured for `observe` */
	struct trial trial;
};

/* The start of every variant's key. */
struct variant_scope {
	struct rewrite_shape *state;
	uint64_t context;
	int64_t session; /* see changes_session */
	uint32_t vetoes;
	uint32_t lifted; /* the rest of the key is from sql_lift_values, not a Parse body */
};

/* How far a variant's proof has come; see rewrite/proof.h. */
enum variant_stage { VARIANT_UNPROVED, VARIANT_EXAMINED, VARIANT_PROVED };

struct variant {
	UT_hash_handle hh;
	struct list in_state, in_table;
	struct rewrite_shape *state;
	struct statement *statement; /* held; NULL until it has repeated */
	struct statement *guard;     /* held; NULL if it needs none. See sql/guard.h */
	enum variant_stage stage;
	usec_t used;      /* when it was last added or found */
	usec_t queued;    /* when a proof that is still to end was queued, or 0 */
	usec_t examined;  /* when it was last examined, or got its statement */
	uint64_t schema;  /* changes_schema_id at that time */
	usec_t confirmed; /* when the latest guard that passed was sent */
	struct {
		uint64_t server_id;
		usec_t at;
	} guard_sent;             /* the latest, whether answered or not */
	const char *refusal;      /* why it is not rewritten, or NULL */
	struct sql_bound *bounds; /* one for each parameter, where the plan narrows; NULL until needed */
	uint16_t bound_count;
	uint32_t sightings; /* towards its next proof */
	uint32_t served;    /* calls since its last proof, which counts as one */
	uint32_t holds;
	uint8_t setbacks;  /* proofs in a row that failed or were of little use */
	uint8_t failures;  /* calls in a row that failed before they ran */
	bool proof_failed; /* its latest did */
	bool suspected;    /* a call failed when prepared and succeeded as written */
	bool inferred;     /* the server chooses the type of some parameter */
	bool tables_only;  /* it uses no view and no function of a user's */
	size_t key_len;
	uint8_t key[];
};

/* Finds or makes the shape's state. NULL without memory. */
struct rewrite_shape *rewrite_shape_get(struct shape *shape);
/* Gives the state a copy of the plan, unless it has one. */
void rewrite_shape_adopt(struct rewrite_shape *state, const struct sql_plan *plan);
/* Keeps the literal of this hole in the text from now on. */
void rewrite_shape_veto(struct rewrite_shape *state, uint32_t hole);
void rewrite_shape_clear_vetoes(struct rewrite_shape *state);
bool rewrite_shape_excluded(const struct rewrite_shape *state);

static inline bool rewrite_shape_writes(const struct rewrite_shape *state)
{
	return state->shape->class.kind != SQL_KIND_SELECT || state->plan->writes_in_cte;
}

static inline void rewrite_shape_note(struct rewrite_shape *state, enum rewrite_outcome outcome, const char *reason)
{
	state->outcome = outcome;
	state->reason = reason;
}

/* The calling worker's states, by `link`. */
struct list *rewrite_shapes(void);

/* The key starts with a struct variant_scope. */
struct variant *variant_find(struct rewrite_shape *state, const struct buf *key);
/* NULL without memory. */
struct variant *variant_add(struct rewrite_shape *state, const struct buf *key);
/* Takes over the caller's holds, and forgets the bounds. `guard` may be NULL. */
void variant_set_statements(struct variant *variant, struct statement *statement, struct statement *guard);
/* Whether a plan made without these `count` parameters may run with them. `arguments` are as for sql_bounds_admit. */
bool variant_admits(struct variant *variant, uint16_t count, struct reader arguments);
/* The server has planned for these, which variant_admits has seen. */
void variant_widen(struct variant *variant, uint16_t count, struct reader arguments);
void variant_refuse(struct variant *variant, const char *reason);
/* These also hold and drop the shape. */
void variant_hold(struct variant *variant);
void variant_drop(struct variant *variant);

static inline struct variant_scope variant_scope(const struct variant *variant)
{
	struct variant_scope scope;

	memcpy(&scope, variant->key, sizeof scope);
	return scope;
}
