/* An attempt sends these, in one write:
 *
 *   [Parse guard] [Parse statement] [Describe statement] Bind statement, [Bind and Execute guard] [Describe portal]
 *   Execute, Sync
 *
 * The statement's Bind takes its locks, so no table can change between the guard and the Execute. All replies before
 * the Execute's are held, which is what allows a retry.
 *
 * How the replies to a Query differ from those to Bind, Describe, Execute and Sync:
 * 1. There is no BindComplete or NoData.
 * 2. A statement that writes is run to its end before RowDescription is sent, so its notices and errors come first.
 * 3. CommandComplete follows the commit, and is left out if that fails. */
#include "rewrite/attempt.h"

#include "begin/begin.h"
#include "link/input.h"
#include "link/send.h"
#include "prepared/prepared.h"
#include "rewrite/changes.h"
#include "rewrite/failure.h"
#include "rewrite/state.h"
#include "rewrite/translate.h"
#include "tally/tally.h"
#include "wire/build.h"

#define GUARD_PORTAL STATEMENT_PREFIX "GUARD"

/* After so many calls in a row that fail before they run, a variant must be proved again. */
enum { FAILURES_MAX = 8 };
enum mark { MARK_GUARD = 1 << 0, MARK_BEFORE_EXECUTE = 1 << 1 };

struct rewrite_attempt {
	struct errand errand;
	struct buf home;                     /* the block that this is in, since a buf's come from the thread's cache */
	struct buf held;                     /* replies that are not yet due */
	struct buf widening;                 /* its arguments, if they are beyond the variant's bounds */
	struct client *client;               /* NULL once it no longer waits */
	struct variant *variant;             /* held */
	struct statement *statement, *guard; /* held: the variant's, when it was sent */
	struct owed stand_in;                /* the client's request, as the statistics see it */
	size_t size;                         /* of the client's messages */
	unsigned holds; /* by the server's exchange and by the running callback; 0 until all is sent */
	uint16_t count; /* of its parameters */
	bool is_query, parses, executes, in_block, batched, timed;
	bool owes_parse;   /* the client's Parse has yet to be answered */
	bool shares_guard; /* it has sent none, and counts on one that is ahead of it in its batch */
	bool may_retry, retrying;
	bool begins;  /* its client's BEGIN has gone with it */
	bool suspect; /* if its retry succeeds, the variant is at fault */
	bool running; /* all that comes before its Execute has been answered */
};

static struct rewrite_attempt *attempt_of(struct errand *errand)
{
	return container_of(errand, struct rewrite_attempt, errand);
}

static void detach(struct rewrite_attempt *attempt)
{
	struct client *client = attempt->client;

	if (!client)
		return;
	attempt->client = NULL;
	client->rewrite->attempt = NULL;
	client->rewrite->retrying = attempt->retrying;
	if (attempt->retrying && attempt->suspect && !client->rewrite->suspect)
		variant_hold(client->rewrite->suspect = attempt->variant);
	if (!attempt->retrying && client->state != CLIENT_CLOSED)
		client_consume(client, attempt->size);
	client_resume(client, WAIT_REWRITTEN);
}

static void release(struct rewrite_attempt *attempt)
{
	if (--attempt->holds)
		return;

	struct buf home = attempt->home;
	detach(attempt);
	variant_drop(attempt->variant);
	statement_drop(attempt->statement);
	statement_drop(attempt->guard);
	buf_free(&attempt->held);
	buf_free(&attempt->widening);
	buf_free(&home);
}

void attempt_abandon(struct client *client)
{
	if (client->rewrite->attempt) {
		client->rewrite->attempt->retrying = false;
		if (client->state != CLIENT_CLOSED && client->query_start && !client->answered)
			client->rewrite->attempt->stand_in.shape = NULL; /* its client's request is counted elsewhere */
		detach(client->rewrite->attempt);
	}
}

/* Whether the variant has had no new proof, with other findings, since the attempt was sent. */
static bool is_current(const struct rewrite_attempt *attempt)
{
	return attempt->statement == attempt->variant->statement;
}

static void relay(struct rewrite_attempt *attempt, struct server *server, const struct message *message)
{
	if (server_is_open(server))
		errand_relay(server, &attempt->stand_in, message);
}

