#include "rewrite/learn.h"

#include "link/link.h"
#include "query/analyser.h"
#include "rewrite/expiry.h"
#include "rewrite/proof.h"

/* What a server has refused is tried again after this long. */
#define GRUDGE (60 * USEC_PER_SEC)

enum { WAITS_MAX = 6 };

struct plan_wait {
	struct analysis_wait reading;
	struct client *client; /* held */
};

bool learn_is_forced(void)
{
	return worker_settings()->auto_prepare_threshold == 0;
}

static bool has_repeated(uint32_t *sightings)
{
	if (*sightings < UINT32_MAX)
		++*sightings;
	return *sightings >= (uint32_t)worker_settings()->auto_prepare_threshold;
}

static bool may_wait(const struct sighting *sighting)
{
	return learn_is_forced() && sighting->client->link != LINK_BATCHED && sighting->waits < WAITS_MAX;
}

static void plan_arrived(struct analysis_wait *reading)
{
	struct plan_wait *wait = container_of(reading, struct plan_wait, reading);

	client_resume(wait->client, WAIT_PLAN);
	client_drop(wait->client);
	free(wait);
}

static enum readiness await_plan(const struct sighting *sighting)
{
	struct plan_wait *wait = may_wait(sighting) ? calloc(1, sizeof *wait) : NULL;

	if (!wait)
		return NOT_READY;
	wait->reading.ready = plan_arrived;
	wait->client = sighting->client;
	client_hold(wait->client);
	client_wait(wait->client, WAIT_PLAN);
	analyser_await(&wait->reading);
	return READY_SOON;
}

/* Why the shape is not rewritten, whatever its literals, or NULL. */
static const char *shape_refusal(const struct rewrite_shape *state)
{
	if (state->shape->effects)
		return "it may change the session";
	if (state->plan->refusal)
		return state->plan->refusal;
	return worker_settings()->max_prepared_statements > 0 ? NULL : "max_prepared_statements is 0";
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
		if (has_repeated(&state->sightings))
			analyser_want_plan(shape);
		rewrite_shape_adopt(state, shape->plan);
		if (!state->plan)
			return await_plan(sighting);
	}

	const char *refusal = shape_refusal(state);
	if (refusal)
		rewrite_shape_note(state, refusal, true);
	if (refusal || rewrite_shape_excluded(state) || watch_resting(&state->watch, worker_now()))
		return NOT_READY;
	if (state->vetoed_at && worker_now() - state->vetoed_at > GRUDGE &&
	    state->vetoed_at < expiry_last_ddl(sighting->client))
		rewrite_shape_forgive(state);
	return READY;
}

bool learn_scope(struct sighting *sighting, bool lifted)
{
	struct variant_scope scope = {.state = sighting->state,
	                              .session = expiry_session(sighting->client->server),
	                              .vetoes = sighting->state->vetoes,
	                              .lifted = lifted};
	bool known = expiry_context(sighting->client, &scope.context);

	buf_add(&sighting->key, &scope, sizeof scope);
	return known;
}

static void define(const struct sighting *sighting)
{
	const struct buf *key = &sighting->key;
	struct variant *variant = sighting->variant;
	struct buf body = {0};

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
	variant_define(variant, &body);
	buf_free(&body);
}

static void repay(struct variant *variant, uint32_t amount)
{
	variant->debt -= amount < variant->debt ? amount : variant->debt;
}

static enum readiness prove(const struct sighting *sighting)
{
	struct client *client = sighting->client;
	struct variant *variant = sighting->variant;
	enum proof_age age = expiry_of_proof(client, variant);

	if (age != PROOF_FRESH && variant->debt >= PROOF_DEBT_MAX && !learn_is_forced()) {
		repay(variant, 1);
		rewrite_shape_note(sighting->state, "its proofs expire before they are of use", true);
		return NOT_READY;
	}
	repay(variant, age == PROOF_VOID ? 1 : PROOF_YIELD);
	if (age == PROOF_FRESH)
		return READY;
	rewrite_shape_note(sighting->state, "it awaits a proof", false);
	/* The proof that this request waited for has failed. */
	if (sighting->waits && variant->failures)
		return NOT_READY;
	proof_queue(client, variant, sighting->request);
	if (age == PROOF_DUE)
		return READY;
	if (!may_wait(sighting) || client->server->exchange.status != 'I')
		return NOT_READY;
	proof_send(client);
	return client_await_replies(client) ? READY_SOON : NOT_READY;
}

static bool is_refused(const struct sighting *sighting)
{
	struct variant *variant = sighting->variant;

	if (variant->refusal && worker_now() - variant->refused_at > GRUDGE) {
		variant->refusal = NULL;
		variant->failures = 0;
	}
	if (variant->refusal)
		rewrite_shape_note(sighting->state, variant->refusal, true);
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
	if (!has_repeated(&variant->sightings)) {
		rewrite_shape_note(state, "its types and the literals that stay in it have yet to repeat", false);
		return NOT_READY;
	}
	if (!variant->statement)
		define(sighting);
	if (!variant->statement)
		return NOT_READY;
	return sighting->needs_proof ? prove(sighting) : READY;
}
