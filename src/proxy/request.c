/* The way from a logged-in client to its server. */
#include "proxy/request.h"

#include "proxy/console.h"
#include "proxy/errand.h"
#include "proxy/proxy.h"
#include "proxy/server.h"
#include "proxy/worker.h"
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

bool request_parse(struct request *request)
{
	struct reader body = message_body(&request->message);
	uint8_t kind;

	switch (request->message.type) {
	case 'P':
		request->name = read_string(&body);
		request->text = read_string(&body);
		request->text_len = body.failed ? 0 : (size_t)((const char *)body.pos - request->text) - 1;
		read_bytes(&body, sizeof(uint32_t) * read_u16(&body));
		break;
	case 'Q':
		request->text = read_string(&body);
		request->text_len = request->message.size - MESSAGE_HEADER - 1;
		break;
	case 'B':
		request->portal = read_string(&body);
		request->name = read_string(&body);
		return !body.failed;
	case 'E':
		request->portal = read_string(&body);
		read_u32(&body);
		break;
	case 'D':
	case 'C':
		kind = read_u8(&body);
		request->name = read_string(&body);
		return read_done(&body) && (kind == 'S' || kind == 'P');
	case 'F':
	case 'd':
	case 'f':
		return true;
	default:
		break;
	}
	return read_done(&body);
}

struct request request_peek(const struct client *client, size_t offset, size_t limit)
{
	const struct buf *in = &client->conn.in;
	struct request next = {0};

	if (offset >= buf_len(in) ||
	    message_frame(&next.message, buf_bytes(in) + offset, buf_len(in) - offset,
	                  (uint32_t)worker_settings()->max_packet_size) != FRAME_WHOLE ||
	    next.message.size > limit || !request_parse(&next))
		next.message.type = 0;
	return next;
}

bool request_fetches_all(const struct request *request)
{
	const struct message *message = &request->message;

	return message->type == 'E' && !load_u32(message->start + message->size - sizeof(uint32_t));
}

/* 0 for a type that a logged-in client cannot send. */
static size_t size_limit(uint8_t type)
{
	switch (type) {
	case 'Q':
	case 'P':
	case 'B':
	case 'F':
	case 'd':
		return LARGE_MESSAGE_MAX;
	case 'D':
	case 'E':
	case 'C':
	case 'S':
	case 'H':
	case 'X':
	case 'c':
	case 'f':
		return SMALL_MESSAGE_MAX;
	default:
		return 0;
	}
}

static bool may_stream(const struct message *message)
{
	return message->type == 'd' || message->type == 'F' ||
	       (message->type == 'B' && message->present > BIND_WHOLE_MAX);
}

