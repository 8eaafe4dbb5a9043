#include "rules/rules.h"

#include "cancel/cancel.h"
#include "link/input.h"
#include "link/link.h"
#include "link/send.h"
#include "query/analyser.h"
#include "rules/match.h"
#include "session/session.h"
#include "wire/build.h"

#include <stdio.h>

#define SQLSTATE_REFUSED "53000"
/* A cancel that comes before its statement is lost, so it is repeated. */
#define CANCEL_AGAIN (200 * USEC_PER_MSEC)

enum { APPLICATION_SIZE = 64 };

/* What one statement has to do with one rule. */
struct ticket {
	struct rule_state *state; /* held */
	usec_t timeout;
	bool limited; /* by max_active */
	bool inside[RULE_GATES];
	bool queued; /* has been counted as such */
};

struct rule_wait {
	struct gate_waiter waiter;
	struct list link;         /* in `waits` */
	struct client *client;    /* NULL once it has given up */
	struct rule_state *state; /* held */
	enum rule_gate gate;
	usec_t since;
};

struct client_rules {
	struct client *client;
	uint32_t version;    /* of the book that `matches_client` and the request at the front were judged by */
	bool matches_client; /* see match_client */
	char application[APPLICATION_SIZE];

	/* The request at the front of the input. */
	struct buf pending; /* struct ticket */
	struct rule_wait *wait;
	struct analysis_wait analysis;
	const char *refusal_sqlstate; /* not NULL if it is to fail, with `refusal` */
	char refusal[CONFIG_RULE_NAME_MAX + 80];

	/* The statement that has been started. */
	struct buf running;
	const struct shape *parsed; /* it was judged at its Parse, and its Bind is to come. Only compared */
	struct timer deadline;
	struct rule_state *timing; /* in `running`: the rule of the deadline */
	bool timed_out;
};

static _Thread_local struct rulebook *book;
static _Thread_local struct list waits;

static struct ticket *ticket_at(const struct buf *tickets, size_t index)
{
	return index < buf_len(tickets) / sizeof(struct ticket) ? (struct ticket *)(void *)buf_bytes(tickets) + index
	                                                        : NULL;
}

static struct ticket *find_ticket(const struct buf *tickets, const struct rule_state *state)
{
	struct ticket *ticket;

	for (size_t i = 0; (ticket = ticket_at(tickets, i)) && ticket->state != state; i++)
		;
	return ticket;
}

static void leave_gate(struct ticket *ticket, enum rule_gate gate)
{
	if (ticket->inside[gate])
		gate_leave(&ticket->state->gates[gate]);
	ticket->inside[gate] = false;
}

static void give_back(struct buf *tickets)
{
	struct ticket *ticket;

	for (size_t i = 0; (ticket = ticket_at(tickets, i)); i++) {
		leave_gate(ticket, GATE_RUNNING);
		leave_gate(ticket, GATE_ADMISSION);
		rule_state_drop(ticket->state);
	}
	buf_free(tickets);
}

static void refuse_later(struct client_rules *own, struct rule_state *state, const char *why)
{
	if (own->refusal_sqlstate)
		return;
	state->refused++;
	own->refusal_sqlstate = SQLSTATE_REFUSED;
	(void)snprintf(own->refusal, sizeof own->refusal, "statement refused by rule \"%s\": %s", state->name, why);
}

static void free_wait(struct rule_wait *wait)
{
	rule_state_drop(wait->state);
	free(wait);
}

static void stop_waiting(struct client_rules *own)
{
	list_remove(&own->wait->link);
	own->wait->client = NULL;
	own->wait = NULL;
	client_resume(own->client, WAIT_RULE);
}

static void give_up(struct client_rules *own)
{
	struct rule_wait *wait = own->wait;

	stop_waiting(own);
	if (gate_give_up(&wait->state->gates[wait->gate], &wait->waiter))
		free_wait(wait);
}

