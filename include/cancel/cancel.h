/* cancel.h: clients' cancel keys, and the way of a CancelRequest to the server. Threads: the calling worker. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"
#include "wire/reader.h"

enum { CANCEL_KEY_SIZE = 8, CANCEL_LONG_KEY_SIZE = 36 }; /* with the process id */

struct client;
struct server;

/* A row of SHOW PEER_POOLS. */
struct peer_counts {
	int id, active_requests, waiting_requests, forwarding, connecting;
};

/* Gives the client a key and appends BackendKeyData to its output. False without memory. */
bool cancel_register(struct client *client);
/* A registered client's key as bytes, for a process that takes over. The second fails the reader if it cannot register.
 */
void cancel_put_client(struct buf *out, const struct client *client);
void cancel_read_client(struct reader *in, struct client *client);
/* The four bytes that a registered client was given as its process id. */
const uint8_t *cancel_process_id(const struct client *client);
/* For every client that closes, registered or not. */
void cancel_unregister(struct client *client);
/* For login: this CLIENT_LOGIN client has sent a CancelRequest with this process id and key. Takes over conn.ops and
 * ends with client_close. */
void cancel_request(struct client *sender, const uint8_t *key, size_t len);
/* Cancels what the server is running, between server_cancel_begin and server_cancel_done. */
void cancel_server(struct server *server);
/* If the client is attached to a server: cancels its request now or, if that has yet to run, notes it for then. */
void cancel_attached(struct client *client);
/* The worker is about to end: close whatever is under way. */
void cancel_worker_stop(void);
/* Control thread: each peer that a request has been sent to. `row` runs on a worker while the caller waits. */
void cancel_each_peer_pool(void (*row)(void *arg, const struct peer_counts *counts), void *arg);
