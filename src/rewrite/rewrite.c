/* Decides, for each request, whether it goes as it was written. */
#include "rewrite/rewrite.h"

#include "link/send.h"
#include "prepared/prepared.h"
#include "rewrite/attempt.h"
#include "rewrite/changes.h"
#include "rewrite/learn.h"
#include "rewrite/proof.h"
#include "rewrite/state.h"
#include "session/session.h"
#include "wire/build.h"

/* With more statements in use than a server may keep, each would push out one that is about to be needed. So a full
 * cache takes in no more than one in this time, and those that are used most get in first. */
#define EVICTION_INTERVAL (100 * USEC_PER_MSEC)

enum { FIRST_VERSION_WITH_NEW_NUMBERS = 16 };

static const char in_pipeline[] = "it is sent in a pipeline";

/* Whether the server's transaction status is the one that the request will meet. */
static bool status_is_known(const struct client *client)
{
	const struct exchange *x = &client->server->exchange;

	if (x->unsynced || x->spare)
		return false;
	for (uint32_t i = 0; client->link != LINK_BATCHED && i < x->count; i++) {
		const struct owed *owed = exchange_at(x, i);

		if (!owed_is(owed, ERRAND_PROOF) && !owed_is(owed, ERRAND_RESTORE))
			return false;
	}
	return true;
}

/* Why this client's request cannot be rewritten at this moment, or NULL. */
static const char *obstacle(const struct sighting *sighting)
{
	const struct client *client = sighting->client;

	if (!status_is_known(client))
		return in_pipeline;
	if (client->server->exchange.status == 'E' ||
	    (!sighting->may_retry && client->shard->settings.auto_prepare == AUTO_PREPARE_AUTOCOMMIT))
		return "it runs in a transaction block";
	return sighting->request->text_len >= LARGE_TEXT ? "too long" : NULL;
}

/* Whether the time until its reply will be the request's own. */
static bool can_be_timed(const struct client *client)
{
	return !client->server->exchange.count;
}

static bool has_room(struct server *server, const struct statement *statement)
{
	const struct statement_cache *cache = prepared_cache(server);

	if (cache->count < (uint32_t)worker_settings()->max_prepared_statements ||
	    statement_cache_find(cache, statement) || learn_is_forced())
		return true;
	if (worker_now() - server->rewrite->evicted_at < EVICTION_INTERVAL)
		return false;
	server->rewrite->evicted_at = worker_now();
	return true;
}

static enum readiness try_variant(struct sighting *sighting, struct attempt_order *order)
{
	struct client *client = sighting->client;
	struct rewrite_shape *state = sighting->state;
	enum readiness readiness = learn_variant(sighting);

	if (readiness != READY)
		return readiness;
	if (client->shard->settings.auto_prepare == AUTO_PREPARE_OBSERVE) {
		rewrite_shape_note(state, REWRITE_ELIGIBLE,
		                   sighting->may_retry ? NULL : "only with auto_prepare = always");
		return NOT_READY;
	}
	rewrite_shape_note(state, REWRITE_PREPARED, NULL);
	order->variant = sighting->variant;
	order->may_retry = sighting->may_retry;
	/* A statement that waited for the DDL's lock would most likely fail its guard. */
	if (((order->variant->inferred || !order->may_retry) && changes_under_way(client)) ||
	    !has_room(client->server, order->variant->statement))
		return NOT_READY;
	order->timed = (!order->use || order->use->executes) && can_be_timed(client) && !learn_is_forced();
	sighting->for_trial = order->timed && trial_choose(&state->trial) == WAY_WRITTEN;
	return !sighting->for_trial && attempt_send(client, sighting->request, order) ? READY : NOT_READY;
}

static enum readiness decline(const struct sighting *sighting, const char *reason)
{
	rewrite_shape_note(sighting->state, REWRITE_REFUSED, reason);
	return NOT_READY;
}

static bool reads_new_numbers(const struct server *server)
{
	const char *version = session_server_reports(server, "server_version");

	return version && strtol(version, NULL, 10) >= FIRST_VERSION_WITH_NEW_NUMBERS;
}

/* Makes the arguments of a Bind from the literals. False if only the server can read one. */
static bool lift_arguments(struct sighting *sighting, const struct unnamed_use *use, struct buf *arguments,
                           struct sql_lifted *lifted)
{
	put_u32(arguments, 0); /* no formats, so all is text; then the count, in two bytes */
	if (!sql_lift_values(sighting->lift, &sighting->key, arguments, lifted) ||
	    (lifted->new_numbers && !reads_new_numbers(sighting->client->server)))
		return false;
	/* The result's formats follow the values, of which such a use has none. */
	if (use)
		buf_add(arguments, use->values.pos, use->values.left);
	else
		put_u16(arguments, 0);
	if (!arguments->failed)
		store_u32(buf_bytes(arguments), lifted->count);
	return !arguments->failed;
}

static enum readiness try_lifting(struct sighting *sighting, const struct unnamed_use *use)
{
	struct request *query = sighting->request;
	const struct sql_plan *plan = sighting->state->plan;

	if (!use && buf_len(&sighting->client->conn.in) != query->message.size)
		return decline(sighting, in_pipeline);
	if (plan->parameters)
		return decline(sighting, "it has parameters but no values");