/* Finds the next message. False if more of it is needed, or the client was closed for it. */
static bool next_request(struct client *client, struct request *request)
{
	const struct buf *in = &client->conn.in;
	const struct message *message = &request->message;
	enum framing framing = message_frame(&request->message, buf_bytes(in), buf_len(in),
	                                     (uint32_t)worker_settings()->max_packet_size);

	if (framing == FRAME_NO_HEADER)
		return false;

	size_t limit = size_limit(message->type);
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

void request_pass(struct client *client, const struct message *message, size_t skip)
{
	client_consume(client, message->present);
	conn_pass(&client->server->conn, &client->conn, message->present - skip);
	client->passing = (uint32_t)(message->size - message->present);
	client->dropping = false;
}

bool request_drop(struct client *client, const struct message *message)
{
	client_consume(client, message->present);
	client->passing = (uint32_t)(message->size - message->present);
	client->dropping = true;
	return true;
}

static void pass_rest(struct client *client)
{
	const struct buf *in = &client->conn.in;
	size_t len = buf_len(in) < client->passing ? buf_len(in) : client->passing;

	if (!client->dropping)
		conn_write(&client->server->conn, buf_bytes(in), len);
	client_consume(client, len);
	client->passing -= (uint32_t)len;
}

struct owed *request_expect(struct client *client, const struct request *request)
{
	struct owed *owed = server_expect(client->server, request->message.type, NULL);

	owed->bytes = request->message.size;
	if (owed->request)
		tally_sent(client, owed, request);
	return owed;
}

void request_identify(struct client *client, struct request *request)
{
	if (request->message.type == 'E') {
		request->shape = tally_portal(client, request->portal);
	} else if (request->message.type == 'B') {
		const struct definition *definition = prepared_lookup(client, request->name);

		request->shape = definition ? definition->shape : NULL;
		if (definition && definition->statement) {
			request->text = (const char *)definition->statement->body;
			request->text_len = definition->text_len;
		}
	}
}

void request_answer_canceled(struct client *client, bool ends_batch)
{
	build_error(client_output(client), "ERROR", "57014", "canceling statement due to user request");
	if (ends_batch)
		build_ready(client_output(client), 'I');
	client->discarding = !ends_batch;
	client->canceled = false;
	client->query_start = client->xact_start = 0;
}

static void start_query(struct client *client)
{
	if (!client->query_start)
		client->query_start = worker_now();
	if (!client->xact_start)
		client->xact_start = client->query_start;
}

static bool send_on(struct client *client, struct request *request)
{
	const struct message *message = &request->message;
	uint8_t type = message->type;

	if (type == 'P' || type == 'B' || ((type == 'D' || type == 'C') && message->start[MESSAGE_HEADER] == 'S'))
		return prepared_request(client, request) != REQUEST_WAIT;
	if (type == 'C')
		tally_bind(client, request->name, NULL);

	struct owed *owed = request_expect(client, request);
	if (type == 'Q')
		prepared_on_query(client, owed);
	request_pass(client, message, 0);
	return true;
}

static bool may_be_rewritten(const struct client *client, const struct request *request)
{
	const struct message *message = &request->message;

	return client->shard->settings.auto_prepare != AUTO_PREPARE_OFF && !client->replication &&
	       message->present == message->size &&
	       (message->type == 'Q' || ((message->type == 'P' || message->type == 'B') && !*request->name));
}

bool request_forward(struct client *client, struct request *request)
{
	const struct message *message = &request->message;
	bool has_text = message->type == 'Q' || message->type == 'P';
	bool has_effects = request->shape ? shape_has_effects(request->shape) : has_text && tally_reads_text(client);
	bool drops_statements =
		(message->type == 'Q' || message->type == 'E') && shape_drops_statements(request->shape);
	enum verdict verdict = REQUEST_FORWARD;

	if (has_effects && message->type == 'B' && message->present < message->size)
		return false;
	if (!client->attached) {
		if (!session_attach(client, request))
			return false;
		client->attached = true;
	}
	if (has_effects || client->session.watching ||
	    (request->name && (client->session.statements || client->server->session.statements)))
		verdict = session_request(client, request);
	if (verdict == REQUEST_FORWARD && may_be_rewritten(client, request))
		verdict = rewrite_request(client, request);
	if (verdict == REQUEST_WAIT || (verdict == REQUEST_FORWARD && !send_on(client, request)))
		return false;
	if (drops_statements)
		client_await_replies(client);
	return true;
}

/* CopyData, CopyDone, CopyFail and Flush get no reply. Where nothing waits for them, the server would ignore them. */
static bool send_unanswered(struct client *client, const struct message *message)
{
	struct server *server = client->attached ? client->server : NULL;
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

/* For a client none of whose requests is on a server. Returns whether the message needs no server. */
static bool answer_here(struct client *client, const struct message *message)
{
	if (message->type == 'S') {
		build_ready(client_output(client), 'I');
		client->discarding = client->canceled = false;
		client->query_start = client->xact_start = 0;
	} else if (client->canceled) {
		request_answer_canceled(client, message->type == 'Q' || message->type == 'F');
	} else if (!client->discarding) {
		return message->type == 'P' && !client->server && prepared_answer_locally(client, message);
	}
	return request_drop(client, message);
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
	if (!client->attached && answer_here(client, message))
		return true;
	if (type == 'P' && !client->query_start && may_be_rewritten(client, &request) && rewrite_gathers(client))
		return false;
	start_query(client);
	if (!client->server && !client_acquire(client))
		return false;

	const struct exchange *x = &client->server->exchange;
	if (exchange_discards(x) && type != 'S')
		return request_drop(client, message);
	if (x->count >= OWED_MAX && !client->riding && client_await_replies(client))
		return false;
	if ((type == 'Q' || type == 'P') && !tally_inspect(client, &request))
		return false;
	request_identify(client, &request);
	return request_forward(client, &request);
}

static bool held_up(const struct client *client)
{
	const struct server *server = client->server;

	if (client->blocks || client->awaiting || client->riding)
		return true;
	if (atomic_load_explicit(&proxy_state.suspended, memory_order_relaxed) && !client->is_console &&
	    !client->passing)
		return true;
	if (server)
		return conn_congested(&server->conn);
	return client->state != CLIENT_IDLE || conn_congested(&client->conn);
}

/* A client whose greeting needs a server gets one as a query would. */
static void greet_through_server(struct client *client)
{
	client->query_start = worker_now();
	if (!client->server && !client_acquire(client))
		return;
	if (!session_attach(client, NULL) || client_await_replies(client))
		return;
	if (client->replication) {
		client->attached = true;
		client_greet(client);
		return;
	}
	client_greet(client);
	if (client->server)
		client_release_server(client);
}

void request_input(struct client *client)
{
	struct conn *conn = &client->conn;

	client->request_time = worker_now();
	if (!client->greeted && !held_up(client))
		greet_through_server(client);
	while (client->greeted && buf_len(&conn->in) && !held_up(client)) {
		if (client->passing)
			pass_rest(client);
		else if (!(client->is_console ? console_input(client) : request_step(client)))
			break;
	}
	if (client->server && !client->server->exchange.count)
		server_settle(client->server);
	if (client->state == CLIENT_CLOSED)
		return;
	if (held_up(client) && buf_len(&conn->in) >= HELD_INPUT_MAX)
		conn_pause(conn);
	else if (conn->paused && !client->blocks)
		conn_unpause(conn);
}
