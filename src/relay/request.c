#include "relay/request.h"

#include "base/hot.h"
#include "begin/begin.h"
#include "cancel/cancel.h"
#include "catalog/watch.h"
#include "console/console.h"
#include "link/input.h"
#include "link/link.h"
#include "link/send.h"
#include "link/server_vacancy.h"
#include "login/login.h"
#include "pool/workers.h"
#include "prepared/prepared.h"
#include "relay/interrupt.h"
#include "relay/recognise.h"
#include "relay/release.h"
#include "rewrite/rewrite.h"
#include "rules/rules.h"
#include "sequences/sequences.h"
#include "session/session.h"
#include "wire/build.h"

enum {
	/* PostgreSQL's own limits, for messages that carry data and for the rest. */
	LARGE_MESSAGE_MAX = 0x3ffffffe,
	SMALL_MESSAGE_MAX = 10000,
	/* A Bind above this size is streamed. */
	BIND_WHOLE_MAX = 64 * 1024,
	/* A client that cannot go on is still read up to here, so that its leaving is noticed. */
	HELD_INPUT_MAX = 64 * 1024,
	OWED_MAX = 64 * 1024,
};

/* 0 for a type that a logged-in client cannot send. */
static const uint32_t size_limits[UINT8_MAX + 1] = {
	['Q'] = LARGE_MESSAGE_MAX, ['P'] = LARGE_MESSAGE_MAX, ['B'] = LARGE_MESSAGE_MAX, ['F'] = LARGE_MESSAGE_MAX,
	['d'] = LARGE_MESSAGE_MAX, ['D'] = SMALL_MESSAGE_MAX, ['E'] = SMALL_MESSAGE_MAX, ['C'] = SMALL_MESSAGE_MAX,
	['S'] = SMALL_MESSAGE_MAX, ['H'] = SMALL_MESSAGE_MAX, ['X'] = SMALL_MESSAGE_MAX, ['c'] = SMALL_MESSAGE_MAX,
	['f'] = SMALL_MESSAGE_MAX,
};

static bool may_stream(const struct message *message)
{
	return message->type == 'd' || message->type == 'F' ||
	       (message->type == 'B' && message->present > BIND_WHOLE_MAX);
}

/* Finds the next message. False if more of it is needed, or the client was closed for it. */
static HOT bool next_request(struct client *client, struct request *request)
{
	const struct buf *in = &client->conn.in;
	const struct message *message = &request->message;
	enum framing framing = message_frame(&request->message, buf_bytes(in), buf_len(in),
	                                     (uint32_t)worker_settings()->max_packet_size);

	if (framing == FRAME_NO_HEADER)
		return false;

	size_t limit = size_limits[message->type];
	if (!limit)
		client_fatal(client, NULL, "invalid frontend message type %d", message->type);
	else if (framing == FRAME_BAD_LENGTH || message->size - 1 > limit)
		client_fatal(client, NULL, "bad packet header: invalid length %d for message type '%c'",
		             (int32_t)(message->size - 1), message->type);
	else if (framing == FRAME_PARTIAL && !may_stream(message))
		return false;
	else if (!request_parse(request))
		client_fatal(client, NULL, "invalid format of message type '%c'", message->type);
	return client->state != CLIENT_CLOSED;
}

static HOT bool send_on(struct client *client, struct request *request)
{
	const struct message *message = &request->message;

	if (request->name)
		return prepared_request(client, request) != REQUEST_WAIT;

	struct owed *owed = request_expect(client, request);
	if (message->type == 'Q' && client->names.unnamed)
		prepared_on_query(client, owed);
	if (request->substitute) {
		build_text(server_output(client->server), 'Q', request->substitute);
		return request_drop(client, message);
	}
	request_pass(client, message, 0);
	return true;
}

static HOT bool may_be_rewritten(const struct client *client, const struct request *request)
{
	const struct message *message = &request->message;

	return client->shard->settings.auto_prepare != AUTO_PREPARE_OFF && !client->replication &&
	       message->present == message->size &&
	       (request->name ? !*request->name && (message->type == 'P' || message->type == 'B')
	                      : message->type == 'Q');
}

/* The first statement of a transaction is offered for rewriting before its BEGIN is sent, so that it can be retried. */
static bool rewrites_first(const struct client *client, const struct request *request, bool has_effects)
{
	return (client->begin == BEGIN_HELD || client->begin == BEGIN_DUE) && !has_effects &&
	       !session_is_watching(client) && may_be_rewritten(client, request);
}

/* `first` is the request that follows, or NULL. False if the client must wait. */
static bool attach(struct client *client, const struct request *first)
{
	if (client->link != LINK_TAKEN)
		return true;
	if (!session_attach(client, first))
		return false;
	link_attach(client);
	return true;
}

