/* forward.c: sends cancels to a server.
 * 1. A server has at most one cancel connection, however many requests name its client.
 * 2. A request that arrives after that connection has sent its packet may be meant for a later query, so it waits
 *    for the next connection, which serves all that have waited.
 * 3. The server goes to no other client until the last of them has closed.
 * 4. If a packet was sent and never acknowledged, it could strike at any time, so the server is retired. */
#include "cancel/courier.h"
#include "cancel/request.h"
#include "dial/origin.h"
#include "link/aim.h"
#include "link/input.h"
#include "link/server.h"
#include "pool/worker.h"

struct forward {
	struct server *server;
	struct list active, waiting; /* struct cancel_request */
	int queued;                  /* in both lists */
	bool wanted;                 /* a packet that has yet to be sent */
};

static void on_sending(void *arg)
{
	struct forward *forward = arg;
	struct cancel_counts *counts = &forward->server->shard->cancel;

	forward->wanted = false;
	for (struct list *node; (node = list_pop(&forward->waiting));) {
		list_append(&forward->active, node);
		counts->waiting_requests--;
		counts->active_requests++;
	}
}

static void finish_active(struct forward *forward, const char *reason)
{
	for (struct list *node; (node = list_pop(&forward->active));) {
		forward->server->shard->cancel.active_requests--;
		forward->queued--;
		request_finish(container_of(node, struct cancel_request, link), reason);
	}
}

static void on_done(void *arg, enum delivery delivery, const char *why);

static bool send_packet(struct forward *forward)
{
	const struct origin *origin = forward->server->origin;
	const struct settings *settings = worker_settings();
	usec_t limit = settings->cancel_wait_timeout ? settings->cancel_wait_timeout : settings->server_connect_timeout;
	bool encrypt = origin->encrypted && settings->server_tls_sslmode != SSLMODE_DISABLE;
	const struct parcel parcel = {.host = origin->host,
	                              .endpoint = &origin->endpoint,
	                              .encryption = encrypt ? ENCRYPT_ALWAYS : ENCRYPT_NEVER,
	                              .key = origin->key.bytes,
	                              .key_len = origin->key.len,
	                              .deadline = limit ? worker_now() + limit : 0,
	                              .sending = on_sending,
	                              .done = on_done,
	                              .arg = forward};

	return courier_send(&parcel);
}

static void end(struct forward *forward)
{
	struct server *server = forward->server;

	on_sending(forward);
	finish_active(forward, "failed to send cancel request");
	server->shard->cancel.forwarding--;
	server->forward = NULL;
	free(forward);
	server_cancel_done(server);
}

static void on_done(void *arg, enum delivery delivery, const char *why)
{
	struct forward *forward = arg;

	if (delivery != DELIVERED)
		server_log(forward->server, LEVEL_WARNING, "failed to send cancel request: %s", why);
	if (delivery == DELIVERY_UNKNOWN)
		server_retire(forward->server);
	finish_active(forward,
	              delivery == DELIVERED ? "successfully sent cancel request" : "failed to send cancel request");
	if (delivery == NOT_SENT || !forward->wanted || !send_packet(forward))
		end(forward);
}

static struct forward *begin(struct server *server)
{
	struct forward *forward = calloc(1, sizeof *forward);

	if (!forward)
		return NULL;
	forward->server = server;
	list_init(&forward->active);
	list_init(&forward->waiting);
	if (!send_packet(forward)) {
		free(forward);
		return NULL;
	}
	server->forward = forward;
	server->shard->cancel.forwarding++;
	server_cancel_begin(server);
	return forward;
}

void forward_to_server(struct server *server, struct cancel_request *request)
{
	struct forward *forward = server->forward;

	if (!forward && server->origin && server->origin->key.len)
		forward = begin(server);
	if (forward)
		forward->wanted = true;
	if (!request)
		return;
	if (!forward || forward->queued == CANCEL_QUEUE_MAX) {
		request_finish(request, forward ? "too many cancel requests" : "failed to send cancel request");
		return;
	}
	list_append(&forward->waiting, &request->link);
	forward->queued++;
	server->shard->cancel.waiting_requests++;
}

void cancel_server(struct server *server)
{
	forward_to_server(server, NULL);
}

void cancel_attached(struct client *client)
{
	if (client->link == LINK_ATTACHED && client_aim_cancel(client))
		cancel_server(client->server);
}