static void on_entered(struct mail *mail)
{
	struct rule_wait *wait = container_of(mail, struct rule_wait, waiter.entered);
	struct client *client = wait->client;

	if (client) {
		find_ticket(&client->rules->pending, wait->state)->inside[wait->gate] = true;
		client_add_wait(client, worker_now() - wait->since);
		stop_waiting(client->rules);
	} else {
		gate_leave(&wait->state->gates[wait->gate]);
	}
	free_wait(wait);
}

/* False if the client now waits, or is to be refused. */
static bool enter(struct client_rules *own, struct ticket *ticket, enum rule_gate gate)
{
	if (!ticket->limited || ticket->inside[gate] ||
	    (ticket->inside[gate] = gate_enter(&ticket->state->gates[gate], NULL)))
		return true;

	struct rule_wait *wait = malloc(sizeof *wait);
	if (!wait) {
		client_fatal(own->client, NULL, "out of memory");
		return false;
	}
	*wait = (struct rule_wait){.waiter.entered.run = on_entered,
	                           .client = own->client,
	                           .state = rule_state_hold(ticket->state),
	                           .gate = gate,
	                           .since = worker_now()};
	if ((ticket->inside[gate] = gate_enter(&ticket->state->gates[gate], &wait->waiter))) {
		free_wait(wait);
		return true;
	}
	ticket->state->queued += !ticket->queued;
	ticket->queued = true;
	own->wait = wait;
	if (!waits.next)
		list_init(&waits);
	list_append(&waits, &wait->link);
	client_wait(own->client, WAIT_RULE);
	return false;
}

/* One that waited inside some gates could deadlock with another that came to them in another order. */
static bool enter_all(struct client_rules *own, enum rule_gate gate)
{
	struct ticket *ticket;

	for (size_t i = 0; (ticket = ticket_at(&own->pending, i)); i++) {
		if (enter(own, ticket, gate))
			continue;
		for (i = 0; (ticket = ticket_at(&own->pending, i)); i++)
			leave_gate(ticket, gate);
		return false;
	}
	return true;
}

static void take_rule(void *context, const struct rule *rule)
{
	struct client_rules *own = context;
	const struct config_rule *written = rule->written;
	struct ticket *ticket = find_ticket(&own->pending, rule->state);
	bool is_new = !ticket;

	if (is_new && buf_reserve(&own->pending, sizeof *ticket)) {
		buf_add(&own->pending, &(struct ticket){.state = rule_state_hold(rule->state)}, sizeof *ticket);
		ticket = find_ticket(&own->pending, rule->state);
		rule->state->matched++;
	}
	if (!ticket || written->warn)
		return;
	ticket->limited = written->max_active;
	ticket->timeout = written->timeout;
	if (written->block)
		refuse_later(own, rule->state, "it is blocked");
	else if (is_new && written->max_rate > 0 && !own->refusal_sqlstate && !rule_pay(rule, worker_now()))
		refuse_later(own, rule->state, "it is above max_rate");
}

static void on_analysed(struct analysis_wait *analysis)
{
	struct client *client = container_of(analysis, struct client_rules, analysis)->client;

	client_resume(client, WAIT_ANALYSIS);
	client_drop(client);
}

/* False if the client must wait for the statement's fingerprint. */
static bool judge(struct client_rules *own, const struct request *request)
{
	struct client *client = own->client;
	const char *application = session_application_name(client);
	struct ticket *ticket;

	if (own->version != book->version || strcmp(own->application, application) != 0) {
		own->version = book->version;
		own->matches_client = match_client(book, client);
		(void)snprintf(own->application, sizeof own->application, "%s", application);
	}
	for (size_t i = 0; (ticket = ticket_at(&own->pending, i)); i++) {
		ticket->limited = false;
		ticket->timeout = 0;
	}
	client->front.judged = match_request(book, client, request, own->matches_client, take_rule, own) ||
	                       own->refusal_sqlstate || client->front.analysed;
	if (client->front.judged)
		return true;
	client->front.analysed = true;
	client_hold(client);
	client_wait(client, WAIT_ANALYSIS);
	analyser_await_queued(&own->analysis);
	return false;
}