static HOT bool check_out(struct client *client)
{
	return client->server || (client->link != LINK_QUEUED && client_acquire(client));
}

/* For a request that a feature has begun on. On another server, or after the questions that end a transaction, it would
 * begin again, perhaps without end. */
static bool keep_server(struct client *client)
{
	client_note_under_way(client);
	return false;
}

/* Shows a linked client's request to each feature that may step in, and sends it. */
static bool forward(struct client *client, struct request *request)
{
	const struct message *message = &request->message;
	bool has_text = message->type == 'Q' || message->type == 'P';
	bool has_effects = request->shape ? request->shape->effects : has_text && recognise_reads_text(client);
	bool drops_statements =
		(message->type == 'Q' || message->type == 'E') && shape_drops_statements(request->shape);
	enum verdict verdict = REQUEST_FORWARD;

	if (client->server->cancels && (has_text || message->type == 'B')) {
		client_wait(client, WAIT_CANCEL);
		return false;
	}
	if (request->text && !catalog_consult(client, request))
		return false;
	if (client->front.refused || (request->reach & CATALOG_UNVERIFIED && prepared_could_mislead(client)))
		request->reach |= SQL_EFFECT_PREPARED;
	has_effects |= request->reach & CATALOG_TOUCHES_SESSION || message->type == 'F';
	if (has_effects && message->type == 'B' && message->present < message->size)
		return false;
	if (client->rules && !rules_start(client))
		return false;
	if (!attach(client, request))
		return false;
	if (client->server->ahead_until && client_awaits_ahead(client))
		return keep_server(client);
	if (client->server->exchange.count && (has_effects || session_is_watching(client)))
		verdict = session_hold_back(client, request);
	if (verdict == REQUEST_FORWARD && sequences_concern(request))
		verdict = sequences_request(client, request);
	if (verdict != REQUEST_FORWARD)
		return verdict == REQUEST_TAKEN || keep_server(client);
	if (request->name || has_effects)
		session_describe(client, request);
	if (rewrites_first(client, request, has_effects)) {
		if (rewrite_request(client, request) == REQUEST_WAIT)
			return keep_server(client);
		return begin_send(client, request) && send_on(client, request);
	}
	/* Statements can be tried out harmlessly only on a server that is at rest. */
	if (client->begin >= BEGIN_HELD && message->type != 'S' &&
	    !begin_send(client, prepared_concerns(request) ? NULL : request))
		return false;
	if (request_may_need_vacancy(request))
		server_vacate_for(client->server, request);
	if (prepared_concerns(request))
		verdict = prepared_align(client, request);
	if (verdict == REQUEST_FORWARD && (has_effects || session_is_watching(client)))
		verdict = session_request(client, request);
	if (verdict == REQUEST_FORWARD && may_be_rewritten(client, request))
		verdict = rewrite_request(client, request);
	if (verdict == REQUEST_WAIT || (verdict == REQUEST_FORWARD && !send_on(client, request)))
		return keep_server(client);
	if (verdict == REQUEST_FORWARD && client->server && (message->type == 'Q' || message->type == 'S') &&
	    session_is_watching(client))
		session_sent(client, request);
	if (drops_statements)
		client_await_replies(client);
	return true;
}

/* CopyData, CopyDone, CopyFail and Flush get no reply. Where nothing waits for them, the server would ignore them. */
static bool send_unanswered(struct client *client, const struct message *message)
{
	struct server *server = client_is_attached(client) ? client->server : NULL;
	struct owed *head = server ? exchange_head(&server->exchange) : NULL;

	if (!head && !(server && (message->type == 'H' || client->replication)))
		return request_drop(client, message);
	if (head && message->type != 'H')
		head->bytes += message->size;
	if ((message->type == 'c' || message->type == 'f') && !exchange_end_copy(&server->exchange))
		server_output(server)->failed = true;
	request_pass(client, message, 0);
	return true;
}

/* Whether the message comes to nothing, because of an earlier error or a cancel. A Sync with no server ends that. */
static bool is_void(struct client *client, const struct request *request)
{
	uint8_t type = request->message.type;

	if (client_is_attached(client))
		return exchange_discards(&client->server->exchange) && type != 'S';
	if (type == 'S')
		client_answer_sync(client);
	else if (client->canceled)
		client_answer_canceled(client, request_stands_alone(request));
	else
		return client->discarding;
	return true;
}

/* What can be settled about a recognised request before it takes a server. */
static enum verdict decide(struct client *client, struct request *request)
{
	enum verdict verdict = rules_exist() || client->rules ? rules_decide(client, request) : REQUEST_FORWARD;

