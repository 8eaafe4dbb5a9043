#include "proxy/reply.h"

#include "proxy/batch.h"
#include "proxy/errand.h"
#include "proxy/server.h"
#include "proxy/worker.h"
#include "wire/build.h"

/* PostgreSQL writes 8 kB at a time. Once a reply is long, such small reads are a millisecond apart, so that they merge.
 */
enum { LONG_REPLY = 1024 * 1024, SMALL_READ = 96 * 1024 };

static bool is_open(const struct server *server)
{
	return server->state < SERVER_CLOSING;
}

static void send_to_client(struct server *server, const uint8_t *bytes, size_t len)
{
	server->reply_bytes += len;
	if (!server->client)
		return;
	conn_write(&server->client->conn, bytes, len);
	server->client->answered = true;
	counter_add(&server->shard->traffic.sent, len);
}

static void finish(struct server *server)
{
	struct owed owed = exchange_pop(&server->exchange);

	server->streamed = 0;
	if (owed.name || owed.statement)
		prepared_finished(server, &owed);
	if (owed.shape)
		tally_finished(server, &owed);
	if (owed.errand && owed.errand->finished)
		owed.errand->finished(owed.errand, server, &owed);
	shape_drop(owed.shape);
	if (owed.flags & OWED_ENDS_TURN && server->batched)
		batch_next(server);
}

void reply_abandon_all(struct server *server)
{
	while (server->exchange.count) {
		exchange_head(&server->exchange)->flags |= OWED_SKIPPED;
		finish(server);
	}
}

static void count_ready(struct server *server, struct client *client, uint8_t status)
{
	struct traffic *traffic = &server->shard->traffic;
	usec_t now = worker_now();
	bool more = !client->riding && (server->exchange.count > 1 || server->exchange.unsynced);

	counter_add(&server->shard->worker->queries, 1);
	counter_add(&traffic->query_count, 1);
	if (client->query_start)
		counter_add(&traffic->query_time, (uint64_t)(now - client->query_start));
	client->query_start = more ? now : 0;
	if (status != 'I')
		return;
	counter_add(&traffic->xact_count, 1);
	if (client->xact_start)
		counter_add(&traffic->xact_time, (uint64_t)(now - client->xact_start));
	client->xact_start = client->query_start;
}

static inline bool drops_all_statements(const struct message *message)
{
	const char *tag = (const char *)message->start + MESSAGE_HEADER;

	return message->type == 'C' && *tag == 'D' &&
	       (strcmp(tag, "DEALLOCATE ALL") == 0 || strcmp(tag, "DISCARD ALL") == 0);
}

void errand_relay(struct server *server, struct owed *owed, const struct message *message)
{
	uint8_t type = message->type;
	struct client *client = server->client;

	if (type != 'C' && type != 'Z' && type != 'E' && type != 'I' && type != 's') {
		server->reply_rows += type == 'D';
		send_to_client(server, message->start, message->size);
		return;
	}
	if (type == 'Z' && client && server->exchange.status != 'I' &&
	    server->shard->settings.pool_mode == POOL_STATEMENT && !client->replication) {
		client_fatal(client, NULL, "transaction blocks not allowed in statement pooling mode");
		return;
	}
	server->reply_bytes += message->size;
	tally_reply(server, owed, message);
	if (type == 'Z' && client)
		count_ready(server, client, server->exchange.status);

	/* The hooks may push requests, which moves the entry. */
	const struct owed entry = *owed;
	if (client && client->session.watching && type != 'I' && type != 's')
		session_reply(client, &entry, message);
	if ((type == 'C' || type == 'Z') && is_open(server))
		rewrite_reply(server, &entry, message);
	if (!client || server->client != client)
		return;
	if (drops_all_statements(message))
		prepared_forget_all(client);
	if (type == 'E' && entry.name)
		prepared_relay_error(client, &entry, message);
	else
		conn_write(&client->conn, message->start, message->size);
	client->answered = true;
	counter_add(&server->shard->traffic.sent, message->size);
}

/* Relays the run of rows, or of COPY data, that starts the input, up to its last byte that has arrived. */
static void stream_rows(struct server *server, const struct message *first)
{
	const struct buf *in = &server->conn.in;
	uint32_t limit = (uint32_t)worker_settings()->max_packet_size;
	struct message last = *first, next;
	size_t len = first->present;
	uint64_t rows = 1;

	while (message_frame(&next, first->start + len, buf_len(in) - len, limit) >= FRAME_PARTIAL &&
	       next.type == first->type) {
		last = next;
		len += next.present;
		rows++;
	}
	if (first->type == 'D')
		server->reply_rows += rows;
	server->passing = (uint32_t)(last.size - last.present);
	server->dropping = !server->client;
	server->streamed += len;
	send_to_client(server, first->start, len);
	buf_consume(&server->conn.in, len);
}

static void stream_rest(struct server *server)
{
	struct buf *in = &server->conn.in;
	size_t len = buf_len(in) < server->passing ? buf_len(in) : server->passing;

	if (!server->dropping)
		send_to_client(server, buf_bytes(in), len);
	buf_consume(in, len);
	server->streamed += len;
	server->passing -= (uint32_t)len;
}

static bool rows_go_to_client(const struct owed *head)
{
	return head && (!head->errand || head->flags & OWED_ROWS_PASS);
}

