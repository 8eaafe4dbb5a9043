/* Carries requests between a client's worker and the control thread. */
#include "console/state.h"
#include "pool/workers.h"

static const struct console_handler *handler;

void console_set_handler(const struct console_handler *new_handler)
{
	handler = new_handler;
}

struct console_request *console_request_new(struct client *client, const char *text)
{
	size_t size = strlen(text) + 1;
	struct console_request *request = calloc(1, sizeof *request + size);

	if (!request)
		return NULL;
	request->client = client;
	request->home = this_loop;
	request->client_id = client->id;
	request->user = client->user->name;
	request->admin = client->is_admin;
	memcpy(request->text, text, size);
	return request;
}

static void discard_and_free(struct mail *mail)
{
	struct console_request *request = container_of(mail, struct console_request, mail);

	handler->discard(request->unsent);
	free(request);
}

void console_request_free(struct console_request *request)
{
	if (!request)
		return;
	buf_free(&request->formats);
	buf_free(&request->reply);
	request->mail.run = discard_and_free;
	if (request->unsent)
		loop_post(proxy_control_loop(), &request->mail);
	else
		free(request);
}

static void on_reply(struct mail *mail)
{
	struct console_request *request = container_of(mail, struct console_request, mail);
	struct client *client = request->client;

	request->done(request);
	client_drop(client);
}

void console_reply(struct console_request *request, enum console_outcome outcome)
{
	request->outcome = outcome;
	request->mail.run = on_reply;
	loop_post(request->home, &request->mail);
}

static void on_command(struct mail *mail)
{
	handler->command(container_of(mail, struct console_request, mail));
}

void console_request_post(struct console_request *request, void (*done)(struct console_request *request))
{
	request->done = done;
	request->mail.run = on_command;
	client_hold(request->client);
	loop_post(proxy_control_loop(), &request->mail);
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
	if (!client->console || !client->console->running)
		return;
	client->console->canceled = true;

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
	interrupt(client, true);
}
