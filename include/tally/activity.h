/* activity.h: what one client is running. Threads: the client's worker. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct client;

/* The texts last until the worker returns to its loop. */
struct client_activity {
	uint64_t fingerprint; /* 0 if unknown */
	const char *query; /* the running, queued or last statement, normalised; known after tally_collect, or NULL */
	const char *raw;   /* the start of the latest text, in whole characters, perhaps not valid UTF-8; or NULL */
	size_t raw_len;
	unsigned subxacts;
	bool subxact_overflow;
};

void tally_activity(struct client *client, struct client_activity *activity);
