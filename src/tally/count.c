/* Follows requests and replies, and decides which statement each belongs to. */
#include "base/hot.h"
#include "link/input.h"
#include "link/output.h"
#include "link/send.h"
#include "query/portals.h"
#include "stats/tags.h"
#include "tally/state.h"

#define SQLSTATE_SYNTAX "42601"
#define SQLSTATE_UNKNOWN "XX000"

enum { SMALL_REPLY = 16 * 1024, SQLSTATE_LEN = 5 };

/* Takes the counts of a pool that is timed but not tracked. Nothing reads it. */
static _Thread_local struct query_counts untracked;

bool tally_times(const struct shard *shard)
{
	return shard->settings.track_queries || shard->settings.pipeline_depth > 1 ||
	       shard->settings.queue_policy == QUEUE_FAIR || worker_settings()->log_min_duration;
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

void count_idle_time(struct server *server)
{
	struct server_tally *tally = server->tally;

	if (tally->last && worker_now() > tally->idle_since)
		counters(server, tally->last)->idle_in_xact_time += (uint64_t)(worker_now() - tally->idle_since);
	tally->idle_since = worker_now();
}

static void end_idling(struct server *server)
{
	count_idle_time(server);
	server->tally->idle_since = 0;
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

HOT void tally_forget(struct server *server)
{
	struct server_tally *tally = server->tally;

	if (tally->suspended.shape)
		end_suspended(server);
	if (tally->subxacts.open.data)
		subxacts_end(&tally->subxacts);
	shape_drop(tally->last);

	usec_t freed = tally->freed;
	memset(tally, 0, offsetof(struct server_tally, repeats));
	tally->freed = freed;
	reply_take_size(server);
}

HOT void tally_sent(struct client *client, struct owed *owed, const struct request *request)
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
		tally_forget(server);

	struct shape *shape = type == 'P' ? request->shape : shape_for(client, owed, request);
	owed->shape = shape_hold(shape);
	if (shape && shape->commented && request->text && is_tracked(server) &&
	    (owed->request == 'Q' || type == 'B' || (owed->flags & OWED_REWRITTEN)))
		count_tags(shape, request);
}

static void count_cause(struct shape *shape, const struct client *client, const char *sqlstate)
{
	struct query_counts *counts = shape_counts(shape);
	const char *application = application_to_count(shape, client);

	counts->errors++;
	breakdown_count(&counts->sqlstates, sqlstate, strnlen(sqlstate, SQLSTATE_LEN));
	if (*application)
		breakdown_count_name(&counts->error_applications, application);
}

static void count_error(const struct server *server, struct shape *shape, const char *sqlstate)
{
	if (!is_tracked(server))
		return;
	count_cause(shape, server->client, sqlstate);
	call_samples_add(&shape_counts(shape)->samples, SAMPLE_FAILED, worker_now());
}

/* Of several statements, the first that is not a BEGIN. */
static struct shape *first_real_statement(struct shape *whole)
{
	struct sql_outline rest = shape_outline(whole);
	struct sql_outline part;

	while (whole->class.statements > 1 && sql_outline_statement(&rest, &part)) {
		struct shape *shape = shape_of_part(whole, part);

		if (shape && shape->class.kind != SQL_KIND_BEGIN)
			return shape;
	}
	return whole;
}

void tally_answered(struct client *client, struct shape *shape, size_t received, size_t sent)
{
	if (!client->shard->settings.track_queries || !(shape || (shape = shard_shapes(client->shard))))
		return;
	count_answered_call(shape, client);
	shape_counts(shape)->bytes_received += received;
	shape_counts(shape)->bytes_sent += sent;
}

void tally_refused(struct client *client, struct shape *shape, const char *sqlstate)
{
	struct shape *whole = shape_hold(shape ? shape : shard_shapes(client->shard));
	usec_t waited =
		client->server || !client->query_start ? client_take_wait(client) : worker_now() - client->query_start;

	if (whole && client->shard->settings.track_queries) {
		shape = first_real_statement(whole);
		if (shape->class.kind == SQL_KIND_EXECUTE)
			shape = names_executed(&client->names, shape);
		count_cause(shape, client, sqlstate);
		count_unsent_call(shape, client, waited);
	}
	shape_drop(whole);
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
static HOT struct shape *take_statement(struct server *server, const struct owed *owed, bool split)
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

/* The wait of a transaction is charged to its first statement that does more than set it up. */
static __attribute__((noinline)) bool defers_wait(struct server_tally *tally, const struct shape *shape)
{
	enum { SETTING_UP = 1 << SQL_KIND_SET | 1 << SQL_KIND_SAVEPOINT };

	tally->wait_deferred = !tally->failed && (shape->class.kind == SQL_KIND_BEGIN ||
	                                          (tally->wait_deferred && SETTING_UP >> shape->class.kind & 1));
	return tally->wait_deferred;
}

static usec_t take_wait(struct server *server, const struct shape *shape)
{
	struct client *client = server->client;

	if (!client || !client->waited || (shape->class.kind >= SQL_KIND_SET && defers_wait(server->tally, shape)))
		return 0;
	return client_take_wait(client);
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
	run->waited += take_wait(server, shape);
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

static HOT void end_statement(struct server *server, struct owed *owed, struct shape *shape, bool succeeded)
{
	struct ended ended = {.shape = shape,
	                      .client = server->client,
	                      .waited = take_wait(server, shape),
	                      .failed = !succeeded,
	                      .tracked = is_tracked(server),
	                      .small = succeeded && server->reply.bytes <= SMALL_REPLY,
	                      .is_call = !(owed->flags & OWED_RESUMES)};
	struct query_counts *counts = counters(server, shape);

	if (server->shared_at == owed->sent)
		ended.batched_at = owed->sent;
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
	server->tally->selected = shape->class.kind == SQL_KIND_SELECT;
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

/* A SELECT inside a transaction has had a round trip to itself. It may take either of two slots, and pushes out the
 * rarer statement, so that others in between do not hide a loop. */
static void count_repeat(struct server *server, struct shape *shape)
{
	struct server_tally *tally = server->tally;
	struct repeat *slot = &tally->repeats[(shape->hash >> 32) % REPEAT_SLOTS];
	struct repeat *other = &tally->repeats[(shape->hash >> 40) % REPEAT_SLOTS];
	uint16_t hash = (uint16_t)(shape->hash >> 48);

	if (!tally->has_repeats)
		memset(tally->repeats, 0, sizeof tally->repeats);
	tally->has_repeats = true;
	if (slot->hash != hash && (other->hash == hash || other->count < slot->count))
		slot = other;
	if (slot->hash != hash)
		*slot = (struct repeat){hash, 0};
	if (slot->count < REPEATS_WORTH_NOTING && ++slot->count == REPEATS_WORTH_NOTING)
		counters(server, shape)->repeated_in_xact++;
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
		if (tally->idle_since && tally->selected && tally->last)
			count_repeat(server, tally->last);
		tally->selected = false;
		return;
	}
	tally->has_repeats = tally->selected = false;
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

HOT void tally_finished(struct server *server, const struct owed *owed)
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
	tally_forget(server);
	return next;
}

void tally_unlink(struct server *server)
{
	if (server->exchange.count && server->client->link != LINK_BATCHED)
		abandon(server);
	if (server->tally->idle_since)
		end_idling(server);
	if (server->client->waited && server->tally->wait_deferred && server->tally->last)
		counters(server, server->tally->last)->wait_time += (uint64_t)client_take_wait(server->client);
	/* The reply to a client that leaves a batch is still to be counted. */
	if (server->state != SERVER_SHARED)
		tally_forget(server);
}
