/* Follows requests and replies, and decides which statement each belongs to. */
#include "link/input.h"
#include "link/output.h"
#include "link/send.h"
#include "query/portals.h"
#include "stats/tags.h"
#include "tally/state.h"

#define SQLSTATE_SYNTAX "42601"
#define SQLSTATE_CONNECTION_LOST "08006"
#define SQLSTATE_UNKNOWN "XX000"

enum { SMALL_REPLY = 16 * 1024, SQLSTATE_LEN = 5 };

/* Takes the counts of a pool that is timed but not tracked. Nothing reads it. */
static _Thread_local struct query_counts untracked;

bool tally_times(const struct shard *shard)
{
	return shard->settings.track_queries || shard->settings.pipeline_depth > 1 ||
	       worker_settings()->log_min_duration;
}

static bool is_tracked(const struct server *server)
{
	return server->shard->settings.track_queries;
}

/* For the plain counters only. */
static struct query_counts *counters(const struct server *server, struct shape *shape)
{
	return is_tracked(server) ? shape_counts(shape) : &untracked;
}

static void end_idling(struct server *server)
{
	struct server_tally *tally = server->tally;

	if (tally->last && worker_now() > tally->idle_since)
		counters(server, tally->last)->idle_in_xact_time += (uint64_t)(worker_now() - tally->idle_since);
	tally->idle_since = 0;
}

/* A comment at the end of several statements belongs to the last. */
static void count_tags(struct shape *shape, const struct request *request)
{
	if (shape->class.statements > 1) {
		struct sql_outline rest = shape_outline(shape);
		struct sql_outline last = rest;

		for (struct sql_outline part; sql_outline_statement(&rest, &part);)
			last = part;
		shape = shape_of_part(shape, last);
	}
	if (shape)
		tags_count(&shape_counts(shape)->tags, request->text, request->text_len);
}

/* Describe, Close and Sync go with the statement before them. */
static struct shape *shape_for(struct client *client, const struct owed *owed, const struct request *request)
{
	if (owed->request == 'F')
		return NULL;
	if (owed->request == 'S' || owed->request == 'C')
		return client->statement;
	if (request->shape)
		return request->shape;
	return owed->request == 'D' ? client->statement : shard_shapes(client->shard);
}

static void note_extended(struct client *client, struct owed *owed, const struct request *request)
{
	if (request->message.type == 'E' && names_run_portal(&client->names, request->portal))
		owed->flags |= OWED_RESUMES;
	else if (request->message.type != 'E' && request->message.type != 'B' && owed->request == 'E')
		owed->flags |= OWED_REWRITTEN;
}

static void end_suspended(struct server *server);

/* Forgets all that is known of the server's transaction. */
static void start_afresh(struct server *server)
{
	struct server_tally *tally = server->tally;

	if (tally->suspended.shape)
		end_suspended(server);
	if (tally->subxacts.open.data)
		subxacts_end(&tally->subxacts);
	shape_drop(tally->last);
	*tally = (struct server_tally){.freed = tally->freed};
	reply_take_size(server);
}

void tally_sent(struct client *client, struct owed *owed, const struct request *request)
{
	struct server *server = client->server;
	uint8_t type = request->message.type;

	if (owed->request != 'Q')
		note_extended(client, owed, request);
	if (!tally_times(client->shard)) {
		server->tally->stale = true;
		return;
	}
	if (server->tally->idle_since)
		end_idling(server);
	if (server->tally->stale)
		start_afresh(server);

	struct shape *shape = type == 'P' ? request->shape : shape_for(client, owed, request);
	owed->shape = shape_hold(shape);
	if (shape && shape->commented && request->text && is_tracked(server) &&
	    (owed->request == 'Q' || type == 'B' || (owed->flags & OWED_REWRITTEN)))
		count_tags(shape, request);
}

static void count_error(const struct server *server, struct shape *shape, const char *sqlstate)
{
	if (!is_tracked(server))
		return;
	shape_counts(shape)->errors++;
	breakdown_count(&shape_counts(shape)->sqlstates, sqlstate, strnlen(sqlstate, SQLSTATE_LEN));
}

/* MOVE returns none of the rows that its tag names. */
static uint64_t rows_in_tag(const struct message *message)
{
	int64_t count = command_tag_count(message);

	return count < 0 || strncmp(command_tag(message), "MO", 2) == 0 ? 0 : (uint64_t)count;
}

static __attribute__((noinline)) struct shape *next_part(struct server_tally *tally, struct shape *whole)
{
	struct sql_outline rest = {whole->bytes + tally->offset, whole->len - tally->offset, whole->dialect};
	struct sql_outline part;
	struct shape *shape = sql_outline_statement(&rest, &part) ? shape_of_part(whole, part) : NULL;

	tally->offset = whole->len - (uint32_t)rest.len;
	return shape ? shape : whole->root;
}

