#include "begin/begin.h"

#include "base/hot.h"
#include "catalog/watch.h"
#include "link/input.h"
#include "link/link.h"
#include "link/send.h"
#include "pool/workers.h"
#include "prepared/prepared.h"
#include "session/session.h"
#include "sql/transaction.h"
#include "tally/tally.h"
#include "wire/build.h"

enum { TEXT_MAX = 1024 };

/* A client keeps it from its first BEGIN on. */
struct held_begin {
	struct timer due;
	struct list link; /* in `unsent` */
	struct client *client;
	uint16_t len, capacity;
	bool has_portal; /* it was run by an Execute, so the unnamed portal is its own */
	char text[];
};

/* The worker's BEGINs that no server has run, by `link`. */
static _Thread_local struct list unsent;

static void set_state(struct client *client, enum begin_state state)
{
	struct held_begin *held = client->held_begin;

	client_set_begin(client, state);
	list_remove(&held->due.task.link);
	list_remove(&held->link);
	if (!unsent.next)
		list_init(&unsent);
	if (state != BEGIN_NONE)
		list_append(&unsent, &held->link);
}

static void on_due(struct task *task)
{
	struct client *client = container_of(task, struct held_begin, due.task)->client;

	if (client->begin != BEGIN_HELD)
		return;
	set_state(client, BEGIN_DUE);
	conn_schedule(&client->conn);
}

static bool keep_text(struct client *client, const struct request *request)
{
	struct held_begin *held = client->held_begin;

	if (!held || held->capacity < request->text_len) {
		free(held);
		held = client->held_begin = malloc(sizeof *held + request->text_len);
		if (!held)
			return false;
		*held = (struct held_begin){
			.due.task.run = on_due, .client = client, .capacity = (uint16_t)request->text_len};
		list_init(&held->due.task.link);
		list_init(&held->link);
	}
	memcpy(held->text, request->text, request->text_len);
	held->len = (uint16_t)request->text_len;
	held->has_portal = request->message.type != 'Q';
	return true;
}

static bool may_hold(const struct client *client)
{
	const struct shard *shard = client->shard;

	return shard->settings.defer_begin > 0 && shard->settings.pool_mode == POOL_TRANSACTION && !client->server &&
	       !client->replication && !shard_paused(shard) && proxy_state.shutdown == PROXY_RUNNING &&
	       shard->pool->working > 0 && !shard->pool->failures && !catalog_is_awaited(client);
}

/* A driver that runs a named BEGIN for the first time may go on to prepare the next statement in a call that blocks all
 * its connections, as pgbench does. It must have its server by then, unless there is one for every client. */
static bool may_block_for_a_server(const struct client *client, const char *name)
{
	const struct definition *found = name && *name ? names_lookup(&client->names, name) : NULL;

	return found && !found->bound && client->database->clients > client->shard->settings.pool_size;
}

static bool binds_nothing(const struct request *request, const struct message *bind)
{
	const char *type_count = request->text + request->text_len + 1;
	struct reader body = message_body(bind);

	read_string(&body);
	read_string(&body);

	uint16_t formats = read_u16(&body);
	read_bytes(&body, sizeof(uint16_t) * formats);

	uint16_t values = read_u16(&body);
	read_bytes(&body, sizeof(uint16_t) * read_u16(&body));
	return formats <= 1 && !values && read_done(&body) && !type_count[0] && !type_count[1];
}

/* Whether the input starts with one whole run of the request's statement, whose replies are known. */
static bool is_one_run(const struct client *client, const struct request *request, struct lookahead *ahead)
{
	if (client_look_ahead(client, ahead) != AHEAD_ONE_STATEMENT)
		return false;
	return !ahead->statement ||
	       (ahead->executes && !(ahead->parses && *ahead->statement) && binds_nothing(request, &ahead->bind));
}

static void answer(struct client *client, const struct request *request, const struct lookahead *ahead, const char *tag)
{
	static const uint8_t no_parameters[] = {'t', 0, 0, 0, 6, 0, 0};
	struct buf *out = client_output(client);
	size_t before = buf_len(out);

	if (!ahead->statement && client->names.unnamed)
		names_forget(&client->names, "");
	if (ahead->parses) {
		prepared_note_unnamed(client, request);
		build_empty(out, '1');
	}
	if (ahead->describes_statement) {
		buf_add(out, no_parameters, sizeof no_parameters);
		build_empty(out, 'n');
	}
	if (ahead->executes)
		build_empty(out, '2');
	if (ahead->describes_portal)
		build_empty(out, 'n');
	build_text(out, 'C', tag);
	client_answer_done(client);
	counter_add(&client->shard->traffic.sent, buf_len(out) - before);
	tally_answered(client, request->shape, ahead->size, buf_len(out) - before);
	client_consume(client, ahead->size);
}

static enum verdict hold(struct client *client, const struct request *request, const char *tag)
{
	struct lookahead ahead;

	/* A client that has sent its first statement already loses no round trip. */
	if (!is_one_run(client, request, &ahead) || ahead.size != buf_len(&client->conn.in) ||
	    may_block_for_a_server(client, ahead.statement) || !keep_text(client, request))
		return REQUEST_FORWARD;
	set_state(client, BEGIN_HELD);
	loop_defer_until(this_loop, &client->held_begin->due, worker_now() + client->shard->settings.defer_begin);
	answer(client, request, &ahead, tag);
	return REQUEST_TAKEN;
}