static void hold(struct rewrite_attempt *attempt, const struct message *message)
{
	buf_add(&attempt->held, message->start, message->size);
}

static void relay_held(struct rewrite_attempt *attempt, struct server *server)
{
	struct buf *held = &attempt->held;
	struct message message;

	if (!buf_len(held) && !held->failed)
		return;
	if (held->failed)
		server_close(server, NULL, "out of memory");
	while (message_frame(&message, buf_bytes(held), buf_len(held), INT32_MAX) == FRAME_WHOLE) {
		relay(attempt, server, &message);
		buf_consume(held, message.size);
	}
	buf_clear(held);
}

/* Called once it is known how the client's own Parse would have ended. */
static void answer_parse(struct rewrite_attempt *attempt, bool succeeded)
{
	if (attempt->owes_parse && succeeded)
		build_empty(&attempt->held, '1');
	else if (attempt->owes_parse)
		names_forget(&attempt->client->names, "");
	attempt->owes_parse = false;
}

static void relay_error(struct rewrite_attempt *attempt, struct server *server, uint8_t request,
                        const struct message *error)
{
	if (variant_scope(attempt->variant).lifted) {
		const char *text =
			(const char *)buf_bytes(&attempt->client->conn.in) + MESSAGE_HEADER + attempt->parses;
		struct buf own = {0};
		bool bad_literal = translate_error(&own, error, attempt->variant, text, request == 'B');

		answer_parse(attempt, request != 'P' && !bad_literal);
		buf_add(&attempt->held, buf_bytes(&own), buf_len(&own));
		attempt->held.failed |= own.failed;
		buf_free(&own);
		relay_held(attempt, server);
		return;
	}
	answer_parse(attempt, request != 'P');
	relay_held(attempt, server);
	/* This takes the statement's name out of the message. */
	attempt->stand_in.name = attempt->client ? attempt->client->names.unnamed : NULL;
	relay(attempt, server, error);
	attempt->stand_in.name = NULL;
}

/* The server may have analysed either statement anew, and the guard has not vouched for the result. */
static void note_failure(struct rewrite_attempt *attempt, struct server *server, enum failure failure)
{
	struct variant *variant = attempt->variant;

	prepared_distrust(server, attempt->statement);
	if (attempt->guard)
		prepared_distrust(server, attempt->guard);
	if (failure == FAILURE_LOST)
		prepared_server_lost_all(server);
	if (failure == FAILURE_INTERRUPTED || !is_current(attempt))
		return;
	if (failure == FAILURE_OUT_OF_DATE && variant->stage == VARIANT_PROVED)
		changes_note_unseen(server);
	if (failure == FAILURE_OUT_OF_DATE || failure == FAILURE_OTHER || ++variant->failures == FAILURES_MAX) {
		variant->stage = VARIANT_UNPROVED;
		variant->failures = 0;
	}
}

static void on_error_before_execute(struct rewrite_attempt *attempt, struct server *server, const struct owed *owed,
                                    const struct message *error)
{
	uint8_t request = owed->request;
	enum failure failure =
		failure_of(error, owed->marks & MARK_GUARD, request != 'P' && attempt->variant->inferred);
	bool own_fault = failure == FAILURE_LOST || failure == FAILURE_OUT_OF_DATE;

	note_failure(attempt, server, failure);
	attempt->retrying = attempt->may_retry && failure != FAILURE_INTERRUPTED;
	attempt->suspect = !own_fault;
	if (attempt->retrying || !attempt->client)
		return;
	if (!own_fault) {
		relay_error(attempt, server, request, error);
		return;
	}
	attempt->variant->state->has_failed = true;
	buf_clear(&attempt->held);
	attempt->owes_parse = attempt->parses;
	answer_parse(attempt, false);
	failure_build_retry_error(&attempt->held);
	relay_held(attempt, server);
}

static bool may_run_twice(const struct rewrite_attempt *attempt)
{
	return attempt->may_retry && attempt->variant->tables_only && attempt->variant->state->shape->class.read_only;
}