static enum verdict refuse(struct client_rules *own, const struct request *request)
{
	struct client *client = own->client;
	const char *sqlstate = own->refusal_sqlstate;
	bool on_server = client_is_attached(client) && client->begin < BEGIN_HELD;

	give_back(&own->pending);
	if (on_server ? client_awaits_ahead(client) : client_await_replies(client))
		return REQUEST_WAIT;
	own->refusal_sqlstate = NULL;
	client_leave_queue(client);
	if (on_server) {
		request_refuse(client, request, sqlstate, own->refusal);
		return REQUEST_TAKEN;
	}
	if (client_is_attached(client))
		link_detach(client);
	client_answer_error(client, request_stands_alone(request), sqlstate, own->refusal);
	request_drop(client, &request->message);
	return REQUEST_TAKEN;
}

static bool is_about_to_run(struct client_rules *own, const struct request *request)
{
	struct lookahead ahead;

	if (request->message.type == 'P')
		return client_look_ahead(own->client, &ahead) == AHEAD_ONE_STATEMENT ? ahead.executes : !*request->name;
	if (request->message.type == 'B' && own->parsed == request->shape) {
		own->parsed = NULL;
		own->client->front.started = true;
		return false;
	}
	return request->message.type == 'Q' || request->message.type == 'B';
}

static void on_deadline(struct task *task)
{
	struct client_rules *own = container_of(task, struct client_rules, deadline.task);

	own->timing->timed_out += !own->timed_out;
	own->timed_out = true;
	cancel_attached(own->client);
	loop_defer_until(this_loop, &own->deadline, worker_now() + CANCEL_AGAIN);
}

static struct client_rules *state_of(struct client *client)
{
	if (!client->rules && (client->rules = calloc(1, sizeof *client->rules))) {
		client->rules->client = client;
		client->rules->analysis.ready = on_analysed;
		client->rules->deadline.task.run = on_deadline;
		list_init(&client->rules->deadline.task.link);
	}
	return client->rules;
}

static void take_latest_book(void)
{
	if ((book ? book->version : 0) == rules_version)
		return;
	rulebook_drop(book);
	book = rulebook_get();
}

static bool has_limit(const struct client_rules *own)
{
	const struct ticket *ticket;

	for (size_t i = 0; (ticket = ticket_at(&own->pending, i)); i++)
		if (ticket->limited || ticket->timeout)
			return true;
	return false;
}

enum verdict rules_decide(struct client *client, const struct request *request)
{
	if (!request->shape || client->replication || client->link == LINK_BATCHED)
		return REQUEST_FORWARD;

	struct client_rules *own = state_of(client);
	if (!own) {
		client_fatal(client, NULL, "out of memory");
		return REQUEST_TAKEN;
	}
	if (!client->front.judged && !client->front.analysed)
		give_back(&own->pending);
	if (client->front.started || (!client->front.judged && !is_about_to_run(own, request)))
		return REQUEST_FORWARD;
	/* The cancel for a timeout could strike a statement that was sent behind the one that it is meant for. */
	if (own->timing && client_is_attached(client) && client_await_replies(client))
		return REQUEST_WAIT;
	take_latest_book();
	if (!book)
		give_back(&own->pending);
	else if (!own->refusal_sqlstate && (!client->front.judged || own->version != book->version) &&
	         !judge(own, request))
		return REQUEST_WAIT;
	if (own->refusal_sqlstate)
		return refuse(own, request);
	if (!buf_len(&own->pending))
		return REQUEST_FORWARD;
	if (has_limit(own) && client_is_attached(client) && client_await_replies(client))
		return REQUEST_WAIT;
	return client->link != LINK_NONE || enter_all(own, GATE_ADMISSION) ? REQUEST_FORWARD : REQUEST_WAIT;
}

