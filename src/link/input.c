#include "link/input.h"

#include "base/hot.h"
#include "wire/build.h"

void client_unconsume(struct client *client, const uint8_t *bytes, size_t len)
{
	struct buf *in = &client->conn.in, both = {0};

	buf_add(&both, bytes, len);
	buf_add(&both, buf_bytes(in), buf_len(in));
	buf_free(in);
	*in = both;
	client->front = (struct front_message){0};
	client_output(client)->failed |= both.failed;
	conn_schedule(&client->conn);
}

HOT void request_pass(struct client *client, const struct message *message, size_t skip)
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

void request_pass_rest(struct client *client)
{
	const struct buf *in = &client->conn.in;
	size_t len = buf_len(in) < client->passing ? buf_len(in) : client->passing;

	if (!client->dropping)
		conn_write(&client->server->conn, buf_bytes(in), len);
	client_consume(client, len);
	client->passing -= (uint32_t)len;
}

HOT void client_end_query(struct client *client, uint8_t status, bool more)
{
	struct traffic *traffic = &client->shard->traffic;
	usec_t now = worker_now();

	counter_add(&this_worker->queries, 1);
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

void client_note_rest(struct client *client, uint8_t status)
{
	if (!client_is_blocked(client) && !buf_len(&client->conn.in))
		client->query_start = 0;
	if (client_told_status(client, status) == 'I' && !client->replication)
		client->xact_start = client->query_start;
}

usec_t client_take_wait(struct client *client)
{
	usec_t waited = client->waited;

	client->waited = 0;
	return waited;
}

static void stop_clocks(struct client *client)
{
	client->query_start = 0;
	if (!client->begin)
		client->xact_start = 0;
}

void client_answer_sync(struct client *client)
{
	build_ready(client_output(client), client_told_status(client, 'I'));
	client->discarding = client->canceled = false;
	stop_clocks(client);
}

void client_answer_done(struct client *client)
{
	client_end_query(client, client_told_status(client, 'I'), false);
	client_answer_sync(client);
}

void client_answer_error(struct client *client, bool stands_alone, const char *sqlstate, const char *text)
{
	link_events->request_refused(client, client->statement, sqlstate);
	build_error(client_output(client), "ERROR", sqlstate, text);
	if (client->begin)
		client->begin = BEGIN_FAILED;
	client->discarding = true;
	client->canceled = false;
	stop_clocks(client);
	if (stands_alone)
		client_answer_sync(client);
}

void client_answer_canceled(struct client *client, bool stands_alone)
{
	client_answer_error(client, stands_alone, SQLSTATE_CANCELED, "canceling statement due to user request");
}

void client_note_cancel(struct client *client)
{
	client->canceled = true;
	conn_schedule(&client->conn);
}

void client_notify_queued(struct client *client)
{
	if (!client->notified)
		build_error(client_output(client), "NOTICE", "00000",
		            "No server connection available in postgres backend, client being queued");
	client->notified = true;
}
