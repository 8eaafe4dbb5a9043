#include "cancel/courier.h"

#include "auth/crypto.h"
#include "cancel/keys.h"
#include "net/tls.h"
#include "pool/worker.h"
#include "pool/workers.h"
#include "wire/build.h"

#include <event2/event.h>

enum { CANCEL_REQUEST_CODE = 80877102 };

struct courier {
	struct conn conn;
	struct parcel parcel; /* without its pointers to the caller's data */
	struct cancel_key key;
	struct list link;
	struct task task; /* starts it, and later frees it */
	struct event *timer;
	struct tls_contexts *tls; /* held */
	struct transport transport;
	struct locator locator;
	bool sent;
	char host[];
};

static _Thread_local struct list couriers;

static void destroy(struct task *task)
{
	struct courier *courier = container_of(task, struct courier, task);

	conn_destroy(&courier->conn);
	tls_contexts_drop(courier->tls);
	crypto_wipe(&courier->key, sizeof courier->key);
	free(courier);
}

/* `why` is NULL on success. */
static void finish(struct courier *courier, const char *why)
{
	enum delivery failure = courier->sent ? DELIVERY_UNKNOWN : NOT_SENT;

	conn_close(&courier->conn);
	locator_clear(&courier->locator);
	event_free(courier->timer);
	list_remove(&courier->link);
	courier->task.run = destroy;
	loop_defer_last(this_loop, &courier->task);
	courier->parcel.done(courier->parcel.arg, why ? failure : DELIVERED, why);
	proxy_state.cancels--; /* only now, since `done` may send the next */
}

static void on_input(struct conn *conn)
{
	buf_consume(&conn->in, buf_len(&conn->in));
}

static void on_closed(struct conn *conn, const char *why)
{
	finish(container_of(conn, struct courier, conn), why);
}

static void on_ready(struct transport *transport)
{
	static const struct conn_ops awaiting_close = {.input = on_input, .closed = on_closed};
	struct courier *courier = container_of(transport, struct courier, transport);
	struct buf *out = conn_output(&courier->conn);
	size_t mark = message_begin(out, 0);

	put_u32(out, CANCEL_REQUEST_CODE);
	buf_add(out, courier->key.bytes, courier->key.len);
	message_end(out, mark);
	courier->conn.ops = &awaiting_close;
	courier->sent = true;
	if (courier->parcel.sending)
		courier->parcel.sending(courier->parcel.arg);
}

/* `why` is the failure so far. */
static void try_next(struct transport *transport, const char *why)
{
	struct courier *courier = container_of(transport, struct courier, transport);
	struct error error;

	while (locator_next(&courier->locator, &transport->endpoint)) {
		if (transport_open(transport, &error))
			return;
		why = error.text;
	}
	finish(courier, why);
}

static void on_located(struct locator *locator)
{
	try_next(&container_of(locator, struct courier, locator)->transport, locator->error.text);
}

static void start(struct task *task)
{
	struct courier *courier = container_of(task, struct courier, task);
	struct error error;

	if (!courier->transport.endpoint.size) {
		if (locator_start(&courier->locator, courier->host, courier->parcel.port))
			on_located(&courier->locator);
	} else if (!transport_open(&courier->transport, &error)) {
		finish(courier, error.text);
	}
}

static void on_timeout(evutil_socket_t fd, short what, void *arg)
{
	(void)fd;
	(void)what;
	loop_tick(this_loop);
	finish(arg, "cancel_wait_timeout");
}

static void take_parcel(struct courier *courier, const struct parcel *parcel)
{
	courier->parcel = (struct parcel){
		.port = parcel->port, .sending = parcel->sending, .done = parcel->done, .arg = parcel->arg};
	courier->key.len = parcel->key_len;
	memcpy(courier->key.bytes, parcel->key, parcel->key_len);
	courier->tls = tls_contexts_hold(this_worker->tls);
	courier->locator.found = on_located;
	courier->transport = (struct transport){.conn = &courier->conn,
	                                        .tls = courier->tls,
	                                        .host = courier->host,
	                                        .encryption = parcel->encryption,
	                                        .ready = on_ready,
	                                        .failed = try_next};
	if (parcel->endpoint)
		courier->transport.endpoint = *parcel->endpoint;
	if (parcel->deadline) {
		usec_t wait = parcel->deadline > worker_now() ? parcel->deadline - worker_now() : 0;

		event_add(courier->timer, &(struct timeval){wait / USEC_PER_SEC, wait % USEC_PER_SEC});
	}
}

bool courier_send(const struct parcel *parcel)
{
	size_t size = strlen(parcel->host) + 1;
	struct courier *courier = this_worker->closing ? NULL : calloc(1, sizeof *courier + size);

	if (!courier)
		return false;
	courier->timer = evtimer_new(this_loop->base, on_timeout, courier);
	if (!courier->timer) {
		free(courier);
		return false;
	}
	memcpy(courier->host, parcel->host, size);
	take_parcel(courier, parcel);
	conn_init(&courier->conn, &courier->transport.ops);
	if (!couriers.next)
		list_init(&couriers);
	list_append(&couriers, &courier->link);
	proxy_state.cancels++;
	list_init(&courier->task.link);
	courier->task.run = start;
	loop_defer(this_loop, &courier->task);
	return true;
}

void couriers_stop(void)
{
	while (couriers.next && !list_empty(&couriers))
		finish(container_of(couriers.next, struct courier, link), "pooler is shutting down");
}
