#include "link/output.h"
#include "base/hot.h"

static HOT void send_bytes(struct server *server, const uint8_t *bytes, size_t len)
{
	server->reply.bytes += len;
	if (server->client)
		reply_write(server, bytes, len);
}

HOT void reply_send(struct server *server, const struct message *message)
{
	server->reply.rows += message->type == 'D';
	send_bytes(server, message->start, message->size);
}

void reply_send_fatal(struct server *server, const struct message *message)
{
	reply_send(server, message);
	server->said_fatal = true;
}

void reply_stream(struct server *server, const struct message *first)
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
		server->reply.rows += rows;
	server->passing = (uint32_t)(last.size - last.present);
	server->dropping = !server->client;
	server->streamed += len;
	send_bytes(server, first->start, len);
	buf_consume(&server->conn.in, len);
}

void reply_stream_rest(struct server *server)
{
	struct buf *in = &server->conn.in;
	size_t len = buf_len(in) < server->passing ? buf_len(in) : server->passing;

	if (!server->dropping)
		send_bytes(server, buf_bytes(in), len);
	buf_consume(in, len);
	server->streamed += len;
	server->passing -= (uint32_t)len;
}
