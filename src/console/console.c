/* The simple and the extended protocol, as a console client sees them. */
#include "console/state.h"
#include "pool/worker.h"
#include "wire/build.h"

#define SQLSTATE_NOT_SUPPORTED "0A000"
#define SQLSTATE_NO_STATEMENT "26000"
#define SQLSTATE_NO_PORTAL "34000"
#define SQLSTATE_DUPLICATE_PORTAL "42P03"
#define SQLSTATE_DUPLICATE_STATEMENT "42P05"
#define SQLSTATE_LIMIT "54000"
#define SQLSTATE_WRONG_STATE "55000"

enum { MESSAGE_MAX = 64 * 1024, RESULT_FORMATS_MAX = 1664 };

static void fail(struct client *client, const char *sqlstate, const char *text)
{
	build_error(client_output(client), "ERROR", sqlstate, text);
	client->console->skipping = true;
}

static void send_ready(struct client *client)
{
	struct console_session *session = client->console;

	session->skipping = false;
	if (!session->in_transaction)
		console_clear(session, &session->portals, NULL);
	build_ready(client_output(client), session->in_transaction ? 'T' : 'I');
	counter_add(&client->shard->traffic.query_count, 1);
	counter_add(&client->shard->traffic.xact_count, 1);
}

static void end_request(struct client *client, enum console_outcome outcome)
{
	struct console_session *session = client->console;
	struct console_request *request = session->running;
	bool simple = request->simple;

	session->skipping |= outcome == CONSOLE_FAILED;
	if (!session->portal)
		console_request_free(request);
	else if (outcome == CONSOLE_FAILED)
		console_remove(session, &session->portals, session->portal);
	session->running = NULL;
	session->portal = NULL;
	if (simple)
		send_ready(client);
	client_resume(client, WAIT_CONSOLE);
}

static void follow_effects(struct console_session *session, struct console_request *request)
{
	if (request->deallocates && *request->statement)
		console_remove(session, &session->statements, console_find(session->statements, request->statement));
	else if (request->deallocates)
		console_clear(session, &session->statements, console_find(session->statements, ""));
	request->deallocates = false;
	if (session->in_transaction && !request->in_transaction)
		console_clear(session, &session->portals, session->portal);
	session->in_transaction = request->in_transaction;
}

/* The text of the error that ends a reply. */
static const char *last_error(const struct buf *reply)
{
	struct message message = {0};

	for (size_t at = 0; at < buf_len(reply); at += message.size)
		message_frame(&message, buf_bytes(reply) + at, buf_len(reply) - at, INT32_MAX);
	return error_field(message_body(&message), 'M');
}

static void on_answer(struct console_request *request);

static void continue_request(struct client *client)
{
	client->console->stalled = conn_congested(&client->conn);
	if (client->console->stalled)
		return;
	if (!client->console->canceled) {
		console_request_post(client->console->running, on_answer);
		return;
	}
	fail(client, SQLSTATE_CANCELED, "canceling statement due to user request");
	end_request(client, CONSOLE_FAILED);
}

void console_drained(struct client *client)
{
	if (client->console && client->console->stalled)
		continue_request(client);
}

static void on_answer(struct console_request *request)
{
	struct client *client = request->client;
	struct console_session *session = client->console;

	if (request->reply.failed)
		client_fatal(client, NULL, "out of memory");
	if (client->state == CLIENT_CLOSED)
		return;
	if (request->outcome == CONSOLE_FAILED && worker_settings()->log_pooler_errors)
		client_log(client, LEVEL_WARNING, "pooler error: %s", last_error(&request->reply));
	conn_write(&client->conn, buf_bytes(&request->reply), buf_len(&request->reply));
	buf_free(&request->reply);
	follow_effects(session, request);
	if (request->outcome == CONSOLE_CLOSE) {
		client_close(client, "client close request");
	} else if (request->outcome == CONSOLE_MORE) {
		continue_request(client);
	} else {
		if (session->executing && request->outcome == CONSOLE_SUSPENDED)
			build_empty(client_output(client), 's');
		else if (session->executing && session->portal)
			session->portal->finished = true;
		end_request(client, request->outcome);
	}
}