static enum verdict end(struct client *client, const struct request *request, bool commits)
{
	struct lookahead ahead;

	if (!is_one_run(client, request, &ahead))
		return REQUEST_FORWARD;

	const char *tag = commits && client->begin != BEGIN_FAILED ? "COMMIT" : "ROLLBACK";
	client_leave_queue(client);
	set_state(client, BEGIN_NONE);
	answer(client, request, &ahead, tag);
	client_check_shutdown(client);
	return REQUEST_TAKEN;
}

static bool may_be_boundary(const struct client *client, const struct request *request)
{
	if (!request->text || request->text_len > TEXT_MAX)
		return false;
	if (!request->shape)
		return true;

	enum sql_kind kind = request->shape->class.kind;
	return client->begin ? kind == SQL_KIND_COMMIT || kind == SQL_KIND_ROLLBACK : kind == SQL_KIND_BEGIN;
}

HOT enum verdict begin_decide(struct client *client, const struct request *request)
{
	if (!may_be_boundary(client, request) || !(client->begin || may_hold(client)))
		return REQUEST_FORWARD;

	enum sql_boundary boundary =
		sql_boundary_of(request->text, request->text_len, params_dialect(session_settings(client)));
	if (client->begin && (boundary == SQL_COMMIT || boundary == SQL_ROLLBACK))
		return end(client, request, boundary == SQL_COMMIT);
	if (!client->begin && (boundary == SQL_BEGIN || boundary == SQL_START_TRANSACTION))
		return hold(client, request, boundary == SQL_BEGIN ? "BEGIN" : "START TRANSACTION");
	return REQUEST_FORWARD;
}

static bool awaits_begin(const struct server *server)
{
	return server->client && server->client->begin == BEGIN_SENT;
}

static void report_failure(struct errand *errand, struct server *server, struct owed *owed,
                           const struct message *message)
{
	(void)errand;
	if (message->type != 'E' || !awaits_begin(server))
		return;
	set_state(server->client, BEGIN_FAILED);
	tally_refused(server->client, server->client->statement, error_field(message_body(message), 'C'));
	errand_relay(server, owed, message);
	send_missing_sync(server);
}

/* One that was skipped, or has failed with nobody to tell, goes again with the next statement. */
static void begin_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	(void)errand;
	if (owed->request == 'E' && awaits_begin(server))
		set_state(server->client, owed->flags & (OWED_FAILED | OWED_SKIPPED) ? BEGIN_HELD : BEGIN_NONE);
}

static void failure_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	(void)errand;
	if (owed->request == 'S' && server->client && server->exchange.status == 'E')
		set_state(server->client, BEGIN_NONE);
}

static void send_failed_transaction(struct server *server)
{
	static struct errand failing = {.finished = failure_finished, .kind = ERRAND_BEGIN};

	send_ahead(server, "BEGIN", strlen("BEGIN"), &failing);
	send_failure(server, &failing);
	send_sync(server, &failing);
}

bool begin_send(struct client *client, const struct request *first)
{
	static struct errand with_statement = {report_failure, begin_finished, ERRAND_BEGIN};
	static struct errand alone = {NULL, begin_finished, ERRAND_BEGIN};
	const struct held_begin *held = client->held_begin;
	struct server *server = client->server;
	struct errand *errand = first ? &with_statement : &alone;

	if (client->begin == BEGIN_FAILED) {
		send_failed_transaction(server);
		client_await_replies(client);
		return false;
	}
	set_state(client, BEGIN_SENT);
	send_ahead(server, held->text, held->len, errand);
	/* A Query would have left no portal, and another Query removes it anyway. */
	if (!held->has_portal && !(first && first->message.type == 'Q'))
		send_close(server, 'P', "", errand);
	if (first)
		return true;
	send_sync(server, errand);
	client_await_replies(client);
	return false;
}

void begin_again(struct client *client)
{
	set_state(client, BEGIN_HELD);
}

void begin_each_unlinked(void (*visit)(struct client *client))
{
	if (!unsent.next)
		return;
	list_each_safe(link, &unsent) {
		struct client *client = container_of(link, struct held_begin, link)->client;

		if (client->link == LINK_NONE)
			visit(client);
	}
}

void begin_client_closed(struct client *client)
{
	set_state(client, BEGIN_NONE);
	free(client->held_begin);
	client->held_begin = NULL;
}

void begin_put_client(struct buf *out, const struct client *client)
{
	const struct held_begin *held = client->held_begin;

	put_u8(out, client->begin != BEGIN_NONE);
	if (!client->begin)
		return;
	put_counted(out, held->text, held->len);
	put_u8(out, held->has_portal);
	put_u8(out, client->begin == BEGIN_FAILED);
	put_u64(out, (uint64_t)held->due.at);
}

void begin_read_client(struct reader *in, struct client *client)
{
	char text[TEXT_MAX];

	if (!read_u8(in))
		return;

	struct request request = {.text = text, .text_len = read_counted(in, text, sizeof text)};
	request.message.type = read_u8(in) ? 'E' : 'Q';

	bool failed = read_u8(in);
	uint64_t due = read_u64(in), latest = (uint64_t)(worker_now() + client->shard->settings.defer_begin);
	if (in->failed || (in->failed = !keep_text(client, &request)))
		return;
	set_state(client, failed ? BEGIN_FAILED : BEGIN_HELD);
	loop_defer_until(this_loop, &client->held_begin->due, due && due < latest ? (usec_t)due : (usec_t)latest);
}
