/* keys.h: the layout of clients' cancel keys, and the process-wide table of them. Threads: any worker.
 * The first 8 bytes are as in PgBouncer, so that either program can route the other's keys: the top bit of byte 0 is
 * clear, and with peering bytes 1 and 2 hold the peer id and the low two bits of byte 7 a hop count. */
#pragma once

#include "cancel/cancel.h"

struct cancel_key {
	size_t len; /* at least CANCEL_KEY_SIZE */
	uint8_t bytes[4 + 256];
};

/* The id of the peer that issued the key. */
int key_peer(const struct cancel_key *key);
/* Counts one forwarding. False if none was left. */
bool key_take_hop(struct cancel_key *key);
/* Undoes the counting, for a key that has reached the process that issued it. */
void key_restore_hops(struct cancel_key *key);

/* The index of the worker whose client has this key, or -1. */
int key_find_worker(const struct cancel_key *key);
/* The calling worker's client that has this key, or NULL. */
struct client *key_find_client(const struct cancel_key *key);