/* Takes the request, unless it is a portal's. It is NULL if memory ran short. */
static void start_request(struct client *client, struct console_request *request, struct console_object *portal,
                          bool describe, size_t rows_wanted)
{
	struct console_session *session = client->console;

	if (!request) {
		client_fatal(client, NULL, "out of memory");
		return;
	}
	request->describe = describe;
	request->rows_wanted = rows_wanted;
	request->in_transaction = session->in_transaction;
	session->running = request;
	session->portal = portal;
	session->executing = rows_wanted > 0;
	session->canceled = false;
	client_wait(client, WAIT_CONSOLE);
	console_request_post(request, on_answer);
}

static struct console_object *need_statement(struct client *client, const char *name)
{
	struct console_object *statement = console_find(client->console->statements, name);

	if (!statement)
		fail(client, SQLSTATE_NO_STATEMENT, "prepared statement does not exist");
	return statement;
}

static struct console_object *need_portal(struct client *client, const char *name)
{
	struct console_object *portal = console_find(client->console->portals, name);

	if (!portal)
		fail(client, SQLSTATE_NO_PORTAL, "portal does not exist");
	return portal;
}

/* Replaces the unnamed one. NULL after an error. */
static struct console_object *define(struct client *client, struct console_object **table, const char *name,
                                     const char *text)
{
	struct console_session *session = client->console;
	struct console_object *object = console_find(*table, name);

	if (object && *name) {
		if (table == &session->portals)
			fail(client, SQLSTATE_DUPLICATE_PORTAL, "portal already exists");
		else
			fail(client, SQLSTATE_DUPLICATE_STATEMENT, "prepared statement already exists");
		return NULL;
	}
	console_remove(session, table, object);
	object = console_add(client, table, name, text);
	if (!object)
		fail(client, SQLSTATE_LIMIT, "no room for another statement or portal: a console client may keep 1 MB");
	return object;
}

/* Each of the following returns false if its message is malformed. */

static bool on_query(struct client *client, struct reader *body)
{
	struct console_session *session = client->console;
	const char *text = read_string(body);

	if (!read_done(body))
		return false;
	console_remove(session, &session->statements, console_find(session->statements, ""));
	console_remove(session, &session->portals, console_find(session->portals, ""));

	struct console_request *request = console_request_new(client, text);
	if (request)
		request->simple = true;
	start_request(client, request, NULL, true, SIZE_MAX);
	return true;
}

static bool refuse_parameters(struct client *client)
{
	fail(client, SQLSTATE_NOT_SUPPORTED, "console commands take no parameters: write the values into the text");
	return true;
}

static bool on_parse(struct client *client, struct reader *body)
{
	const char *name = read_string(body);
	const char *text = read_string(body);

	if (read_u16(body))
		return refuse_parameters(client);
	if (!read_done(body))
		return false;
	if (define(client, &client->console->statements, name, text))
		build_empty(client_output(client), '1');
	return true;
}

static bool on_bind(struct client *client, struct reader *body)
{
	const char *name = read_string(body);
	const char *statement_name = read_string(body);

	read_bytes(body, 2 * (size_t)read_u16(body));
	if (read_u16(body))
		return refuse_parameters(client);

	size_t count = read_u16(body);
	const uint8_t *formats = read_bytes(body, 2 * count);
	if (!read_done(body) || count > RESULT_FORMATS_MAX)
		return false;

	const struct console_object *statement = need_statement(client, statement_name);
	struct console_object *portal =
		statement ? define(client, &client->console->portals, name, statement->request->text) : NULL;
	if (!portal)
		return true;
	for (size_t i = 0; i < count; i++)
		put_u8(&portal->request->formats, formats[2 * i + 1]);
	build_empty(client_output(client), '2');
	client_output(client)->failed |= portal->request->formats.failed;
	return true;
}

