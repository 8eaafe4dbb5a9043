#include "relay/recognise.h"

#include <stdlib.h>

#include "base/hot.h"
#include "catalog/watch.h"
#include "link/input.h"
#include "net/jobs.h"
#include "rules/rules.h"
#include "session/session.h"
#include "tally/tally.h"

/* The client is held, and its input left alone, until the job is done, so the text stays where it is. */
struct large_scan {
	struct job job;
	struct client *client;
	struct request request;
	struct sql_dialect dialect;
	struct catalog *catalog; /* held */
	struct reach_memo reach;
	struct shape_facts facts;
	struct sql_scan scan;
};

static struct shape *find_shape(struct client *client, const struct request *request, struct sql_dialect dialect,
                                const struct shape_facts *facts)
{
	struct shape *root = shard_shapes(client->shard);

	return root ? shape_of_request(root, request, dialect, facts) : NULL;
}

/* Job thread. */
static void scan_large(struct job *job)
{
	struct large_scan *large = container_of(job, struct large_scan, job);
	struct request *request = &large->request;

	sql_scan(&large->scan, request->text, request->text_len, large->dialect);
	request->scan = &large->scan;
	request->reads_clock = sql_scan_reads_clock(&large->scan, request->text);
	large->facts = shape_facts_of(request->text, request->text_len, large->dialect);
	if (large->catalog)
		large->reach = catalog_read_text(large->catalog, request->text, request->text_len, large->dialect);
}

static void scanned_large(struct job *job)
{
	struct large_scan *large = container_of(job, struct large_scan, job);
	struct client *client = large->client;

	if (client->state != CLIENT_CLOSED) {
		client_note_statement(
			client, find_shape(client, &large->request, large->dialect, &large->facts),
			(struct front_message){.reads_clock = large->request.reads_clock, .reach = large->reach});
		conn_unpause(&client->conn);
		client_resume(client, WAIT_SCAN);
	}
	client_drop(client);
	catalog_drop(large->catalog);
	free(large);
}

/* False if the worker must do the work itself. */
static bool submit_large(struct client *client, const struct request *request, struct sql_dialect dialect)
{
	size_t offset = (size_t)((const uint8_t *)request->text - buf_bytes(&client->conn.in));
	struct large_scan *large = malloc(sizeof(*large));

	if (!large || !conn_keep_input(&client->conn)) {
		free(large);
		return false;
	}
	large->job = (struct job){.work = scan_large, .done = scanned_large};
	large->client = client;
	large->request = (struct request){.text = (const char *)buf_bytes(&client->conn.in) + offset,
	                                  .text_len = request->text_len};
	large->dialect = dialect;
	large->catalog = catalog_is_needed(client) ? catalog_of(client->database) : NULL;
	large->reach = (struct reach_memo){0};
	if (!job_submit(JOB_SCAN, &large->job)) {
		catalog_drop(large->catalog);
		free(large);
		return false;
	}
	client_hold(client);
	client_wait(client, WAIT_SCAN);
	conn_pause(&client->conn);
	return true;
}

/* A client that has named statements may DEALLOCATE them. */
HOT bool recognise_reads_text(const struct client *client)
{
	const struct pool_settings *settings = &client->shard->settings;

	return settings->session_state != SESSION_STATE_IGNORE || catalog_is_needed(client) || client->names.table ||
	       rules_exist() || tally_times(client->shard);
}

/* A named statement outlasts the settings of the moment, so it always gets its shape. */
static bool needs_shape(const struct client *client, const struct request *request)
{
	return recognise_reads_text(client) || (request->name && request->name[0]);
}

/* While a message waits, the requests before it may change how its text is read. */
static bool is_known(const struct client *client, struct sql_dialect dialect)
{
	return client->front.recognised &&
	       (!client->statement || sql_same_dialect(client->statement->dialect, dialect));
}

static bool recognise_text(struct client *client, struct request *request)
{
	struct sql_dialect dialect = params_dialect(session_settings(client));

	request->memo = &client->front.reach;
	if (is_known(client, dialect)) {
		request->shape = client->statement;
		request->reads_clock = client->front.reads_clock;
		return true;
	}
	tally_note_text(client, request);
	if (needs_shape(client, request)) {
		if (request->text_len >= LARGE_TEXT && submit_large(client, request, dialect))
			return false;
		request_scan(request, dialect);
		request->shape = find_shape(client, request, dialect, NULL);
		request->reads_clock =
			request->message.type == 'P' && sql_scan_reads_clock(request->scan, request->text);
	}
	client_note_statement(client, request->shape, (struct front_message){.reads_clock = request->reads_clock});
	return true;
}

bool recognise(struct client *client, struct request *request)
{
	uint8_t type = request->message.type;

	if (type == 'Q' || type == 'P')
		return recognise_text(client, request);
	names_identify(&client->names, request);
	if (type == 'B' && !(client->front.recognised && client->statement == request->shape)) {
		tally_note_text(client, request);
		client_note_statement(client, request->shape, (struct front_message){0});
	}
	return true;
}
