/* Decides, for each request, whether it goes as it was written. */
#include "rewrite/rewrite.h"

#include "link/send.h"
#include "prepared/prepared.h"
#include "rewrite/attempt.h"
#include "rewrite/expiry.h"
#include "rewrite/learn.h"
#include "rewrite/proof.h"
#include "session/session.h"

enum {
	TEXT_MAX = 32 * 1024 - 1, /* the longest that a worker scans itself */
	EVICTION_ODDS = 256,
	EVICTION_ODDS_OUTLIVED = 16,
	FIRST_VERSION_WITH_NEW_NUMBERS = 16,
};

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
	uint8_t status = client->server->exchange.status;

	if (!status_is_known(client))
		return "it is sent in a pipeline";
	if (status == 'E' || (status == 'T' && client->shard->settings.auto_prepare != AUTO_PREPARE_ALWAYS))
		return "it runs in a transaction block";
	return sighting->request->text_len > TEXT_MAX ? "too long" : NULL;
}

/* With more statements in use than a server may keep, each would push out one that is about to be needed. So a full
 * cache takes in only a few, and those that are used most get in first. Less is lost with one that has expired. */
static bool has_room(struct server *server, const struct statement *statement)
{
	const struct statement_cache *cache = prepared_cache(server);

	if (cache->count < (uint32_t)worker_settings()->max_prepared_statements ||
	    statement_cache_find(cache, statement) || learn_is_forced())
		return true;

	const struct cached_statement *coldest = container_of(cache->lru.next, struct cached_statement, lru);
	return ++server->rewrite->turned_away %
	               (expiry_outlived(coldest->parsed) ? EVICTION_ODDS_OUTLIVED : EVICTION_ODDS) ==
	       0;
}

static enum readiness launch(struct sighting *sighting, struct attempt_order *order)
{
	struct client *client = sighting->client;
	enum readiness readiness = learn_variant(sighting);
	bool runs = !order->batch || order->batch->executes;

	if (readiness != READY)
		return readiness;
	rewrite_shape_note(sighting->state, NULL, false);
	order->variant = sighting->variant;
	if (expiry_suspends(client, order->variant) || !has_room(client->server, order->variant->statement))
		return NOT_READY;
	sighting->sampled = runs && !client->server->exchange.count && !learn_is_forced() &&
	                    watch_wants_simple(&sighting->state->watch);
	if (sighting->sampled)
		return NOT_READY;
	/* The first runs after a Parse are planned for their own values. */
	order->widens = !variant_admits(order->variant, order->count, order->values, expiry_last_ddl(client));
	order->since = order->widens ? INT64_MAX : expiry_since(client, order->variant);
	return attempt_send(client, sighting->request, order) ? READY : NOT_READY;
}

static enum readiness decline(const struct sighting *sighting, const char *reason)
{
	rewrite_shape_note(sighting->state, reason, true);
	return NOT_READY;
}

static bool reads_new_numbers(const struct server *server)
{
	const char *version = session_server_reports(server, "server_version");

	return version && strtol(version, NULL, 10) >= FIRST_VERSION_WITH_NEW_NUMBERS;
}

static enum readiness try_lifting(struct sighting *sighting, const struct unnamed_batch *batch)
{
	struct request *query = sighting->request;
	const struct sql_plan *plan = sighting->state->plan;

	if (!batch && buf_len(&sighting->client->conn.in) != query->message.size)
		return decline(sighting, "it is sent in a pipeline");
	if (plan->parameters)
		return decline(sighting, "it has parameters but no values");

	struct sql_lift lift = {plan, request_scan(query, query->shape->dialect)->spans, query->text, query->text_len,
	                        query->shape->dialect};
	struct sql_lifted lifted;
	struct buf values = {0};
	enum readiness readiness;
	if (sql_lift_values(&lift, &sighting->key, &values, &lifted) &&
	    (!lifted.new_numbers || reads_new_numbers(sighting->client->server))) {
		sighting->lift = &lift;
		sighting->inferred = lifted.inferred;
		/* With no parameter the text is the same, and only a rule on a write could tell the two ways apart. */
		sighting->needs_proof = lifted.count || rewrite_shape_writes(sighting->state);
		readiness = launch(sighting,
		                   &(struct attempt_order){.batch = batch,
		                                           .lifted = true,
		                                           .values = {buf_bytes(&values), buf_len(&values), false},
		                                           .count = lifted.count});
		sighting->lift = NULL;
	} else {
		readiness = decline(sighting, "only the server can read one of its literals");
	}
	buf_free(&values);
	return readiness;
}

