/* cancel.h: clients' cancel keys, and the way of a CancelRequest to the server. Threads: the calling worker. */
#pragma once

#include "base/hash.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CANCEL_KEY_SIZE = 8, CANCEL_LONG_KEY_SIZE = 36 }; /* with the process id */

struct client;
struct server;

/* These start zeroed. The first is in every client, so it stays small. */
struct client_cancel {
	UT_hash_handle hh; /* guarded by the table's lock */
	uint8_t key[CANCEL_KEY_SIZE];
	uint8_t worker;
	bool registered, is_long;
};
struct shard_cancel {
	int active_requests, waiting_requests; /* senders whose cancel is on its way, or has yet to start */
	int forwarding;                        /* connections that carry cancels */
};

/* A row of SHOW PEER_POOLS. */
struct peer_counts {
	int id, active_requests, waiting_requests, forwarding, connecting;
};

/* Gives the client a key and appends BackendKeyData to its output. False without memory. */
bool cancel_register(struct client *client);
/* For every client that closes, registered or not. */
void cancel_unregister(struct client *client);
/* For login: this CLIENT_LOGIN client has sent a CancelRequest with this process id and key. Takes over conn.ops and
 * ends with client_close. */
void cancel_request(struct client *sender, const uint8_t *key, size_t len);
/* Cancels what the server is running, between server_cancel_begin and server_cancel_done. */
void cancel_server(struct server *server);
/* The worker is about to end: close whatever is under way. */
void cancel_worker_stop(void);
/* Control thread: each peer that a request has been sent to. `row` runs on a worker while the caller waits. */
void cancel_each_peer_pool(void (*row)(void *arg, const struct peer_counts *counts), void *arg);
