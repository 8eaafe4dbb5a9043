/* How the replies to a Query differ from those to Bind, Describe, Execute and Sync:
 * 1. There is no BindComplete or NoData.
 * 2. A statement that writes is run to its end before RowDescription is sent, so its notices and errors come first.
 * 3. CommandComplete follows the commit, and is left out if that fails. */
#include "rewrite/attempt.h"

#include "link/input.h"
#include "link/send.h"
#include "prepared/prepared.h"
#include "rewrite/translate.h"
#include "tally/tally.h"
#include "wire/build.h"

struct rewrite_attempt {
	struct errand errand;
	struct buf home;         /* the block that this is in, since a buf's come from the thread's cache */
	struct buf held;         /* replies that are not yet due */
	struct buf widening;     /* its parameters, if they are beyond the variant's bounds */
	struct client *client;   /* NULL once it no longer waits */
	struct variant *variant; /* pinned */
	struct owed stand_in;    /* the client's request, as the statistics see it */
	size_t size;             /* of the client's messages */
	unsigned holds;          /* by the server's exchange and by the running callback; 0 until all is sent */
	bool is_query, lifted, parses, executes;
	bool owes_parse; /* the client's Parse has yet to be answered */
	bool may_retry, retrying;
	bool started; /* it is past the point at which it could be retried */
	bool failed;
	bool timed; /* it had the server to itself */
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
	variant_unpin(attempt->variant);
	buf_free(&attempt->held);
	buf_free(&attempt->widening);
	buf_free(&home);
}

void attempt_abandon(struct client *client)
{
	if (client->rewrite->attempt) {
		client->rewrite->attempt->retrying = false;
		detach(client->rewrite->attempt);
	}
}

