#include "link/send.h"

#include "base/hot.h"
#include "link/aim.h"
#include "link/input.h"
#include "link/link.h"
#include "wire/build.h"
#include "wire/statement.h"

/* A syntax error. */
static const char FAILING_SQL[] = "statement refused by pgtally";

static HOT struct owed *expect(struct server *server, uint8_t request, struct errand *errand)
{
	/* Takes what the caller writes to an entry that could not be made. What it holds is given up at the next. */
	static _Thread_local struct owed lost;
	struct owed *owed = server_is_open(server) ? exchange_push(&server->exchange, request) : NULL;

	server->unnamed_changes += request == 'Q';
	if (owed) {
		owed->errand = errand;
		owed->sent = worker_now();
		return owed;
	}
	if (server_is_open(server))
		server_output(server)->failed = true;
	statement_drop(lost.statement);
	lost = (struct owed){.request = request, .flags = OWED_SKIPPED, .errand = errand};
	if (errand && errand->finished)
		errand->finished(errand, server, &lost);
	lost.request = 0;
	return &lost;
}

static void log_errors(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	const char *text = message->type == 'E' ? error_field(message_body(message), 'M') : NULL;

	(void)errand, (void)owed;
	if (text)
		server_log(server, LEVEL_WARNING, "error in the pooler's own query: %s", text);
}

struct errand errand_ignored, errand_logged = {.reply = log_errors};

static struct owed *expect_own(struct server *server, uint8_t request, struct errand *errand)
{
	struct owed *owed = expect(server, request, errand);

	if (!errand)
		owed->flags |= OWED_QUIET;
	return owed;
}

struct owed *send_query(struct server *server, const char *sql, struct errand *errand)
{
	build_text(server_output(server), 'Q', sql);
	return expect_own(server, 'Q', errand);
}

static void begin_parse(struct server *server, const char *name, size_t body_len)
{
	struct buf *out = server_output(server);

	put_u8(out, 'P');
	put_u32(out, (uint32_t)(sizeof(uint32_t) + strlen(name) + 1 + body_len));
	put_string(out, name);
	server->unnamed_changes += !*name;
}

struct owed *send_parse(struct server *server, const char *name, const void *body, size_t len, struct errand *errand)
{
	begin_parse(server, name, len);
	conn_write(&server->conn, body, len);
	return expect_own(server, 'P', errand);
}

struct owed *send_parse_text(struct server *server, const char *name, const char *sql, size_t len,
                             struct errand *errand)
{
	static const uint8_t end_and_no_types[3];

	begin_parse(server, name, len + sizeof end_and_no_types);
	buf_add(server_output(server), sql, len);
	buf_add(server_output(server), end_and_no_types, sizeof end_and_no_types);
	return expect_own(server, 'P', errand);
}

struct owed *send_bind(struct server *server, const char *portal, const char *name, struct bind_arguments arguments,
                       struct errand *errand)
{
	static const uint8_t three_empty_lists[3 * sizeof(uint16_t)];
	struct buf *out = server_output(server);
	size_t mark = message_begin(out, 'B');

	put_string(out, portal);
	put_string(out, name);
	if (!arguments.head.left)
		buf_add(out, three_empty_lists, sizeof three_empty_lists);
	buf_add(out, arguments.head.pos, arguments.head.left);
	buf_add(out, arguments.tail.pos, arguments.tail.left);
	message_end(out, mark);
	return expect_own(server, 'B', errand);
}

struct owed *send_execute(struct server *server, const char *portal, struct errand *errand)
{
	struct buf *out = server_output(server);
	size_t mark = message_begin(out, 'E');

	put_string(out, portal);
	put_u32(out, 0);
	message_end(out, mark);
	return expect_own(server, 'E', errand);
}

struct owed *send_describe(struct server *server, uint8_t kind, const char *name, struct errand *errand)
{
	build_target(server_output(server), 'D', kind, name);
	return expect_own(server, 'D', errand);
}

struct owed *send_close(struct server *server, uint8_t kind, const char *name, struct errand *errand)
{
	build_target(server_output(server), 'C', kind, name);
	server->unnamed_changes += kind == 'S' && !*name;
	return expect_own(server, 'C', errand);
}

struct owed *send_sync(struct server *server, struct errand *errand)
{
	build_empty(server_output(server), 'S');
	return expect_own(server, 'S', errand);
}

void send_flush(struct server *server)
{
	build_empty(server_output(server), 'H');
}

void send_hidden(struct server *server, const char *sql, size_t len, struct errand *errand)
{
	/* An earlier one that failed has left its statement behind. */
	send_close(server, 'S', HIDDEN_NAME, errand);
	send_parse_text(server, HIDDEN_NAME, sql, len, errand);
	send_bind(server, HIDDEN_NAME, HIDDEN_NAME, (struct bind_arguments){0}, errand);
	send_execute(server, HIDDEN_NAME, errand);
	send_close(server, 'P', HIDDEN_NAME, errand);
	send_close(server, 'S', HIDDEN_NAME, errand);
}

