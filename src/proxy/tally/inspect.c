/* Finds the shape of each Query and Parse, and answers the core's questions about shapes. */
#include "net/jobs.h"
#include "proxy/client.h"
#include "proxy/tally/state.h"
#include "sql/effects.h"

#include <stdlib.h>

/* The client is held and blocked until the job is done, so the text stays where it is. */
struct large_scan {
	struct job job;
	struct client *client;
	struct request request;
	struct sql_dialect dialect;
	uint64_t hash;
	struct shape_facts facts;
	struct sql_scan scan;
};

static uint64_t hash_text(const struct request *request, struct sql_dialect dialect)
{
	return XXH3_64bits_withSeed(request->text, request->text_len,
	                            dialect.encoding * 2U + dialect.backslash_escapes);
}

/* Job thread. */
static void scan_large(struct job *job)
{
	struct large_scan *large = container_of(job, struct large_scan, job);
	struct request *request = &large->request;

	sql_scan(&large->scan, request->text, request->text_len, large->dialect);
	request->reads_clock = sql_scan_reads_clock(&large->scan, request->text);
	large->facts = shape_facts_of(request->text, request->text_len, large->dialect);
	large->hash = hash_text(request, large->dialect);
}

static void scanned_large(struct job *job)
{
	struct large_scan *large = container_of(job, struct large_scan, job);
	struct client *client = large->client;

	if (client->state != CLIENT_CLOSED) {
		struct large_text *known = &client->tally.extra->large;

		shape_assign(&known->shape, cache_scanned(client->shard, &large->scan, &large->request, large->dialect,
		                                          &large->facts));
		known->len = large->request.text_len;
		known->hash = large->hash;
		known->reads_clock = large->request.reads_clock;
		conn_unpause(&client->conn);
		client_unblock(client);
	}
	client_drop(client);
	free(large);
}

/* False if the worker must do the work itself. */
static bool submit_large(struct client *client, const struct request *request, struct sql_dialect dialect)
{
	size_t offset = (size_t)((const uint8_t *)request->text - buf_bytes(&client->conn.in));
	struct large_scan *large = client_extra(client) ? malloc(sizeof(*large)) : NULL;

	if (!large || !conn_keep_input(&client->conn)) {
		free(large);
		return false;
	}
	large->job = (struct job){.work = scan_large, .done = scanned_large};
	large->client = client;
	large->request = (struct request){.text = (const char *)buf_bytes(&client->conn.in) + offset,
	                                  .text_len = request->text_len};
	large->dialect = dialect;
	if (!job_submit(JOB_SCAN, &large->job)) {
		free(large);
		return false;
	}
	client_hold(client);
	client_block(client);
	conn_pause(&client->conn);
	return true;
}

/* A message that has to wait is inspected several times, so the client remembers its latest large text. */
static bool recall_large(const struct client *client, struct request *request, struct sql_dialect dialect)
{
	const struct large_text *known = client->tally.extra ? &client->tally.extra->large : NULL;

	if (!known || known->len != request->text_len || known->hash != hash_text(request, dialect))
		return false;
	request->shape = known->shape;
	request->reads_clock = known->reads_clock;
	return true;
}

/* A client that has named statements may DEALLOCATE them. */
bool tally_reads_text(const struct client *client)
{
	const struct pool_settings *settings = &client->shard->settings;

	return shard_is_timed(client->shard) || settings->session_state != SESSION_STATE_IGNORE ||
	       settings->auto_prepare != AUTO_PREPARE_OFF || client->names.table;
}

/* A named statement outlasts the settings of the moment, so it always gets its shape. */
static bool needs_shape(const struct client *client, const struct request *request)
{
	return tally_reads_text(client) || (request->name && request->name[0]);
}

static void inspect_here(struct client *client, struct request *request, struct sql_dialect dialect)
{
	struct sql_scan *scan = &tally_state()->scan;

	sql_scan(scan, request->text, request->text_len, dialect);
	request->scan = scan;
	request->shape = cache_scanned(client->shard, scan, request, dialect, NULL);
	if (request->message.type == 'P')
		request->reads_clock = sql_scan_reads_clock(scan, request->text);
}

bool tally_inspect(struct client *client, struct request *request)
{
	struct sql_dialect dialect = params_dialect(client->session.params);

	request->shape = NULL;
	request->scan = NULL;
	request->reads_clock = false;

	bool large = request->text_len >= LARGE_TEXT;
	if (needs_shape(client, request) && !(large && recall_large(client, request, dialect))) {
		if (large && submit_large(client, request, dialect))
			return false;
		inspect_here(client, request, dialect);
	}
	activity_note(client, request);
	return true;
}

bool shape_has_effects(const struct shape *shape)
{
	return shape && shape->effects;
}

uint16_t shape_effects(const struct shape *shape)
{
	return shape ? shape->effects : SQL_EFFECTS_UNKNOWN;
}

bool shape_drops_statements(const struct shape *shape)
{
	if (!shape)
		return false;
	if (shape->class.statements > 1)
		return shape->effects & SQL_EFFECT_PREPARED;
	return shape->class.kind == SQL_KIND_DISCARD || shape->class.kind == SQL_KIND_DEALLOCATE;
}
