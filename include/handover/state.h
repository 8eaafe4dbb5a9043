/* state.h: what passes besides connections: pools, databases, statistics, and what was set from the console.
 * Threads: the control thread, unless noted. */
#pragma once

#include "handover/channel.h"
#include "pool/registry.h"

/* Any thread. NULL without memory. */
struct record *state_of_pool(struct pool *pool);
/* Any thread. Reads a database's and a user's name, and returns their pool, held, or NULL. */
struct pool *state_read_pool_name(struct reader *in, const struct config *config);

/* What was SET from the console is taken whole or not at all. */
void state_send_settings(struct channel *channel);
bool state_take_settings(const struct record *record, struct error *error);

void state_send_pools(struct channel *channel);
/* Rules and pauses from the console, and each database's writer. */
void state_send_commands(struct channel *channel);
void state_send_totals(struct channel *channel, bool from_start);

/* Acts on any record of those three, or a RECORD_QUERIES. A pool is held in `pools`, as a pointer, since its clients
 * are yet to come. False if the record is of another type or malformed. */
bool state_take(const struct record *record, struct buf *pools);
void state_drop_pools(struct buf *pools);
