/* output.h: passes a server's replies to the client whose turn it is, and counts their bytes and rows.
 * Threads: the server's worker. */
#pragma once

#include "link/server.h"

static inline void server_note_input(struct server *server)
{
	server->pooled.last_used = worker_now();
}

/* Adds a reply to server->reply without sending it. */
static inline void reply_count(struct server *server, const struct message *message)
{
	server->reply.bytes += message->size;
	server->reply.rows += message->type == 'D';
}

/* Sends bytes to the server's client, which it must have. */
static inline void reply_write(struct server *server, const uint8_t *bytes, size_t len)
{
	conn_write(&server->client->conn, bytes, len);
	server->client->answered = true;
	counter_add(&server->shard->traffic.sent, len);
}

/* Counts a whole reply, and sends it if the server has a client. */
void reply_send(struct server *server, const struct message *message);
/* The same for the FATAL error after which the server closes. */
void reply_send_fatal(struct server *server, const struct message *message);
/* The same for the run of rows, or of COPY data, that starts the input, up to its last byte that has arrived. It
 * consumes them. */
void reply_stream(struct server *server, const struct message *first);
/* Goes on with a row that had not all arrived. */
void reply_stream_rest(struct server *server);

/* What was relayed since the last call. */
static inline struct reply_size reply_take_size(struct server *server)
{
	struct reply_size size = server->reply;

	server->reply = (struct reply_size){0};
	return size;
}

/* Takes the request that has been answered off the exchange. */
static inline struct owed reply_finish(struct server *server)
{
	server->streamed = 0;
	return exchange_pop(&server->exchange);
}