/* Makes `last` the statement that has just ended, and returns it. */
static struct shape *take_statement(struct server *server, const struct owed *owed, bool split)
{
	struct server_tally *tally = server->tally;
	struct shape *shape = owed->shape;

	if (split && shape->class.statements > 1 && owed->request == 'Q') {
		shape = next_part(tally, shape);
		tally->answered = ++tally->statements >= owed->shape->class.statements;
	} else {
		tally->answered = true;
	}
	if (shape->class.kind == SQL_KIND_EXECUTE && server->client)
		shape = names_executed(&server->client->names, shape);
	shape_assign(&tally->last, shape);
	return shape;
}

static void charge_reply(struct server *server, struct shape *shape)
{
	counters(server, shape)->bytes_sent += reply_take_size(server).bytes;
}

/* Returns when the statement that ends now began to have the server. */
static usec_t take_start(struct server_tally *tally, const struct owed *owed)
{
	usec_t start = tally->since ? tally->since : owed->sent;

	if (start < tally->freed)
		start = tally->freed;
	tally->since = 0;
	tally->freed = worker_now();
	return start < tally->freed ? start : tally->freed;
}

static usec_t take_wait(struct client *client)
{
	return client ? client_take_wait(client) : 0;
}

/* Moves what the earlier fetches of a portal added up to into its statement. */
static void resume(struct server *server, struct ended *ended)
{
	struct suspended_run *run = &server->tally->suspended;
	struct query_counts *counts = counters(server, run->shape);

	counts->rows += run->rows;
	counts->bytes_sent += run->bytes_sent;
	counts->bytes_received += run->bytes_received;
	ended->time_before = run->time;
	ended->waited += run->waited;
	ended->is_call = run->is_call;
	shape_drop(run->shape);
	*run = (struct suspended_run){0};
}

/* A portal that was left partly fetched is one call. */
static void end_suspended(struct server *server)
{
	struct ended ended = {.shape = shape_hold(server->tally->suspended.shape),
	                      .client = server->client,
	                      .tracked = is_tracked(server)};

	resume(server, &ended);
	timing_count(&ended, 0);
	shape_drop(ended.shape);
}

static void on_suspended(struct server *server, struct owed *owed)
{
	struct suspended_run *run = &server->tally->suspended;
	struct shape *shape = take_statement(server, owed, false);
	bool resumes = owed->flags & OWED_RESUMES;

	if (run->shape && (run->shape != shape || !resumes))
		end_suspended(server);
	if (!run->shape)
		*run = (struct suspended_run){.shape = shape_hold(shape), .is_call = !resumes};
	run->time += (uint64_t)(worker_now() - take_start(server->tally, owed));
	run->waited += take_wait(server->client);
	run->rows += server->reply.rows;
	run->bytes_sent += server->reply.bytes;
	run->bytes_received += owed->bytes + server->tally->bytes;
	reply_take_size(server);
	server->tally->bytes = owed->bytes = 0;
}

/* Whether the server owes the end of another statement. */
static bool more_to_come(const struct server *server)
{
	const struct exchange *exchange = &server->exchange;

	if (!server->tally->answered)
		return true;

	uint32_t count = server_owed_count(server);
	return count > 2 || (count == 2 && exchange_at(exchange, 1)->request != 'S');
}

static void end_statement(struct server *server, struct owed *owed, struct shape *shape, bool succeeded)
{
	struct ended ended = {.shape = shape,
	                      .client = server->client,
	                      .waited = take_wait(server->client),
	                      .tracked = is_tracked(server),
	                      .small = succeeded && server->reply.bytes <= SMALL_REPLY,
	                      .is_call = !(owed->flags & OWED_RESUMES)};
	struct query_counts *counts = counters(server, shape);

	if (server->shared_at == owed->sent)
		ended.boarded = owed->sent;
	if (!ended.is_call && server->tally->suspended.shape == shape)
		resume(server, &ended);
	counts->prepared_calls += (owed->flags & OWED_REWRITTEN) != 0;
	counts->bytes_received += owed->bytes + server->tally->bytes;
	server->tally->bytes = owed->bytes = 0;
	charge_reply(server, shape);
	round_add(server, &ended, take_start(server->tally, owed),
	          (succeeded || server->state == SERVER_SHARED) && more_to_come(server));
}