static void send_nothing_past_first_sync(struct server *server)
{
	server->ahead_until = server->exchange.batch + 1;
}

struct owed *send_ahead(struct server *server, const char *sql, size_t len, struct errand *errand)
{
	send_nothing_past_first_sync(server);
	send_parse_text(server, "", sql, len, errand);
	send_bind(server, "", "", (struct bind_arguments){0}, errand);
	return send_execute(server, "", errand);
}

static void close_on_error(struct errand *errand, struct server *server, struct owed *owed,
                           const struct message *message)
{
	const char *text = message->type == 'E' ? error_field(message_body(message), 'M') : NULL;

	(void)errand, (void)owed;
	if (message->type == 'E' && server->client)
		client_fatal(server->client, error_field(message_body(message), 'C'), "%s", text ? text : "");
}

static struct errand vital = {.reply = close_on_error, .kind = ERRAND_RESTORE};

void send_preface(struct server *server, const char *sql, struct errand *errand)
{
	struct buf *out = server_output(server);

	send_ahead(server, "BEGIN", strlen("BEGIN"), &vital);

	size_t mark = message_begin(out, 'Q');
	buf_add_text(out, sql);
	put_string(out, "COMMIT");
	message_end(out, mark);
	expect(server, 'Q', errand ? errand : &vital);
	server->exchange.unsynced = false; /* or else the connection is about to be closed */
	send_nothing_past_first_sync(server);
}

bool server_owes_preface(const struct server *server)
{
	for (uint32_t i = 0; i < server->exchange.count; i++)
		if (exchange_at(&server->exchange, i)->errand == &vital)
			return true;
	return false;
}

static bool is_past_first_sync(const struct server *server)
{
	return server->ahead_until && (int32_t)(server->exchange.batch - server->ahead_until) >= 0;
}

static void relay_ready(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	(void)errand;
	errand_relay(server, owed, message);
}

void send_missing_sync(struct server *server)
{
	static struct errand relayed = {.reply = relay_ready};

	for (uint32_t i = 0; i < server->exchange.count; i++)
		if (exchange_at(&server->exchange, i)->request == 'S')
			return;
	if (is_past_first_sync(server))
		send_sync(server, &relayed);
}

bool client_awaits_ahead(struct client *client)
{
	if (!is_past_first_sync(client->server))
		return false;
	if (client_await_replies(client))
		return true;
	client->server->ahead_until = 0;
	return false;
}

struct owed *send_failure(struct server *server, struct errand *errand)
{
	return send_parse_text(server, STATEMENT_PREFIX, FAILING_SQL, sizeof FAILING_SQL - 1, errand);
}

HOT struct owed *request_expect(struct client *client, const struct request *request)
{
	struct owed *owed = expect(client->server, request->message.type, NULL);

	owed->bytes = request->message.size;
	if (owed->request)
		link_events->request_sent(client, owed, request);
	return owed;
}

struct refusal {
	struct errand errand;
	struct buf error;
};

static void refusal_reply(struct errand *errand, struct server *server, struct owed *owed,
                          const struct message *message)
{
	const struct buf *error = &container_of(errand, struct refusal, errand)->error;
	struct message own = {buf_bytes(error), buf_len(error), buf_len(error), 'E'};

	errand_relay(server, owed, message->type == 'E' ? &own : message);
}

static void refusal_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct refusal *refusal = container_of(errand, struct refusal, errand);

	(void)server, (void)owed;
	buf_free(&refusal->error);
	free(refusal);
}

void request_refuse(struct client *client, const struct request *request, const char *sqlstate, const char *text)
{
	struct buf error = {0};

	build_error(&error, "ERROR", sqlstate, text);
	request_refuse_with(client, request, &error);
}

void request_refuse_with(struct client *client, const struct request *request, struct buf *error)
{
	struct refusal *refusal = calloc(1, sizeof *refusal);
	bool stands_alone = request_stands_alone(request);

	const char *sqlstate = error->failed ? NULL
	                                     : error_field((struct reader){buf_bytes(error) + MESSAGE_HEADER,
	                                                                   buf_len(error) - MESSAGE_HEADER, false},
	                                                   'C');

	link_events->request_refused(client, request->shape, sqlstate ? sqlstate : SQLSTATE_POOLER);
	request_drop(client, &request->message);
	client_drop_cancel(client);
	if (!refusal || error->failed) {
		free(refusal);
		buf_free(error);
		server_output(client->server)->failed = true;
		return;
	}
	refusal->error = *error;
	*error = (struct buf){0};
	refusal->errand = (struct errand){.reply = refusal_reply, .finished = refusal_finished};
	if (stands_alone)
		send_query(client->server, FAILING_SQL, &refusal->errand);
	else
		send_failure(client->server, &refusal->errand);
}