static void relay(struct rewrite_attempt *attempt, struct server *server, const struct message *message)
{
	if (server->state < SERVER_CLOSING)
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

static bool is_class(const char *sqlstate, const char *class)
{
	return strncmp(sqlstate, class, 2) == 0;
}

/* A cancel, a timeout, a deadlock or a conflict with recovery. To go on after it would be to ignore it. */
static bool interrupts(const char *sqlstate)
{
	return is_class(sqlstate, "57") || is_class(sqlstate, "40") || strcmp(sqlstate, "55P03") == 0;
}

/* Even a bad value may come from a parameter type that is out of date. */
static void distrust(struct rewrite_attempt *attempt, struct server *server, const char *sqlstate)
{
	struct variant *variant = attempt->variant;

	prepared_distrust(server, variant->statement);
	if (is_class(sqlstate, "26"))
		prepared_server_lost_all(server);
	if (is_class(sqlstate, "0A") || is_class(sqlstate, "42")) {
		variant->stale = worker_now();
		variant->proved = 0;
	}
	if (++variant->failures >= VARIANT_FAILURES_MAX)
		variant_refuse(variant, "it keeps failing before it runs");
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

static void relay_translated(struct rewrite_attempt *attempt, struct server *server, const struct message *error,
                             uint8_t request)
{
	const char *text = (const char *)buf_bytes(&attempt->client->conn.in) + MESSAGE_HEADER + attempt->parses;
	struct buf own = {0};
	bool bad_literal = translate_error(&own, error, attempt->variant, text, request == 'B');

	answer_parse(attempt, request != 'P' && !bad_literal);
	buf_add(&attempt->held, buf_bytes(&own), buf_len(&own));
	attempt->held.failed |= own.failed;
	buf_free(&own);
	relay_held(attempt, server);
}

static void on_error(struct rewrite_attempt *attempt, struct server *server, uint8_t request,
                     const struct message *error)
{
	const char *sqlstate = error_field(message_body(error), 'C');

	attempt->failed = true;
	if (!attempt->started && !interrupts(sqlstate)) {
		distrust(attempt, server, sqlstate);
		attempt->retrying = attempt->may_retry;
	}
	if (attempt->retrying || attempt->started)
		buf_clear(&attempt->held);
	if (attempt->retrying || !attempt->client)
		return;
	if (attempt->lifted) {
		relay_translated(attempt, server, error, request);
		return;
	}
	answer_parse(attempt, request != 'P');
	relay_held(attempt, server);
	/* This takes the statement's name out of the message. */
	attempt->stand_in.name = attempt->client ? attempt->client->names.unnamed : NULL;
	relay(attempt, server, error);
	attempt->stand_in.name = NULL;
}

static void on_ready(struct rewrite_attempt *attempt, struct server *server, const struct message *ready)
{
	struct rewrite_shape *state = attempt->variant->state;

	if (!attempt->failed && attempt->executes)
		attempt->variant->failures = 0;
	if (!attempt->retrying) {
		if (attempt->timed && attempt->executes)
			watch_record(&state->watch, RUN_PREPARED, worker_now() - attempt->stand_in.sent, worker_now());
		state->calls[true] += attempt->executes;
		relay_held(attempt, server);
		relay(attempt, server, ready);
	}
	detach(attempt);
}

/* A reply to a Query's attempt, after BindComplete. */
static void on_result(struct rewrite_attempt *attempt, struct server *server, struct owed *owed,
                      const struct message *message)
{
	switch (message->type) {
	case 'T':
		if (rewrite_shape_writes(attempt->variant->state)) {
			hold(attempt, message);
			exchange_at(&server->exchange, 1)->flags &= (uint16_t)~OWED_ROWS_PASS;
		} else {
			relay(attempt, server, message);
		}
		break;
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

static void on_preparing(struct rewrite_attempt *attempt, struct server *server, uint8_t request,
                         const struct message *message)
{
	uint8_t type = message->type;

	/* It would be missed by whoever used this copy next. */
	if (type == 'N') {
		variant_refuse(attempt->variant, "preparing it raises a notice");
		prepared_distrust(server, attempt->variant->statement);
	}
	if (request == 'P' || request == 'C') {
		if (type == 'N' && (attempt->is_query || attempt->parses))
			hold(attempt, message);
		return;
	}
	answer_parse(attempt, true);
	if (type == 'N' || !attempt->is_query)
		hold(attempt, message);
	attempt->started = type == '2';
	if (!attempt->started)
		return;
	if (buf_len(&attempt->widening))
		variant_widen(attempt->variant,
		              (struct reader){buf_bytes(&attempt->widening), buf_len(&attempt->widening), false});
	relay_held(attempt, server);
}

static void on_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct rewrite_attempt *attempt = attempt_of(errand);

	attempt->holds++;
	if (message->type == 'Z')
		on_ready(attempt, server, message);
	else if (message->type == 'E')
		on_error(attempt, server, owed->request, message);
	else if (!attempt->started)
		on_preparing(attempt, server, owed->request, message);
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

static void bind_values(struct rewrite_attempt *attempt, struct server *server, const struct attempt_order *order)
{
	const char *name = order->variant->statement->name;
	struct buf head = {0};

	if (order->batch && !order->lifted) {
		send_bind(server, "", name, (struct bind_arguments){.head = order->batch->arguments}, &attempt->errand);
		return;
	}
	put_u32(&head, order->count); /* no formats, so all is text; then the count, in two bytes */
	buf_add(&head, order->values.pos, order->values.left);
	if (!order->batch)
		put_u16(&head, 0);
	server_output(server)->failed |= head.failed;
	/* What follows a batch's own values is the result's formats. */
	send_bind(server, "", name,
	          (struct bind_arguments){{buf_bytes(&head), buf_len(&head), false},
	                                  order->batch ? order->batch->values : (struct reader){0}},
	          &attempt->errand);
	buf_free(&head);
}

static void execute(struct rewrite_attempt *attempt, struct server *server, const struct request *first)
{
	struct owed *owed = send_execute(server, "", &attempt->errand);

	owed->flags |= OWED_ROWS_PASS;
	if (owed->request)
		tally_sent(attempt->client, owed, first);
	attempt->stand_in = *owed;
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

static void send_all(struct rewrite_attempt *attempt, const struct request *first, const struct attempt_order *order)
{
	struct server *server = attempt->client->server;
	const struct unnamed_batch *batch = order->batch;

	prepared_ensure(server, order->variant->statement, order->since, &attempt->errand);
	if (batch && batch->describes_statement)
		send_describe(server, 'S', order->variant->statement->name, &attempt->errand);
	if (attempt->executes) {
		bind_values(attempt, server, order);
		if (batch ? batch->describes_portal : !order->variant->rowless)
			send_describe(server, 'P', "", &attempt->errand);
		execute(attempt, server, first);
	}
	/* A Query leaves no portal, which in a transaction would keep its snapshot and its tables in use. */
	if (!batch && !attempt->may_retry)
		send_close(server, 'P', "", &attempt->errand);
	synchronise(attempt, server, first);
	attempt->stand_in.bytes = attempt->size;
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
	const struct exchange *x = &client->server->exchange;
	const struct unnamed_batch *batch = order->batch;
	struct buf home = {0};
	struct rewrite_attempt *attempt = (void *)buf_reserve(&home, sizeof *attempt);
	uint32_t owed_before = x->count;

	if (!attempt)
		return false;
	*attempt = (struct rewrite_attempt){.errand = {on_reply, on_finished, ERRAND_REWRITTEN},
	                                    .home = home,
	                                    .client = client,
	                                    .variant = order->variant,
	                                    .size = batch ? batch->size : first->message.size,
	                                    .is_query = !batch,
	                                    .lifted = order->lifted,
	                                    .parses = batch && batch->parses,
	                                    .owes_parse = batch && batch->parses,
	                                    .executes = !batch || batch->executes,
	                                    .may_retry = x->status == 'I',
	                                    .timed = !owed_before};
	if (order->widens)
		buf_add(&attempt->widening, order->values.pos, order->values.left);
	variant_pin(order->variant);
	client->rewrite->attempt = attempt;
	client_wait(client, WAIT_REWRITTEN);
	follow_unnamed(attempt, first);
	send_all(attempt, first, order);
	attempt->holds = x->count - owed_before + 1;
	release(attempt);
	return true;
}