/* A plan for all values can meet a row, or work out an expression, that the plan for these values would pass by. */
static void on_error_in_execute(struct rewrite_attempt *attempt, struct server *server, const struct message *error)
{
	bool unanswered = buf_len(&attempt->held) && *buf_bytes(&attempt->held) != 'C';

	attempt->retrying = attempt->suspect =
		unanswered && may_run_twice(attempt) && failure_of(error, false, false) == FAILURE_BAD_VALUE;
	if (attempt->retrying || !attempt->client)
		return;
	if (attempt->is_query && (!unanswered || rewrite_shape_writes(attempt->variant->state)))
		buf_clear(&attempt->held);
	relay_error(attempt, server, 'E', error);
}

static void on_ready(struct rewrite_attempt *attempt, struct server *server, const struct message *ready)
{
	struct rewrite_shape *state = attempt->variant->state;

	if (!attempt->retrying) {
		if (attempt->timed)
			trial_record(&state->trial, WAY_PREPARED, true, worker_now() - attempt->stand_in.sent,
			             worker_now());
		state->calls[WAY_PREPARED] += attempt->executes;
		relay_held(attempt, server);
		relay(attempt, server, ready);
	} else if (attempt->begins && attempt->client) {
		send_query(server, "ROLLBACK", &errand_ignored);
		begin_again(attempt->client);
	}
	detach(attempt);
}

/* A reply to a Query's Execute, or to what follows that. */
static void on_result(struct rewrite_attempt *attempt, struct server *server, struct owed *owed,
                      const struct message *message)
{
	switch (message->type) {
	case 'D':
		owed->flags |= OWED_ROWS_PASS;
		relay_held(attempt, server);
		relay(attempt, server, message);
		break;
	case 'C':
		relay_held(attempt, server);
		hold(attempt, message);
		break;
	case 'N':
		relay(attempt, server, message);
		break;
	case 'A':
	case 'S':
		relay_held(attempt, server);
		break;
	default:
		break;
	}
}

/* In a batch, the statement may have been found out of date after this attempt was sent, or the guard that it counts on
 * may not have run. The attempt then runs all the same, which has no side effect, and its rows are discarded. */
static bool is_vouched_for(const struct rewrite_attempt *attempt)
{
	const struct variant *variant = attempt->variant;

	return is_current(attempt) && variant->stage == VARIANT_PROVED &&
	       (!attempt->shares_guard || variant->confirmed >= attempt->stand_in.sent);
}

/* `defers_columns`: RowDescription is held, and is due only with the first row. */
static void start_running(struct rewrite_attempt *attempt, struct server *server, bool defers_columns)
{
	struct variant *variant = attempt->variant;
	const struct buf *in = &server->conn.in;
	/* The server sends what it has gathered together with an error, so one that is coming has arrived. */
	bool may_be_retried = buf_len(in) && *buf_bytes(in) == 'E' && may_run_twice(attempt);

	attempt->running = true;
	attempt->retrying = attempt->batched && !is_vouched_for(attempt);
	variant->failures = 0;
	if (buf_len(&attempt->widening) && is_current(attempt))
		variant_widen(variant, attempt->count,
		              (struct reader){buf_bytes(&attempt->widening), buf_len(&attempt->widening), false});
	if (attempt->retrying || defers_columns)
		exchange_at(&server->exchange, 1)->flags &= (uint16_t)~OWED_ROWS_PASS;
	else if (!may_be_retried)
		relay_held(attempt, server);
}

/* It would be missed by whoever used this copy next. */
static void on_early_notice(struct rewrite_attempt *attempt, struct server *server, uint8_t request,
                            const struct message *notice)
{
	variant_refuse(attempt->variant, "preparing it raises a notice");
	prepared_distrust(server, attempt->statement);
	if (request != 'P')
		answer_parse(attempt, true);
	if (request != 'P' || attempt->is_query || attempt->parses)
		hold(attempt, notice);
}

