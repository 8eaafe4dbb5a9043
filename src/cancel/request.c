/* request.c: routes a CancelRequest to the worker that can act on it, and closes its sender once that is done. */
#include "cancel/request.h"

#include "auth/crypto.h"
#include "cancel/courier.h"
#include "link/client.h"
#include "pool/worker.h"
#include "pool/workers.h"

#include <event2/event.h>

/* The mail carries it out and back, and it is freed on its return. The sender may be let go before that. */
struct journey {
	struct cancel_request request;
	struct mail mail;
	struct loop *home;
	const char *reason;
	bool to_peer;
	bool last_look;                      /* no other process is to be asked */
	void (*done)(void *arg, bool found); /* in place of a sender */
	void *arg;

	/* Only for the sender's worker. */
	struct client *sender; /* held, or NULL */
	struct event *timer;
	struct list link;
};

static const char unknown_key[] = "failed cancel request";
void (*_Atomic request_ask_elsewhere)(struct cancel_request *request);
static _Thread_local struct list journeys; /* that still have their sender */

static void let_sender_go(struct journey *journey, const char *reason)
{
	if (!journey->sender)
		return;
	client_close(journey->sender, "%s", reason);
	client_drop(journey->sender);
	journey->sender = NULL;
	event_free(journey->timer);
	list_remove(&journey->link);
}

static void free_journey(struct journey *journey)
{
	crypto_wipe(&journey->request.key, sizeof journey->request.key);
	free(journey);
}

static void on_return(struct mail *mail)
{
	struct journey *journey = container_of(mail, struct journey, mail);

	if (journey->done)
		journey->done(journey->arg, journey->reason != unknown_key);
	let_sender_go(journey, journey->reason);
	free_journey(journey);
}

void request_finish(struct cancel_request *request, const char *reason)
{
	struct journey *journey = container_of(request, struct journey, request);

	journey->reason = reason;
	journey->mail.run = on_return;
	loop_post(journey->home, &journey->mail);
}

static void cancel_client(struct cancel_request *request)
{
	struct client *client = key_find_client(&request->key);
	struct server *server = client ? client_cancel(client) : NULL;
	void (*ask)(struct cancel_request *) = request_ask_elsewhere;

	if (server)
		forward_to_server(server, request);
	else if (!client && ask && !container_of(request, struct journey, request)->last_look)
		ask(request);
	else
		request_finish(request, client ? "cancel request for idle client" : unknown_key);
}

static void on_arrival(struct mail *mail)
{
	struct journey *journey = container_of(mail, struct journey, mail);

	if (this_worker->closing)
		request_finish(&journey->request, "pooler is shutting down");
	else if (journey->to_peer)
		forward_to_peer(&journey->request);
	else
		cancel_client(&journey->request);
}

void request_look_again(struct cancel_request *request)
{
	struct journey *journey = container_of(request, struct journey, request);
	int worker = key_find_worker(&request->key);

	journey->last_look = true;
	journey->mail.run = on_arrival;
	if (worker < 0)
		request_finish(request, unknown_key);
	else
		loop_post(&proxy_worker((unsigned)worker)->loop, &journey->mail);
}

void request_from_elsewhere(const struct cancel_key *key, void (*done)(void *arg, bool found), void *arg)
{
	struct journey *journey = malloc(sizeof *journey);

	if (!journey) {
		done(arg, false);
		return;
	}
	*journey = (struct journey){.request.key = *key, .home = this_loop, .done = done, .arg = arg};
	request_look_again(&journey->request);
}

static void on_timeout(evutil_socket_t fd, short what, void *arg)
{
	(void)fd;
	(void)what;
	loop_tick(this_loop);
	let_sender_go(arg, "cancel_wait_timeout");
}

/* The worker to send it to, or -1 and the reason. */
static int route(struct journey *journey)
{
	struct cancel_key *key = &journey->request.key;
	int own_id = worker_settings()->peer_id;

	journey->to_peer = own_id && key_peer(key) != own_id;
	if (!journey->to_peer) {
		if (own_id)
			key_restore_hops(key);
		journey->reason = unknown_key;

		int worker = key_find_worker(key);
		return worker < 0 && request_ask_elsewhere ? (int)this_worker->index : worker;
	}
	if (!config_find_peer(this_worker->config, key_peer(key)))
		journey->reason = "could not find peer to forward request to";
	else if (!key_take_hop(key))
		journey->reason = "failed to forward cancel request because its TTL was exhausted";
	return journey->reason ? -1 : PEERING_WORKER;
}

static void ignore_input(struct conn *conn)
{
	buf_consume(&conn->in, buf_len(&conn->in));
}

/* Many drivers do not wait, and their cancel still counts. One that has only shut its own side is still waiting. */
static void on_sender_closed(struct conn *conn, const char *why)
{
	if (why)
		client_close(container_of(conn, struct client, conn), "cancel request sender left: %s", why);
}

static void set_out(struct journey *journey, struct client *sender, unsigned worker)
{
	static const struct conn_ops sender_ops = {.input = ignore_input, .closed = on_sender_closed};
	usec_t limit = worker_settings()->cancel_wait_timeout;

	sender->conn.ops = &sender_ops;
	client_hold(sender);
	journey->sender = sender;
	journey->home = this_loop;
	if (limit) {
		journey->request.deadline = worker_now() + limit;
		event_add(journey->timer, &(struct timeval){limit / USEC_PER_SEC, limit % USEC_PER_SEC});
	}
	if (!journeys.next)
		list_init(&journeys);
	list_append(&journeys, &journey->link);
	journey->mail.run = on_arrival;
	loop_post(&proxy_worker(worker)->loop, &journey->mail);
}

void cancel_request(struct client *sender, const uint8_t *key, size_t len)
{
	struct journey *journey;

	if (len < CANCEL_KEY_SIZE || len > sizeof journey->request.key.bytes) {
		client_close(sender, "bad cancel key");
		return;
	}
	journey = this_worker->closing ? NULL : calloc(1, sizeof *journey);
	if (!journey) {
		client_close(sender, this_worker->closing ? "pooler is shutting down" : "out of memory");
		return;
	}
	memcpy(journey->request.key.bytes, key, len);
	journey->request.key.len = len;

	int worker = route(journey);
	journey->timer = worker < 0 ? NULL : evtimer_new(this_loop->base, on_timeout, journey);
	if (journey->timer) {
		set_out(journey, sender, (unsigned)worker);
		return;
	}
	client_close(sender, "%s", worker < 0 ? journey->reason : "out of memory");
	free_journey(journey);
}

void cancel_worker_stop(void)
{
	couriers_stop();
	peers_stop();
	while (journeys.next && !list_empty(&journeys))
		let_sender_go(container_of(journeys.next, struct journey, link), "pooler is shutting down");
}