	struct sql_lift lift = {plan, request_scan(query, query->shape->dialect)->spans, query->text, query->text_len,
	                        query->shape->dialect};
	struct sql_lifted lifted;
	struct buf arguments = {0};
	enum readiness readiness;
	sighting->lift = &lift;
	if (lift_arguments(sighting, use, &arguments, &lifted)) {
		struct attempt_order order = {.use = use,
		                              .arguments = {buf_bytes(&arguments), buf_len(&arguments), false},
		                              .count = lifted.count};

		sighting->inferred = lifted.inferred;
		readiness = try_variant(sighting, &order);
	} else {
		readiness = decline(sighting, "only the server can read one of its literals");
	}
	sighting->lift = NULL;
	buf_free(&arguments);
	return readiness;
}

static enum readiness try_unnamed(struct sighting *sighting, const struct unnamed_use *use)
{
	unnamed_statement(use, sighting->request, &sighting->key);
	sighting->inferred = unnamed_infers(use, sighting->state->plan->parameters);
	return try_variant(sighting,
	                   &(struct attempt_order){.use = use, .arguments = use->arguments, .count = use->count});
}

/* `use` is NULL for a Query. READY means that the request has been sent in its rewritten form. */
static enum readiness try_request(struct sighting *sighting, const struct unnamed_use *use)
{
	enum readiness readiness = learn_shape(sighting);

	if (readiness != READY)
		return readiness;
	sighting->may_retry = sighting->client->server->exchange.status == 'I';

	const char *reason = obstacle(sighting);
	if (reason)
		return decline(sighting, reason);

	bool lifts = !use || unnamed_is_literal(use);
	if (!learn_scope(sighting, lifts))
		readiness = decline(sighting, "its session is changing");
	else
		readiness = lifts ? try_lifting(sighting, use) : try_unnamed(sighting, use);
	buf_free(&sighting->key);
	return readiness;
}

static void stop_timing(struct client_rewrite *own)
{
	shape_assign(&own->timed, NULL);
}

static void clear_suspect(struct client_rewrite *own)
{
	if (own->suspect)
		variant_drop(own->suspect);
	own->suspect = NULL;
}

static void count_as_written(const struct sighting *sighting)
{
	struct client_rewrite *own = sighting->client->rewrite;

	sighting->state->calls[WAY_WRITTEN]++;
	if (!can_be_timed(sighting->client))
		return;
	shape_assign(&own->timed, sighting->state->shape);
	own->timed_since = worker_now();
	own->timed_for_trial = sighting->for_trial;
}

static struct client_rewrite *state_of(struct client *client)
{
	if (!client->rewrite)
		client->rewrite = calloc(1, sizeof *client->rewrite);
	return client->rewrite;
}

bool rewrite_awaits_sync(struct client *client)
{
	return state_of(client) && unnamed_awaits_sync(client);
}

enum verdict rewrite_request(struct client *client, struct request *request)
{
	struct client_rewrite *own = state_of(client);

	if (!own)
		return REQUEST_FORWARD;

	struct sighting sighting = {.client = client, .request = request, .waits = own->waits};
	struct unnamed_use use;
	bool is_query = request->message.type == 'Q', retrying = own->retrying;
	enum readiness readiness = NOT_READY;

	own->retrying = false;
	own->waits = 0;
	if (own->suspect && own->suspect->state->shape != request->shape)
		clear_suspect(own);
	if (!request->shape)
		return REQUEST_FORWARD;
	changes_on_request(client->server, request->shape);
	/* A Bind that follows its Parse has been judged with it. */
	if (!is_query && (client->server->exchange.unsynced || !unnamed_read(&use, client, request)))
		return REQUEST_FORWARD;
	if (retrying)
		sighting.state = request->shape->rewrite;
	else
		readiness = try_request(&sighting, is_query ? NULL : &use);
	if (readiness == READY_SOON)
		own->waits = (uint8_t)(sighting.waits + 1);
	if (readiness != NOT_READY)
		return REQUEST_WAIT;
	if (sighting.state && (is_query || use.executes))
		count_as_written(&sighting);
	return REQUEST_FORWARD;
}

void rewrite_unlink(struct client *client)
{
	struct client_rewrite *own = client->rewrite;

	changes_on_unlink(client->server);
	if (!own)
		return;
	attempt_abandon(client);
	stop_timing(own);
	proof_forget(client);
	if (!own->retrying)
		clear_suspect(own);
}

static void on_ready(struct server *server, struct client *client)
{
	const struct exchange *x = &server->exchange;
	struct client_rewrite *own = client->rewrite;

	if (own->timed)
		trial_record(&own->timed->rewrite->trial, WAY_WRITTEN, own->timed_for_trial,
		             worker_now() - own->timed_since, worker_now());
	stop_timing(own);
	clear_suspect(own);
	if (own->proofs && x->status == 'I' && x->count == 1 && !x->unsynced && !x->spare &&
	    server->state != SERVER_SHARED && !client->passing)
		proof_send(client);
}

void rewrite_reply(struct server *server, const struct owed *owed, const struct message *message)
{
	struct client_rewrite *own = server->client ? server->client->rewrite : NULL;

	if (message->type == 'Z') {
		changes_on_ready(server);
		if (own)
			on_ready(server, server->client);
		return;
	}
	changes_on_complete(server, owed, message);
	/* Its next examination tells a change of schema from a fault of rewriting. */
	if (own && own->suspect) {
		own->suspect->suspected = true;
		own->suspect->stage = VARIANT_UNPROVED;
	}
}

bool rewrite_only_proving(const struct server *server)
{
	return proof_is_all_owed(server);
}

void rewrite_client_free(struct client *client)
{
	stop_timing(client->rewrite);
	clear_suspect(client->rewrite);
	proof_forget(client);
	free(client->rewrite);
}