static void on_async(struct server *server, const struct message *message)
{
	struct owed *head = exchange_head(&server->exchange);
	struct reader body = message_body(message);
	bool relay = true;

	if (message->type == 'S') {
		const char *name = read_string(&body), *value = read_string(&body);

		relay = session_parameter(server, head, name, value);
		if (is_open(server))
			dial_parameter(server, name, value);
	} else if (message->type == 'A') {
		relay = server->client && session_hears_notifications(server->client);
	} else if (head && !rows_go_to_client(head)) {
		relay = false;
		if (head->errand->reply)
			head->errand->reply(head->errand, server, head, message);
	} else {
		relay = !head || !(head->flags & OWED_QUIET);
	}
	if (relay && head && head->flags & OWED_HEARS_ASYNC && is_open(server))
		head->errand->reply(head->errand, server, head, message);
	if (relay && server->client && server->client->greeted)
		send_to_client(server, message->start, message->size);
}

/* The server closes the connection after an error of this severity, whatever was asked of it. */
static bool is_fatal(const struct message *message)
{
	const char *severity = error_field(message_body(message), 'V');

	if (!severity)
		severity = error_field(message_body(message), 'S');
	return severity && (strcmp(severity, "FATAL") == 0 || strcmp(severity, "PANIC") == 0);
}

static void on_fatal(struct server *server, const struct message *message)
{
	struct owed *head = exchange_head(&server->exchange);
	const char *text = error_field(message_body(message), 'M');

	if (head && head->shape) {
		head->flags |= OWED_FAILED;
		tally_reply(server, head, message);
	}
	send_to_client(server, message->start, message->size);
	server->said_fatal = true;
	server_close(server, NULL, "server error: %s", text && !head ? text : error_field(message_body(message), 'C'));
}

/* Checks the messages that the pooler reads, so that nothing after this needs to. */
static bool well_formed(const struct message *message)
{
	struct reader body = message_body(message);
	uint8_t status;

	switch (message->type) {
	case 'Z':
		status = read_u8(&body);
		return read_done(&body) && (status == 'I' || status == 'T' || status == 'E');
	case 'S':
		read_string(&body);
		read_string(&body);
		return read_done(&body);
	case 'C':
		read_string(&body);
		return read_done(&body);
	case 'E':
	case 'N':
		while (read_u8(&body))
			read_string(&body);
		return read_done(&body) && error_field(message_body(message), 'C');
	default:
		return true;
	}
}

static void deliver(struct server *server, const struct message *message)
{
	struct owed *head = exchange_head(&server->exchange);

	if (drops_all_statements(message))
		prepared_server_lost_all(server);
	if (head->errand) {
		if (head->errand->reply)
			head->errand->reply(head->errand, server, head, message);
	} else if (!(head->flags & OWED_QUIET) || message->type == 'E') {
		errand_relay(server, head, message);
	}
}

static void on_message(struct server *server, const struct message *message, enum reply_match match)
{
	struct exchange *x = &server->exchange;

	if (match == REPLY_ASYNC) {
		on_async(server, message);
		return;
	}
	if (message->type == 'Z')
		x->status = message->start[MESSAGE_HEADER];
	if (match == REPLY_SPARE) {
		send_to_client(server, message->start, message->size);
		return;
	}
	deliver(server, message);
	if (match == REPLY_LAST && is_open(server)) {
		finish(server);
		while (exchange_head_is_void(x))
			finish(server);
	}
	if (x->copy_wanted && server->client && server->client->awaiting) {
		server->client->awaiting = false;
		conn_schedule(&server->client->conn);
	}
}

/* Deals with the next message, and returns whether to go on. */
static bool step(struct server *server)
{
	struct buf *in = &server->conn.in;
	struct message message;
	enum framing framing =
		message_frame(&message, buf_bytes(in), buf_len(in), (uint32_t)worker_settings()->max_packet_size);

	if (framing == FRAME_NO_HEADER)
		return false;

	bool streams = (message.type == 'D' || message.type == 'd' || message.type == 'V') &&
	               rows_go_to_client(exchange_head(&server->exchange));
	if (framing == FRAME_PARTIAL && !streams && exchange_may_send(message.type))
		return false;
	if (framing == FRAME_BAD_LENGTH || !well_formed(&message)) {
		server_close(server, NULL, "invalid message of type %d from server", message.type);
		return false;
	}
	if (message.type == 'E' && (is_fatal(&message) || !server->exchange.count)) {
		on_fatal(server, &message);
		return false;
	}

	enum reply_match match = exchange_match(&server->exchange, message.type);
	if (match == REPLY_UNEXPECTED) {
		server_close(server, NULL, "unexpected message of type %d from server", message.type);
	} else if (streams) {
		stream_rows(server, &message);
	} else {
		buf_consume(in, message.size);
		on_message(server, &message, match);
	}
	return true;
}

static void resume(struct task *task)
{
	conn_unpause(&container_of(task, struct server, resume)->conn);
}

void reply_input(struct conn *conn)
{
	struct server *server = container_of(conn, struct server, conn);
	size_t arrived = buf_len(&conn->in);

	server->request_time = worker_now();
	if (server->batched)
		batch_input_begins(server);
	while (buf_len(&conn->in) && is_open(server)) {
		if (server->passing)
			stream_rest(server);
		else if (!step(server))
			break;
	}
	if (!is_open(server))
		return;
	if (server->batched)
		batch_input_ends(server);
	else if (conn->gathering)
		conn_gather(conn, 0);
	server_settle(server);

	struct client *client = server->client;
	if (client && conn_congested(&client->conn)) {
		if (client->riding)
			batch_limit_output(client);
		else
			conn_pause(conn);
	} else if (client && server->streamed > LONG_REPLY && arrived < SMALL_READ && !server->replication &&
	           !server->batched) {
		conn_pause(conn);
		server->resume.run = resume;
		loop_defer_later(this_loop, &server->resume);
	}
}
