#include "proxy/errand.h"

#include "proxy/server.h"
#include "proxy/worker.h"
#include "wire/build.h"

struct owed *server_expect(struct server *server, uint8_t request, struct errand *errand)
{
	/* Takes what the caller writes to an entry that could not be made. What it holds is given up at the next. */
	static _Thread_local struct owed lost;
	struct owed *owed = server->state < SERVER_CLOSING ? exchange_push(&server->exchange, request) : NULL;

	if (request == 'Q')
		server->unnamed.client_id = 0;
	if (owed) {
		owed->errand = errand;
		owed->sent = worker_now();
		return owed;
	}
	if (server->state < SERVER_CLOSING)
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

struct owed *errand_query(struct server *server, const char *sql, struct errand *errand)
{
	static struct errand logged = {.reply = log_errors};

	build_text(server_output(server), 'Q', sql);
	return server_expect(server, 'Q', errand ? errand : &logged);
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

void errand_fail(struct client *client, uint8_t type, const char *sqlstate, const char *text)
{
	/* A syntax error, which is raised in any transaction state and tells the server's log who raised it. */
	static const char sql[] = "statement refused by pgtally";
	struct refusal *refusal = calloc(1, sizeof *refusal);
	struct buf *out = server_output(client->server);

	if (refusal)
		build_error(&refusal->error, "ERROR", sqlstate, text);
	if (!refusal || refusal->error.failed) {
		if (refusal)
			refusal_finished(&refusal->errand, NULL, NULL);
		out->failed = true;
		return;
	}
	refusal->errand = (struct errand){refusal_reply, refusal_finished};
	if (type == 'Q') {
		errand_query(client->server, sql, &refusal->errand);
		return;
	}

	size_t mark = message_begin(out, 'P');
	put_string(out, STATEMENT_PREFIX);
	put_string(out, sql);
	put_u16(out, 0);
	message_end(out, mark);
	server_expect(client->server, 'P', &refusal->errand);
}