static enum readiness try_unnamed(struct sighting *sighting, const struct unnamed_batch *batch)
{
	unnamed_statement(batch, sighting->request, &sighting->key);
	sighting->inferred = unnamed_infers(batch, sighting->state->plan->parameters);
	return launch(sighting,
	              &(struct attempt_order){.batch = batch, .values = batch->values, .count = batch->count});
}

/* `batch` is NULL for a Query. READY means that the request has been sent in its rewritten form. */
static enum readiness try_request(struct sighting *sighting, const struct unnamed_batch *batch)
{
	enum readiness readiness = learn_shape(sighting);

	if (readiness != READY)
		return readiness;

	const char *reason = obstacle(sighting);
	if (reason)
		return decline(sighting, reason);

	bool lifts = !batch || unnamed_is_literal(batch);
	if (!learn_scope(sighting, lifts))
		readiness = decline(sighting, "its session is changing");
	else
		readiness = lifts ? try_lifting(sighting, batch) : try_unnamed(sighting, batch);
	buf_free(&sighting->key);
	return readiness;
}

static void stop_timing(struct client *client)
{
	shape_drop(client->rewrite->timed);
	client->rewrite->timed = NULL;
}

static void count_as_written(const struct sighting *sighting)
{
	struct client *client = sighting->client;
	struct rewrite_shape *state = sighting->state;
	struct server *server = client->server;

	state->calls[false]++;
	if (server->exchange.count || server->exchange.unsynced)
		return;
	stop_timing(client);
	client->rewrite->timed = shape_hold(state->shape);
	server->rewrite->timed_since = worker_now();
	server->rewrite->sampled = sighting->sampled;
}

enum verdict rewrite_request(struct client *client, struct request *request)
{
	if (!rewrite_client_init(client))
		return REQUEST_FORWARD;

	struct client_rewrite *own = client->rewrite;
	struct sighting sighting = {.client = client, .request = request, .waits = own->waits};
	struct unnamed_batch batch;
	bool is_query = request->message.type == 'Q', retrying = own->retrying;
	enum readiness readiness = NOT_READY;

	own->retrying = false;
	own->waits = 0;
	if (!request->shape)
		return REQUEST_FORWARD;
	expiry_on_request(client->server, request->shape);
	/* A Bind that follows its Parse has been judged with it. */
	if (!is_query && (client->server->exchange.unsynced || !unnamed_batch_read(&batch, client, request)))
		return REQUEST_FORWARD;
	if (retrying)
		sighting.state = request->shape->rewrite;
	else
		readiness = try_request(&sighting, is_query ? NULL : &batch);
	if (readiness == READY_SOON)
		own->waits = (uint8_t)(sighting.waits + 1);
	if (readiness != NOT_READY)
		return REQUEST_WAIT;
	if (sighting.state && (is_query || batch.executes))
		count_as_written(&sighting);
	return REQUEST_FORWARD;
}

void rewrite_unlink(struct client *client)
{
	expiry_on_unlink(client->server);
	if (!client->rewrite)
		return;
	attempt_abandon(client);
	stop_timing(client);
	proof_forget(client);
}

static void on_ready(struct server *server, struct client *client)
{
	const struct exchange *x = &server->exchange;
	struct shape *timed = client->rewrite->timed;

	if (timed) {
		watch_record(&timed->rewrite->watch, server->rewrite->sampled ? RUN_SAMPLE : RUN_DECLINED,
		             worker_now() - server->rewrite->timed_since, worker_now());
		stop_timing(client);
	}
	if (client->rewrite->proofs && x->status == 'I' && x->count == 1 && !x->unsynced && !x->spare &&
	    server->state != SERVER_SHARED && !client->passing)
		proof_send(client);
}

void rewrite_reply(struct server *server, const struct owed *owed, const struct message *message)
{
	if (message->type == 'C') {
		expiry_on_complete(server, owed, message);
		return;
	}
	expiry_on_ready(server);
	if (server->client && server->client->rewrite)
		on_ready(server, server->client);
}

bool rewrite_only_proving(const struct server *server)
{
	const struct exchange *x = &server->exchange;

	for (uint32_t i = 0; i < x->count; i++)
		if (!owed_is(exchange_at(x, i), ERRAND_PROOF))
			return false;
	return x->count && x->status == 'I' && !x->unsynced;
}

void rewrite_client_free(struct client *client)
{
	stop_timing(client);
	proof_forget(client);
	free(client->rewrite);
}
