#include "rewrite/learn.h"

#include "link/link.h"
#include "query/analyser.h"
#include "query/catalog.h"
#include "rewrite/changes.h"
#include "rewrite/proof.h"

/* After a change of schema, what an examination has found is looked into again, but no sooner than this. */
#define EXAMINATION_INTERVAL (10 * USEC_PER_SEC)

enum {
	WAITS_MAX = 8,
	USEFUL_CALLS =
		100, /* a proof that serves fewer is a setback, which doubles the sightings that the next awaits */
	SETBACKS_MAX = 10,
};

struct plan_wait {
	struct analysis_wait analysis;
	struct client *client; /* held */
};

static bool has_repeated(uint32_t *sightings, unsigned doublings)
{
	if (*sightings < UINT32_MAX)
		++*sightings;
	return *sightings >= (uint64_t)worker_settings()->auto_prepare_threshold << doublings;
}

static bool may_wait(const struct sighting *sighting)
{
	return learn_is_forced() && sighting->client->link != LINK_BATCHED && sighting->waits < WAITS_MAX;
}

static void plan_arrived(struct analysis_wait *analysis)
{
	struct plan_wait *wait = container_of(analysis, struct plan_wait, analysis);

	client_resume(wait->client, WAIT_PLAN);
	client_drop(wait->client);
	free(wait);
}

static enum readiness await_plan(const struct sighting *sighting)
{
	struct plan_wait *wait = may_wait(sighting) ? calloc(1, sizeof *wait) : NULL;

	if (!wait)
		return NOT_READY;
	wait->analysis.ready = plan_arrived;
	wait->client = sighting->client;
	client_hold(wait->client);
	client_wait(wait->client, WAIT_PLAN);
	analyser_await(&wait->analysis);
	return READY_SOON;
}

/* Why the shape is not rewritten, whatever its literals, or NULL. */
static const char *shape_refusal(const struct rewrite_shape *state, uint32_t reach)
{
	if (state->shape->effects || reach & (CATALOG_EFFECTS | CATALOG_DYNAMIC))
		return "it may change the session";
	if (state->plan->refusal)
		return state->plan->refusal;
	if (state->has_failed)
		return "rewriting has once made it fail";
	/* A statement and its guard must fit in a server's cache together. */
	return worker_settings()->max_prepared_statements >= 2 ? NULL : "max_prepared_statements is below 2";
}

enum readiness learn_shape(struct sighting *sighting)
{
	struct shape *shape = sighting->request->shape;

	/* A shape that is seen once must cost nothing. */
	if (!shape->rewrite &&
	    (!sql_can_prepare(shape->class) || shape->truncated || !(shape->reused || learn_is_forced())))
		return NOT_READY;

	struct rewrite_shape *state = sighting->state = rewrite_shape_get(shape);
	if (!state)
		return NOT_READY;
	if (!state->plan) {
		if (has_repeated(&state->sightings, 0))
			analyser_want_plan(shape);
		rewrite_shape_adopt(state, shape->plan);
		if (!state->plan)
			return await_plan(sighting);
	}

	const char *refusal = shape_refusal(state, sighting->request->reach);
	if (refusal)
		rewrite_shape_note(state, REWRITE_REFUSED, refusal);
	if (refusal || rewrite_shape_excluded(state) || trial_lost(&state->trial, worker_now()))
		return NOT_READY;
	if (state->vetoed_at && worker_now() - state->vetoed_at > EXAMINATION_INTERVAL &&
	    state->vetoed_at < changes_last(sighting->client))
		rewrite_shape_clear_vetoes(state);
	return READY;
}

bool learn_scope(struct sighting *sighting, bool lifted)
{
	struct variant_scope scope = {.state = sighting->state,
	                              .session = changes_session(sighting->client->server),
	                              .vetoes = sighting->state->vetoes,
	                              .lifted = lifted};
	bool known = changes_context(sighting->client, &scope.context);

	buf_add(&sighting->key, &scope, sizeof scope);
	return known;
}