static void on_complete(struct server *server, struct owed *owed, const struct message *message)
{
	struct shape *shape = take_statement(server, owed, true);
	uint64_t rows = owed->flags & OWED_RESUMES ? server->reply.rows : rows_in_tag(message);

	counters(server, shape)->rows += rows;
	if (shape->class.kind == SQL_KIND_SAVEPOINT || server->tally->subxacts.open.data)
		savepoints_follow(server, shape, rows);
	end_statement(server, owed, shape, true);
}

/* The server parses a whole Query before it runs any of it, so a syntax error belongs to the whole. An error after
 * the last statement, from its commit, belongs to that statement. */
static void on_error(struct server *server, struct owed *owed, const char *sqlstate)
{
	struct server_tally *tally = server->tally;

	if (tally->failed)
		return;
	tally->failed = true;
	subxacts_fail(&tally->subxacts);
	if (owed->request != 'S' && owed->request != 'C' && !tally->answered) {
		bool split = tally->statements || strcmp(sqlstate, SQLSTATE_SYNTAX) != 0;

		count_error(server, take_statement(server, owed, split), sqlstate);
		end_statement(server, owed, tally->last, false);
	} else if (tally->last) {
		count_error(server, tally->last, sqlstate);
	}
}

static void on_ready(struct server *server, struct owed *owed, const struct message *message)
{
	struct server_tally *tally = server->tally;
	struct shape *shape = tally->last && !tally->bytes ? tally->last : owed->shape;
	bool in_transaction = message->start[message->present - 1] != 'I';

	counters(server, shape)->bytes_received += owed->bytes + tally->bytes;
	charge_reply(server, shape);
	tally->bytes = owed->bytes = 0;
	tally->since = 0;
	tally->freed = worker_now();
	tally->failed = false;
	if (server->exchange.count > 1)
		round_flushed(server);
	if (in_transaction) {
		tally->idle_since = server->exchange.count <= 1 ? worker_now() : 0;
		return;
	}
	if (tally->suspended.shape)
		end_suspended(server);
	if (tally->subxacts.open.data)
		subxacts_end(&tally->subxacts);
}

void tally_reply(struct server *server, struct owed *owed, const struct message *message)
{
	if (!owed || !owed->shape) {
		reply_take_size(server);
		server->tally->failed &= message->type != 'Z';
		return;
	}
	if (message->type == 'C') {
		on_complete(server, owed, message);
	} else if (message->type == 'Z') {
		on_ready(server, owed, message);
	} else if (message->type == 's') {
		on_suspended(server, owed);
	} else if (message->type == 'E') {
		const char *sqlstate = error_field(message_body(message), 'C');

		on_error(server, owed, sqlstate ? sqlstate : SQLSTATE_UNKNOWN);
	} else {
		end_statement(server, owed, take_statement(server, owed, false), true);
	}
}

void tally_finished(struct server *server, const struct owed *owed)
{
	struct server_tally *tally = server->tally;

	tally->answered = false;
	tally->statements = tally->offset = 0;
	if (owed->flags & (OWED_SKIPPED | OWED_FAILED))
		return;
	/* Parse, Bind and Describe are the beginning of the next statement to end. */
	tally->bytes += owed->bytes;
	if (!tally->since && (owed->request == 'P' || owed->request == 'B') && server->exchange.count)
		tally->since = owed->sent;
}

usec_t tally_last_end(const struct server *server)
{
	return server->tally->freed;
}

static bool runs_statement(const struct owed *owed)
{
	return owed->shape && (owed->request == 'Q' || owed->request == 'E');
}

/* The statement that the server is running has lost its client, or is about to lose its server. */
static void abandon(struct server *server)
{
	for (uint32_t i = 0; i < server->exchange.count; i++) {
		struct owed *owed = exchange_at(&server->exchange, i);

		if (runs_statement(owed)) {
			if (!server->tally->answered)
				on_error(server, owed, SQLSTATE_CONNECTION_LOST);
			return;
		}
	}
}

uint32_t tally_abandon_turn(struct server *server, uint32_t first)
{
	uint32_t next = first;

	for (bool ended = false; !ended && next < server->exchange.count; next++) {
		struct owed *owed = exchange_at(&server->exchange, next);

		if (runs_statement(owed) && !server->tally->answered)
			on_error(server, owed, SQLSTATE_CONNECTION_LOST);
		ended = owed->flags & OWED_ENDS_TURN;
	}
	start_afresh(server);
	return next;
}

void tally_unlink(struct server *server)
{
	if (server->exchange.count && server->client->link != LINK_BATCHED)
		abandon(server);
	if (server->tally->idle_since)
		end_idling(server);
	/* The reply to a client that leaves a batch is still to be counted. */
	if (server->state != SERVER_SHARED)
		start_afresh(server);
}