static bool on_describe(struct client *client, struct reader *body)
{
	uint8_t kind = read_u8(body);
	const char *name = read_string(body);

	if (!read_done(body) || (kind != 'S' && kind != 'P'))
		return false;

	struct console_object *object = kind == 'S' ? need_statement(client, name) : need_portal(client, name);
	if (object && kind == 'P') {
		start_request(client, object->request, object, true, 0);
	} else if (object) {
		size_t mark = message_begin(client_output(client), 't');

		put_u16(client_output(client), 0);
		message_end(client_output(client), mark);
		start_request(client, console_request_new(client, object->request->text), NULL, true, 0);
	}
	return true;
}

static bool on_execute(struct client *client, struct reader *body)
{
	const char *name = read_string(body);
	int32_t limit = (int32_t)read_u32(body);

	if (!read_done(body))
		return false;

	struct console_object *portal = need_portal(client, name);
	if (portal && portal->finished)
		fail(client, SQLSTATE_WRONG_STATE, "portal has run to its end");
	else if (portal)
		start_request(client, portal->request, portal, false, limit > 0 ? (size_t)limit : SIZE_MAX);
	return true;
}

static bool on_close(struct client *client, struct reader *body)
{
	struct console_session *session = client->console;
	uint8_t kind = read_u8(body);
	const char *name = read_string(body);
	struct console_object **table = kind == 'S' ? &session->statements : &session->portals;

	if (!read_done(body) || (kind != 'S' && kind != 'P'))
		return false;
	console_remove(session, table, console_find(*table, name));
	build_empty(client_output(client), '3');
	return true;
}

static bool on_sync(struct client *client, struct reader *body)
{
	send_ready(client);
	return read_done(body);
}

/* Answers are never held back. */
static bool on_flush(struct client *client, struct reader *body)
{
	(void)client;
	return read_done(body);
}

static bool (*const readers[UINT8_MAX + 1])(struct client *client, struct reader *body) = {
	['Q'] = on_query,   ['P'] = on_parse, ['B'] = on_bind, ['D'] = on_describe,
	['E'] = on_execute, ['C'] = on_close, ['S'] = on_sync, ['H'] = on_flush,
};

static void refuse_type(struct client *client, uint8_t type)
{
	struct error error;

	error_set(&error, "unsupported packet type for admin console: %d", type);
	build_error(client_output(client), "ERROR", SQLSTATE_POOLER, error.text);
	build_ready(client_output(client), 'I');
	client_fatal(client, NULL, "bad packet");
}

static bool take_message(struct client *client)
{
	struct buf *in = &client->conn.in;
	struct message message;
	enum framing framing = message_frame(&message, buf_bytes(in), buf_len(in), MESSAGE_MAX);

	if (framing == FRAME_NO_HEADER)
		return false;
	if (message.type == 'X') {
		client_close(client, "client close request");
	} else if (!readers[message.type]) {
		refuse_type(client, message.type);
	} else if (framing == FRAME_BAD_LENGTH) {
		client_fatal(client, NULL, "bad packet header: a console command may have up to %d bytes", MESSAGE_MAX);
	} else if (framing == FRAME_WHOLE) {
		struct reader body = message_body(&message);

		buf_consume(in, message.size);
		if ((client->console->skipping && message.type != 'S') || readers[message.type](client, &body))
			return true;
		client_fatal(client, NULL, "invalid format of message type '%c'", message.type);
	}
	return false;
}

bool console_input(struct client *client)
{
	if (!client->console && !(client->console = calloc(1, sizeof *client->console))) {
		client_fatal(client, NULL, "out of memory");
		return false;
	}
	return take_message(client);
}

void console_client_free(struct client *client)
{
	struct console_session *session = client->console;

	if (!session)
		return;
	if (!session->portal)
		console_request_free(session->running);
	console_clear(session, &session->portals, NULL);
	console_clear(session, &session->statements, NULL);
	free(session);
	client->console = NULL;
}
