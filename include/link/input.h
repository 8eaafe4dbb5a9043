/* input.h: takes a client's messages off its input, and times the queries and transactions that they begin.
 * Threads: the client's worker. */
#pragma once

#include "link/server.h"
#include "query/lookahead.h"

static inline void client_note_input(struct client *client)
{
	client->request_time = worker_now();
}

static inline enum lookahead_verdict client_look_ahead(const struct client *client, struct lookahead *ahead)
{
	return lookahead_read(ahead, buf_bytes(&client->conn.in), buf_len(&client->conn.in));
}

/* Records what the Query, Parse or Bind at the front of the input is. What its server has done for it stands. */
static inline void client_note_statement(struct client *client, struct shape *shape, struct front_message front)
{
	shape_assign(&client->statement, shape);
	front.recognised = true;
	front.under_way = client->front.under_way;
	front.refused = client->front.refused;
	client->front = front;
}

static inline void client_note_under_way(struct client *client)
{
	client->front.under_way = true;
}

static inline void client_note_refused(struct client *client)
{
	client->front.refused = true;
}

/* Takes n bytes off the input as dealt with, and counts them as traffic. */
static inline void client_consume(struct client *client, size_t n)
{
	buf_consume(&client->conn.in, n);
	client->front = (struct front_message){0};
	counter_add(&client->shard->traffic.received, n);
}

/* Puts messages back in front of the input, to be looked at again later in this pass. */
void client_unconsume(struct client *client, const uint8_t *bytes, size_t len);

/* Streams the message at the front of the input, from byte `skip` on, to the server. Pointers into the input end
 * here. */
void request_pass(struct client *client, const struct message *message, size_t skip);
/* Discards that message instead. Returns true. */
bool request_drop(struct client *client, const struct message *message);
/* Goes on with a message that had not all arrived when it was passed or dropped. */
void request_pass_rest(struct client *client);

/* The transaction status as the client must be told it, when its server has last said `status`. */
static inline uint8_t client_told_status(const struct client *client, uint8_t status)
{
	if (client->begin < BEGIN_HELD)
		return status;
	return client->begin == BEGIN_FAILED ? 'E' : 'T';
}

static inline uint8_t client_status(const struct client *client)
{
	return client_told_status(client, client->server ? client->server->exchange.status : 'I');
}

static inline void client_set_begin(struct client *client, enum begin_state state)
{
	client->begin = state;
}

/* A request needs an answer. Does nothing while one is queued or running. */
static inline void client_begin_query(struct client *client)
{
	if (!client->query_start)
		client->query_start = worker_now();
	if (!client->xact_start)
		client->xact_start = client->query_start;
}

/* Counts a ReadyForQuery with this status. With `more`, the client's next query is already running. */
void client_end_query(struct client *client, uint8_t status, bool more);
/* Its server owes it nothing. Stops the clocks that no unread request keeps going. */
void client_note_rest(struct client *client, uint8_t status);
/* Its request has been queued for this long in some other queue. */
static inline void client_add_wait(struct client *client, usec_t waited)
{
	client->waited += waited;
}

/* How long its latest checkout was queued, once. */
usec_t client_take_wait(struct client *client);

/* These are for a client none of whose requests is on a server. */
/* Sends ReadyForQuery, as for a Sync. */
void client_answer_sync(struct client *client);
/* The same, at the end of a request that the pooler has carried out, which counts as a query. */
void client_answer_done(struct client *client);
/* Fails a request, and the transaction that it is in. Unless it `stands_alone`, what follows is dropped up to the Sync.
 */
void client_answer_error(struct client *client, bool stands_alone, const char *sqlstate, const char *text);
void client_answer_canceled(struct client *client, bool stands_alone);
/* Its next request is to fail as cancelled. */
void client_note_cancel(struct client *client);
/* Tells it, once for each wait, that it is queued. */
void client_notify_queued(struct client *client);