static void define(const struct sighting *sighting)
{
	const struct buf *key = &sighting->key;
	struct variant *variant = sighting->variant;
	struct buf body = {0};

	variant->examined = worker_now();
	variant->schema = changes_schema_id(sighting->client);
	if (sighting->lift ? sql_lift_reads_clock(sighting->lift) : sighting->request->reads_clock) {
		variant_refuse(variant, "a string that stays in it may read the clock");
		return;
	}
	if (sighting->lift)
		sql_lift_statement(sighting->lift, &body);
	else
		buf_add(&body, buf_bytes(key) + sizeof(struct variant_scope),
		        buf_len(key) - sizeof(struct variant_scope));
	variant->inferred = sighting->inferred;
	if (!body.failed)
		variant_set_statements(variant, statement_private(buf_bytes(&body), buf_len(&body), false), NULL);
	buf_free(&body);
}

static bool examination_is_old(const struct sighting *sighting)
{
	const struct variant *variant = sighting->variant;

	return worker_now() - variant->examined > EXAMINATION_INTERVAL &&
	       variant->schema != changes_schema_id(sighting->client);
}

/* Where a failure would reach the client, the guard must have passed since the last known change. */
static bool is_proved(const struct sighting *sighting)
{
	const struct variant *variant = sighting->variant;

	if (variant->stage != VARIANT_PROVED)
		return false;
	if (sighting->client->shard->settings.auto_prepare == AUTO_PREPARE_OBSERVE)
		return variant->state->saving;
	return sighting->may_retry || variant->confirmed > changes_last(sighting->client);
}

/* A proof costs the server as much as tens of queries. Those that are wasted, as under constant DDL, get rarer. */
static bool deserves_proof(struct variant *variant)
{
	if (variant->served) {
		variant->setbacks =
			variant->served >= USEFUL_CALLS ? 0 : variant->setbacks + (variant->setbacks < SETBACKS_MAX);
		variant->sightings = variant->served = 0;
	}
	return has_repeated(&variant->sightings, variant->setbacks);
}

static enum readiness prove(const struct sighting *sighting)
{
	struct client *client = sighting->client;
	struct variant *variant = sighting->variant;

	if (is_proved(sighting)) {
		variant->served += variant->served < USEFUL_CALLS;
		if (examination_is_old(sighting))
			proof_queue(client, variant, sighting->request, true);
		return READY;
	}
	rewrite_shape_note(sighting->state, REWRITE_LEARNING,
	                   variant->proof_failed ? "its last proof met an error" : "it awaits a proof");
	/* A request waits for only one proof that fails. */
	if (!deserves_proof(variant) || (sighting->waits && variant->proof_failed))
		return NOT_READY;
	proof_queue(client, variant, sighting->request, false);
	if (!may_wait(sighting) || client->server->exchange.status != 'I')
		return NOT_READY;
	proof_send(client);
	return client_await_replies(client) ? READY_SOON : NOT_READY;
}

static bool is_refused(const struct sighting *sighting)
{
	struct variant *variant = sighting->variant;

	if (learn_is_forced() && !sighting->waits && variant->examined <= changes_last_ddl(sighting->client)) {
		variant->stage = VARIANT_UNPROVED;
		variant->refusal = NULL;
	}
	if (variant->refusal && examination_is_old(sighting))
		variant->refusal = NULL;
	if (variant->refusal)
		rewrite_shape_note(sighting->state, REWRITE_REFUSED, variant->refusal);
	return variant->refusal;
}

enum readiness learn_variant(struct sighting *sighting)
{
	struct rewrite_shape *state = sighting->state;
	struct variant *variant = variant_find(state, &sighting->key);

	/* Only a Parse has been checked for strings that read the clock. */
	if (sighting->request->message.type == 'B' && !(variant && variant->statement))
		return NOT_READY;
	if (!variant && (variant = variant_add(state, &sighting->key))) {
		variant->sightings = state->sightings;
		state->sightings = 0;
	}
	sighting->variant = variant;
	if (!variant || is_refused(sighting))
		return NOT_READY;
	if (!variant->statement && !has_repeated(&variant->sightings, 0)) {
		rewrite_shape_note(state, REWRITE_LEARNING,
		                   "its types and the literals that stay in it have yet to repeat");
		return NOT_READY;
	}
	if (!variant->statement)
		define(sighting);
	return variant->statement ? prove(sighting) : NOT_READY;
}
