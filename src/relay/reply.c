#include "relay/reply.h"

#include "base/hot.h"
#include "cancel/cancel.h"
#include "catalog/watch.h"
#include "dial/dial.h"
#include "link/aim.h"
#include "link/input.h"
#include "link/link.h"
#include "link/output.h"
#include "link/send.h"
#include "prepared/prepared.h"
#include "relay/batch.h"
#include "relay/interrupt.h"
#include "relay/release.h"
#include "rewrite/rewrite.h"
#include "rules/rules.h"
#include "session/session.h"
#include "tally/tally.h"

/* PostgreSQL writes 8 kB at a time. Once a reply is long, such small writes are left to gather before they are read. */
enum { LONG_REPLY = 1024 * 1024, SMALL_READ = 96 * 1024 };

static HOT void finish(struct server *server)
{
	struct owed owed = reply_finish(server);
	bool is_prepared = owed.name || owed.statement || owed.definition || owed.flags & OWED_CHANGES_NAMES;

	if (is_prepared)
		prepared_finished(server, &owed);
	if (owed.shape)
		tally_finished(server, &owed);
	if (owed.errand && owed.errand->finished)
		owed.errand->finished(owed.errand, server, &owed);
	if (is_prepared)
		prepared_release(&owed);
	shape_drop(owed.shape);
	if (owed.errand && server->client)
		client_review_cancel(server->client);
	if (owed.flags & OWED_ENDS_TURN && server->state == SERVER_SHARED)
		batch_next(server);
}

void reply_abandon_all(struct server *server)
{
	while (server->exchange.count) {
		exchange_head(&server->exchange)->flags |= OWED_SKIPPED;
		finish(server);
	}
}

static inline bool drops_all_statements(const struct message *message)
{
	const char *tag = command_tag(message);

	return *tag == 'D' && (strcmp(tag, "DEALLOCATE ALL") == 0 || strcmp(tag, "DISCARD ALL") == 0);
}

/* Returns whether the client has been sent another message in place of this one. */
static bool relay_for_rules(struct server *server, const struct owed *owed, const struct message *message)
{
	struct buf other = {0};

	rules_reply(server->client, owed, message, &other);

	bool replaces = buf_len(&other) && !other.failed;
	if (replaces)
		reply_write(server, buf_bytes(&other), buf_len(&other));
	if (other.data)
		buf_free(&other);
	return replaces;
}

/* A reply that ends a statement or a request. */
static void relay_ending(struct server *server, struct owed *owed, const struct message *message)
{
	uint8_t type = message->type;
	struct client *client = server->client;
	const struct exchange *x = &server->exchange;

	if (type == 'Z' && client && x->status != 'I' && server->shard->settings.pool_mode == POOL_STATEMENT &&
	    !client->replication) {
		client_fatal(client, NULL, "transaction blocks not allowed in statement pooling mode");
		return;
	}
	reply_count(server, message);
	tally_reply(server, owed, message);
	if (type == 'Z' && client)
		client_end_query(client, client_told_status(client, x->status),
		                 client->link != LINK_BATCHED && (server_owed_count(server) > 1 || x->unsynced));

	/* The hooks may push requests, which moves the entry. */
	const struct owed entry = *owed;
	if (client && session_is_watching(client) && type != 'I' && type != 's')
		session_reply(client, &entry, message);
	if (this_worker->rewrites && (type == 'C' || type == 'Z') && server_is_open(server))
		rewrite_reply(server, &entry, message);
	if (!client || server->client != client)
		return;
	if (drops_all_statements(message))
		names_clear(&client->names);
	if (type == 'E') {
		catalog_note_error(server);
		client_drop_cancel(client);
	}
	if (type == 'C' && entry.flags & OWED_CHANGES_NAMES)
		prepared_completed(server);
	if (client->rules && relay_for_rules(server, &entry, message))
		return;
	if (type == 'E' && (entry.name || entry.flags & OWED_USES_NAMES))
		prepared_relay_error(server, &entry, message);
	else if (type == 'Z' && client->begin)
		reply_write(server, (uint8_t[]){'Z', 0, 0, 0, 5, client_status(client)}, message->size);
	else
		reply_write(server, message->start, message->size);
}

