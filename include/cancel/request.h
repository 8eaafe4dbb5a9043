/* request.h: one CancelRequest on its way from the worker of its sender to the worker that forwards it, and back.
 * Ownership: the forwarding worker has a request from its arrival until request_finish. */
#pragma once

#include "cancel/keys.h"
#include "net/loop.h"

enum { CANCEL_QUEUE_MAX = 1024 }; /* requests that may wait for one server or peer */

struct cancel_request {
	struct cancel_key key;
	usec_t deadline;  /* 0 for none */
	struct list link; /* for the forwarding worker */
};

/* Has the sender closed, for this reason, which is a constant text. */
void request_finish(struct cancel_request *request, const char *reason);

/* While a hand-over is under way, the client of a key may be in another process. Any thread may call these. */
/* If set, takes a request whose key is unknown here, and leads to request_finish or to request_look_again. */
extern void (*_Atomic request_ask_elsewhere)(struct cancel_request *request);
/* No other process has the client, which may have arrived here meanwhile. */
void request_look_again(struct cancel_request *request);
/* Acts on another process's request, and calls back on the calling thread's loop, after any mail that a worker posted
 * while it still had the client. */
void request_from_elsewhere(const struct cancel_key *key, void (*done)(void *arg, bool found), void *arg);

/* In forward.c. With a NULL request, the cancel is the pooler's own. */
void forward_to_server(struct server *server, struct cancel_request *request);

/* In peers.c. All forwarding to peers is done by one worker, which makes each pool_size exact without a lock. */
enum { PEERING_WORKER = 0 };
void forward_to_peer(struct cancel_request *request);
void peers_stop(void);