	if (verdict != REQUEST_FORWARD || client_is_attached(client))
		return verdict;
	verdict = begin_decide(client, request);
	if (verdict != REQUEST_FORWARD || request->message.type != 'P' || client->server ||
	    client->begin == BEGIN_FAILED)
		return verdict;
	if (*request->name && catalog_is_needed(client))
		request->reach = catalog_peek(client, request);
	session_describe(client, request);
	return prepared_answer_locally(client, request) ? REQUEST_TAKEN : REQUEST_FORWARD;
}

bool request_step(struct client *client)
{
	struct request request = {0};
	const struct message *message = &request.message;

	if (!next_request(client, &request))
		return false;

	uint8_t type = message->type;
	if (type == 'X') {
		if (!client_await_replies(client))
			client_close(client, "client close request");
		return false;
	}
	if (type == 'd' || type == 'c' || type == 'f' || type == 'H')
		return send_unanswered(client, message);
	if (type == 'Q' && worker_settings()->disable_pqexec) {
		client_fatal(client, NULL, "PQexec disallowed");
		return false;
	}
	if (is_void(client, &request))
		return request_drop(client, message);
	if (type == 'P' && !client->query_start && may_be_rewritten(client, &request) && rewrite_awaits_sync(client))
		return false;
	client_begin_query(client);
	if (!recognise(client, &request))
		return false;

	enum verdict verdict = decide(client, &request);
	if (verdict != REQUEST_FORWARD)
		return verdict == REQUEST_TAKEN && client->state != CLIENT_CLOSED;
	if (!check_out(client))
		return false;
	if (client->server->exchange.count >= OWED_MAX && client->link != LINK_BATCHED && client_await_replies(client))
		return false;
	return forward(client, &request);
}

static HOT bool held_up(const struct client *client)
{
	const struct server *server = client->server;

	if (client->waits || client->link == LINK_BATCHED)
		return true;
	if (atomic_load_explicit(&proxy_state.suspended, memory_order_relaxed) && !client->is_console &&
	    !client->passing) {
		client->shard->was_suspended = true; /* a shard that was made since SUSPEND has not been told */
		return true;
	}
	if (server)
		return conn_congested(&server->conn);
	/* One that is queued only for its BEGIN is still heard. */
	return (client->link == LINK_QUEUED && client->query_start) || client->state == CLIENT_CLOSED ||
	       conn_congested(&client->conn);
}

bool (*request_departure)(struct client *client);

static bool is_leaving(void)
{
	return atomic_load_explicit(&proxy_state.handover, memory_order_acquire) == HANDOVER_LEAVING;
}

static void greet(struct client *client)
{
	session_greet(client);
	login_notify(client);
	if (cancel_register(client))
		client_become_ready(client);
	else
		client_fatal(client, NULL, "out of memory");
}

void request_admitted(struct client *client)
{
	if (client->shard->removed)
		client_fatal(client, NULL, "database removed");
	else if (!is_leaving() && (client->is_console || (!client->replication && session_can_greet(client))))
		greet(client);
}

/* A client whose greeting needs a server gets one as a query would. */
static void greet_through_server(struct client *client)
{
	if (client->is_console) {
		greet(client);
		return;
	}
	client_begin_query(client);
	if (!check_out(client))
		return;
	if (!session_attach(client, NULL) || client_await_replies(client))
		return;
	if (client->replication)
		link_attach(client);
	greet(client);
	if (client->link == LINK_TAKEN)
		client_release_server(client);
}

void request_input(struct conn *conn)
{
	struct client *client = client_of(conn);

	if (is_leaving() && request_departure(client))
		return;
	client_note_input(client);
	if (client->state == CLIENT_GREETING && !held_up(client))
		greet_through_server(client);
	while (client->state == CLIENT_READY && buf_len(&conn->in) && !held_up(client)) {
		if (client->passing)
			request_pass_rest(client);
		else if (!(client->is_console ? proxy_state.handover != HANDOVER_FROZEN && console_input(client)
		                              : request_step(client)))
			break;
	}
	if (client->begin == BEGIN_DUE && !client->query_start && !held_up(client) && check_out(client) &&
	    catalog_admits_begin(client) && attach(client, NULL))
		begin_send(client, NULL);
	client_review_cancel(client);
	if (client->server && !client->server->exchange.count)
		server_settle(client->server);
	if (client->state == CLIENT_CLOSED)
		return;
	if (client->rules)
		rules_rest(client);
	if (buf_len(&conn->in) >= HELD_INPUT_MAX && held_up(client))
		conn_pause(conn);
	else if (conn->paused && !client_is_blocked(client))
		conn_unpause(conn);
}

void request_lost(struct conn *conn, const char *why)
{
	client_lost(client_of(conn), why);
}

void request_drained(struct conn *conn)
{
	struct client *client = client_of(conn);

	if (client->server)
		server_resume_reading(client->server);
	else if (client->is_console)
		console_drained(client);
	if (buf_len(&conn->in))
		conn_schedule(conn);
}