static void on_preparing(struct rewrite_attempt *attempt, struct server *server, const struct owed *owed,
                         const struct message *message)
{
	struct variant *variant = attempt->variant;
	uint8_t type = message->type;
	bool is_last = type != 'N' && owed->marks & MARK_BEFORE_EXECUTE;
	bool defers_columns = attempt->is_query && type == 'T' && rewrite_shape_writes(variant->state);

	if (owed->marks & MARK_GUARD) {
		if (type == 'C' && is_current(attempt) && owed->sent > variant->confirmed)
			variant->confirmed = owed->sent;
	} else if (type == 'N') {
		on_early_notice(attempt, server, owed->request, message);
	} else if (attempt->is_query ? type == 'T' : type != '1' && type != '3') {
		if (defers_columns)
			relay_held(attempt, server);
		answer_parse(attempt, true);
		hold(attempt, message);
	}
	if (is_last && server_is_open(server))
		start_running(attempt, server, defers_columns);
}

static void on_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct rewrite_attempt *attempt = attempt_of(errand);

	if (attempt->retrying && message->type != 'Z')
		return;
	attempt->holds++;
	if (message->type == 'Z')
		on_ready(attempt, server, message);
	else if (message->type == 'E' && attempt->running)
		on_error_in_execute(attempt, server, message);
	else if (message->type == 'E')
		on_error_before_execute(attempt, server, owed, message);
	else if (!attempt->running)
		on_preparing(attempt, server, owed, message);
	else if (attempt->is_query)
		on_result(attempt, server, owed, message);
	else
		relay(attempt, server, message);
	release(attempt);
}

static void on_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	(void)server, (void)owed;
	if (attempt_of(errand)->holds)
		release(attempt_of(errand));
}

/* Marks the requests from this place in the exchange on. */
static void mark_from(struct server *server, uint32_t first, enum mark mark)
{
	for (uint32_t i = first; i < server->exchange.count; i++)
		exchange_at(&server->exchange, i)->marks |= (uint16_t)mark;
}

static void run_guard(struct rewrite_attempt *attempt, struct server *server)
{
	uint32_t first = server->exchange.count;

	send_bind(server, GUARD_PORTAL, attempt->guard->name, (struct bind_arguments){0}, &attempt->errand);
	send_execute(server, GUARD_PORTAL, &attempt->errand);
	if (attempt->in_block)
		send_close(server, 'P', GUARD_PORTAL, &attempt->errand);
	mark_from(server, first, MARK_GUARD);
	attempt->variant->guard_sent.server_id = server->id;
	attempt->variant->guard_sent.at = worker_now();
}

/* A read whose types are all declared is right under any change that the server announces to its statements. Of the
 * others it needs to see only those from before its client sent it. So any guard will do that was sent since then. */
static bool needs_own_guard(struct rewrite_attempt *attempt, const struct server *server, usec_t since)
{
	const struct variant *variant = attempt->variant;
	const struct client *client = attempt->client;

	if (variant->inferred || !attempt->may_retry || !variant->state->shape->class.read_only ||
	    !prepared_ready(server, attempt->statement, since))
		return true;
	if (variant->confirmed >= client->query_start)
		return false;
	attempt->shares_guard = attempt->batched && variant->guard_sent.server_id == server->id &&
	                        variant->guard_sent.at == worker_now();
	return !attempt->shares_guard;
}

/* The oldest copy of the statement that may be used. */
static usec_t oldest_copy(struct rewrite_attempt *attempt, const struct attempt_order *order)
{
	const struct client *client = attempt->client;

	/* The first runs after a Parse are planned for their own values. */
	if (!variant_admits(order->variant, order->count, order->arguments)) {
		buf_add(&attempt->widening, order->arguments.pos, order->arguments.left);
		return INT64_MAX;
	}
	if (order->may_retry)
		return 0;

	/* A copy fails if its result's columns have changed. Adding a column is common, and a table that the
	 * transaction has used is locked. */
	usec_t changed = changes_last(client) + 1;
	return order->variant->state->plan->has_star && client->xact_start > changed ? client->xact_start : changed;
}

