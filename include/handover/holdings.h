/* holdings.h: counts under this process's limits what an old process still uses, and lends it what it asks for.
 * Threads: the control thread, unless noted. */
#pragma once

#include "handover/channel.h"
#include "pool/registry.h"

/* Set `channel` in a zeroed struct. */
struct holdings {
	struct channel *channel; /* where grants go */
	struct holding *table;
	uint32_t grants; /* sent so far. A census that has not seen them all is out of date */
	bool counted;    /* a census has come */
};

/* Acts on the body of a RECORD_CENSUS. False if it is malformed. */
bool holdings_take_census(struct holdings *holdings, struct reader in);
/* Appends the body of a RECORD_CENSUS that would bring other holdings to this state. */
void holdings_put(struct buf *out, const struct holdings *holdings);
/* A client has arrived, and keeps the place that was counted for it. False if none was. For a worker that the control
 * thread is waiting for. */
bool holdings_take_client(struct holdings *holdings, const struct database *database, const struct user *user);
void holdings_clear(struct holdings *holdings);
