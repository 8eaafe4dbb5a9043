#include "console/console.h"

#include "link/client.h"
#include "pool/workers.h"
#include "wire/build.h"

enum { COMMAND_MAX = 64 * 1024 };

static const struct console_handler *handler;

void console_set_handler(const struct console_handler *new_handler)
{
	handler = new_handler;
}

static void on_reply(struct mail *mail)
{
	struct console_request *request = container_of(mail, struct console_request, mail);
	struct client *client = request->client;

	if (request->reply.failed) {
		client_fatal(client, NULL, "out of memory");
	} else if (client->state != CLIENT_CLOSED) {
		conn_write(&client->conn, buf_bytes(&request->reply), buf_len(&request->reply));
		if (request->close)
			client_close(client, "client close request");
		else
			build_ready(client_output(client), 'I');
	}
	client_resume(client, WAIT_CONSOLE);
	client_drop(client);
	buf_free(&request->reply);
	free(request);
}

void console_reply(struct console_request *request)
{
	request->mail.run = on_reply;
	loop_post(request->home, &request->mail);
}

static void on_command(struct mail *mail)
{
	handler->command(container_of(mail, struct console_request, mail));
}

static void post_command(struct client *client, const struct request *query)
{
	struct console_request *request = calloc(1, sizeof *request + query->text_len + 1);

	if (!request) {
		client_fatal(client, NULL, "out of memory");
		return;
	}
	request->mail.run = on_command;
	request->client = client;
	request->home = this_loop;
	request->client_id = client->id;
	request->admin = client->is_admin;
	memcpy(request->text, query->text, query->text_len);
	buf_consume(&client->conn.in, query->message.size);
	counter_add(&client->shard->traffic.query_count, 1);
	counter_add(&client->shard->traffic.xact_count, 1);
	client_hold(client);
	client_wait(client, WAIT_CONSOLE);
	loop_post(proxy_control_loop(), &request->mail);
}

static void refuse(struct client *client, uint8_t type)
{
	struct buf text = {0};

	if (type && strchr("PBEDCS", type))
		buf_add_text(&text, "extended query protocol not supported by admin console");
	else
		buf_printf(&text, "unsupported packet type for admin console: %d", type);
	if (buf_string(&text))
		build_error(client_output(client), "ERROR", SQLSTATE_POOLER, buf_string(&text));
	buf_free(&text);
	build_ready(client_output(client), 'I');
	client_fatal(client, NULL, "bad packet");
}

bool console_input(struct client *client)
{
	struct request query = {0};
	const struct buf *in = &client->conn.in;
	enum framing framing = message_frame(&query.message, buf_bytes(in), buf_len(in), COMMAND_MAX);

	if (framing == FRAME_NO_HEADER)
		return false;
	if (query.message.type == 'X')
		client_close(client, "client close request");
	else if (query.message.type != 'Q')
		refuse(client, query.message.type);
	else if (framing == FRAME_BAD_LENGTH)
		client_fatal(client, NULL, "bad packet header: a console command may have up to %d bytes", COMMAND_MAX);
	else if (framing == FRAME_WHOLE && request_parse(&query))
		post_command(client, &query);
	else if (framing == FRAME_WHOLE)
		client_fatal(client, NULL, "invalid format of message type 'Q'");
	return false;
}

struct interruption {
	struct mail mail;
	uint64_t client_id;
	bool left;
};

static void on_interruption(struct mail *mail)
{
	struct interruption *interruption = container_of(mail, struct interruption, mail);

	handler->interrupted(interruption->client_id, interruption->left);
	free(interruption);
}

static void interrupt(struct client *client, bool left)
{
	struct interruption *interruption = malloc(sizeof *interruption);

	if (!interruption)
		return;
	*interruption = (struct interruption){.mail.run = on_interruption, .client_id = client->id, .left = left};
	loop_post(proxy_control_loop(), &interruption->mail);
}

void console_cancel(struct client *client)
{
	interrupt(client, false);
}

void console_client_closed(struct client *client)
{
	if (client->waits & WAIT_CONSOLE)
		interrupt(client, true);
}