static void send_up_to_execute(struct rewrite_attempt *attempt, struct server *server,
                               const struct attempt_order *order)
{
	const struct unnamed_use *use = order->use;
	const char *name = attempt->statement->name;
	usec_t since = oldest_copy(attempt, order);
	bool guards = attempt->guard && needs_own_guard(attempt, server, since);
	uint32_t first = server->exchange.count;

	if (guards)
		prepared_ensure(server, attempt->guard, 0, &attempt->errand);
	/* A value that only the old type refuses must not pass for the client's mistake. This checks the types alone.
	 */
	if (guards && order->variant->inferred && !order->may_retry)
		send_bind(server, "", attempt->guard->name, (struct bind_arguments){0}, &attempt->errand);
	mark_from(server, first, MARK_GUARD);
	prepared_ensure(server, attempt->statement, since, &attempt->errand);
	if (use && use->describes_statement)
		send_describe(server, 'S', name, &attempt->errand);
	if (attempt->executes)
		send_bind(server, "", name, (struct bind_arguments){.head = order->arguments}, &attempt->errand);
	if (guards)
		run_guard(attempt, server);
	if (!use || use->describes_portal)
		send_describe(server, 'P', "", &attempt->errand);
}

static void execute(struct rewrite_attempt *attempt, struct server *server, const struct request *first)
{
	mark_from(server, server->exchange.count - 1, MARK_BEFORE_EXECUTE);

	struct owed *owed = send_execute(server, "", &attempt->errand);
	owed->flags |= OWED_ROWS_PASS;
	if (owed->request)
		tally_sent(attempt->client, owed, first);
	attempt->stand_in = *owed;
	/* A Query leaves no portal, which in a transaction would keep its snapshot and its tables in use. */
	if (attempt->is_query && attempt->in_block)
		send_close(server, 'P', "", &attempt->errand);
}

static void synchronise(struct rewrite_attempt *attempt, struct server *server, const struct request *first)
{
	struct owed *owed = send_sync(server, &attempt->errand);

	if (attempt->is_query)
		owed->flags |= OWED_HEARS_ASYNC;
	if (!owed->request)
		return;
	if (attempt->executes) {
		owed->shape = shape_hold(attempt->stand_in.shape);
	} else {
		tally_sent(attempt->client, owed, first);
		attempt->stand_in = *owed;
		attempt->stand_in.request = 'P';
	}
}

/* What the request does to the client's unnamed statement. */
static void follow_unnamed(struct rewrite_attempt *attempt, const struct request *first)
{
	struct client *client = attempt->client;

	if (attempt->is_query && client->names.unnamed)
		names_forget(&client->names, "");
	else if (attempt->parses)
		prepared_note_unnamed(client, first);
}

bool attempt_send(struct client *client, const struct request *first, const struct attempt_order *order)
{
	struct server *server = client->server;
	const struct unnamed_use *use = order->use;
	struct buf home = {0};
	struct rewrite_attempt *attempt = (void *)buf_reserve(&home, sizeof *attempt);
	bool begins = client->begin >= BEGIN_HELD;

	if (!attempt)
		return false;
	if (begins)
		begin_send(client, first);

	uint32_t owed_before = server->exchange.count;
	*attempt = (struct rewrite_attempt){.errand = {on_reply, on_finished, ERRAND_REWRITTEN},
	                                    .home = home,
	                                    .client = client,
	                                    .variant = order->variant,
	                                    .statement = statement_hold(order->variant->statement),
	                                    .guard = statement_hold(order->variant->guard),
	                                    .size = use ? use->size : first->message.size,
	                                    .count = order->count,
	                                    .is_query = !use,
	                                    .parses = use && use->parses,
	                                    .owes_parse = use && use->parses,
	                                    .executes = !use || use->executes,
	                                    .in_block = begins || server->exchange.status != 'I',
	                                    .begins = begins,
	                                    .batched = client->link == LINK_BATCHED && owed_before,
	                                    .may_retry = order->may_retry,
	                                    .timed = order->timed};
	variant_hold(order->variant);
	client->rewrite->attempt = attempt;
	client_wait(client, WAIT_REWRITTEN);
	follow_unnamed(attempt, first);
	send_up_to_execute(attempt, server, order);
	if (attempt->executes)
		execute(attempt, server, first);
	synchronise(attempt, server, first);
	attempt->stand_in.bytes = attempt->size;
	attempt->holds = server->exchange.count - owed_before + 1;
	release(attempt);
	return true;
}