HOT void reply_relay(struct server *server, struct owed *owed, const struct message *message)
{
	uint8_t type = message->type;

	if (type == 'C' || type == 'Z' || type == 'E' || type == 'I' || type == 's') {
		relay_ending(server, owed, message);
		return;
	}
	if (owed->definition)
		prepared_described(server, owed, message);
	reply_send(server, message);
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
		if (server_is_open(server))
			dial_parameter(server, name, value);
	} else if (message->type == 'A') {
		relay = server->client && session_hears_notifications(server->client);
		/* A listener knows its own notifications by the process id that it was given. */
		if (relay && server->client->cancel && read_u32(&body) == server->backend_pid)
			memcpy((uint8_t *)message->start + MESSAGE_HEADER, cancel_process_id(server->client),
			       sizeof(uint32_t));
	} else if (head && !rows_go_to_client(head)) {
		relay = false;
		if (head->errand->reply)
			head->errand->reply(head->errand, server, head, message);
	} else {
		relay = !head || !(head->flags & OWED_QUIET);
	}
	if (relay && head && head->flags & OWED_HEARS_ASYNC && server_is_open(server))
		head->errand->reply(head->errand, server, head, message);
	if (relay && server->client && server->client->state == CLIENT_READY)
		reply_send(server, message);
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
	reply_send_fatal(server, message);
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
		prepared_server_emptied(server);
	if (head->errand) {
		if (head->errand->reply)
			head->errand->reply(head->errand, server, head, message);
	} else if (!(head->flags & OWED_QUIET) || message->type == 'E') {
		reply_relay(server, head, message);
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
		reply_send(server, message);
		return;
	}
	deliver(server, message);
	if (match == REPLY_LAST && server_is_open(server)) {
		finish(server);
		while (exchange_head_is_void(x))
			finish(server);
	}
	if (!server->client || !(server->client->waits & WAIT_REPLIES))
		return;
	/* A COPY swallows the Sync that was to bring the awaited replies. */
	if (x->copy_wanted)
		client_resume(server->client, WAIT_REPLIES);
	else if (message->type == 'G' && x->unsynced)
		send_flush(server);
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
		reply_stream(server, &message);
	} else {
		buf_consume(in, message.size);
		on_message(server, &message, match);
	}
	return true;
}

static bool trickles(const struct server *server, size_t arrived)
{
	return server->streamed > LONG_REPLY && arrived < SMALL_READ && !server->replication &&
	       !address_is_unix(&server->address);
}

void reply_input(struct conn *conn)
{
	struct server *server = server_of(conn);
	size_t arrived = buf_len(&conn->in);

	server_note_input(server);
	if (server->state == SERVER_SHARED)
		batch_input_begins(server);
	while (buf_len(&conn->in) && server_is_open(server)) {
		if (server->passing)
			reply_stream_rest(server);
		else if (!step(server))
			break;
	}
	if (!server_is_open(server))
		return;
	if (server->state == SERVER_SHARED)
		batch_input_ends(server);
	else if (trickles(server, arrived))
		conn_gather(conn, SMALL_READ);
	else if (conn->gathering)
		conn_gather(conn, 0);
	server_settle(server);

	struct client *client = server->client;
	if (!client || !conn_congested(&client->conn))
		return;
	if (client->link == LINK_BATCHED)
		batch_limit_output(client);
	else
		conn_pause(conn);
}

void reply_lost(struct conn *conn, const char *why)
{
	server_lost(server_of(conn), why);
}

void reply_drained(struct conn *conn)
{
	struct client *client = server_of(conn)->client;

	if (client)
		conn_schedule(&client->conn);
}