bool rules_leave_alone(const struct client *client)
{
	const struct client_rules *own = client->rules;

	return !rules_exist() || (own && own->version == rules_version && client->front.judged && !has_limit(own));
}

static void end_statement(struct client_rules *own)
{
	list_remove(&own->deadline.task.link);
	own->timing = NULL;
	own->timed_out = false;
	give_back(&own->running);
}

bool rules_start(struct client *client)
{
	struct client_rules *own = client->rules;
	const struct ticket *ticket, *shortest = NULL;

	if (!client->front.judged || client->front.started)
		return true;
	if (buf_len(&own->pending) && has_limit(own)) {
		end_statement(own);
		if (!enter_all(own, GATE_RUNNING))
			return false;
		own->running = own->pending;
		own->pending = (struct buf){0};
	} else if (own->pending.data) {
		give_back(&own->pending);
	}
	for (size_t i = 0; !own->timing && (ticket = ticket_at(&own->running, i)); i++)
		if (ticket->timeout && (!shortest || ticket->timeout < shortest->timeout))
			shortest = ticket;
	if (shortest) {
		own->timing = shortest->state;
		loop_defer_until(this_loop, &own->deadline, worker_now() + shortest->timeout);
	}
	own->parsed = *buf_bytes(&client->conn.in) == 'P' ? client->statement : NULL;
	client->front.started = true;
	return true;
}

static bool name_the_rule(struct buf *out, uint8_t code, const char *value, const void *name)
{
	(void)value;
	if (code == 'M')
		buf_printf(out, "Mcanceling statement due to the timeout of rule \"%s\"%c", (const char *)name, 0);
	return code == 'M';
}

void rules_reply(struct client *client, const struct owed *owed, const struct message *message, struct buf *out)
{
	struct client_rules *own = client->rules;
	uint8_t type = message->type;

	if (type == 'E' && own->timed_out && strcmp(error_field(message_body(message), 'C'), SQLSTATE_CANCELED) == 0)
		build_edited_error(out, message, name_the_rule, own->timing->name);
	if (type == 'Z' && !client->server->exchange.unsynced)
		own->parsed = NULL;
	if (own->running.data && (type == 'Z' || type == 'E' || owed->request == 'E'))
		end_statement(own);
}

void rules_rest(struct client *client)
{
	struct client_rules *own = client->rules;

	if (own->pending.data && !client->front.judged && !client->front.analysed)
		give_back(&own->pending);
	if (own->running.data && !client->server && !client->front.started)
		end_statement(own);
}

bool rules_interrupt(struct client *client)
{
	struct client_rules *own = client->rules;

	if (!own->wait)
		return false;
	own->refusal_sqlstate = SQLSTATE_CANCELED;
	(void)snprintf(own->refusal, sizeof own->refusal, "canceling statement due to user request");
	give_up(own);
	return true;
}

bool rules_owe_refusal(const struct client *client)
{
	return client->rules->refusal_sqlstate;
}

void rules_client_closed(struct client *client)
{
	if (client->rules->wait)
		give_up(client->rules);
	give_back(&client->rules->pending);
	end_statement(client->rules);
}

void rules_client_free(struct client *client)
{
	free(client->rules);
}

void rules_worker_tick(void)
{
	take_latest_book();
	if (!waits.next)
		return;
	list_each_safe(link, &waits) {
		struct rule_wait *wait = container_of(link, struct rule_wait, link);
		struct client_rules *own = wait->client->rules;
		usec_t timeout = wait->client->shard->settings.query_wait_timeout;

		if (timeout > 0 && worker_now() - wait->since > timeout)
			refuse_later(own, wait->state, "it has waited for query_wait_timeout");
		if (own->refusal_sqlstate)
			give_up(own);
	}
}

void rules_worker_stop(void)
{
	rulebook_drop(book);
	book = NULL;
}
