/* cancel.h: clients' cancel keys, and the way of a CancelRequest to the server. Threads: the calling worker. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct client;
struct server;

/* These start zeroed. The first is in every client, so it stays small. */
struct client_cancel {
	uint8_t key[8];
};
struct shard_cancel {
	int forwarding;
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
