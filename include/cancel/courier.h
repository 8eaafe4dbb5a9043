/* courier.h: one connection that delivers a CancelRequest and waits for the far end to close, which is its only
 * acknowledgement. Threads: the calling worker. Ownership: it frees itself after `done`. */
#pragma once

#include "base/clock.h"
#include "dial/transport.h"

enum delivery {
	DELIVERED,
	NOT_SENT,
	DELIVERY_UNKNOWN, /* it may yet be acted on */
};

struct parcel {
	const char *host;
	int port;
	const struct endpoint *endpoint; /* NULL: try each address of `host` and `port` */
	enum encryption encryption;
	const uint8_t *key; /* the process id and the secret */
	size_t key_len;
	usec_t deadline; /* 0 for none */
	/* Optional: it has connected and is sending. */
	void (*sending)(void *arg);
	/* Once, and never from inside courier_send. `why` is for a failure. */
	void (*done)(void *arg, enum delivery delivery, const char *why);
	void *arg;
};

/* Copies what the parcel points to. False, with no callback, without memory or once the worker is stopping. */
bool courier_send(const struct parcel *parcel);
/* Ends all of this worker's deliveries. */
void couriers_stop(void);
