/* supply.h: decides when a shard opens servers, and what its waiters are told while logins fail.
 * Threads: the shard's worker. */
#pragma once

#include <stdbool.h>

struct server;
struct shard;

/* Gets servers for the waiters that no idle or coming server will serve. */
void supply_waiters(struct shard *shard);
void supply_minimum(struct shard *shard);
/* Closes an idle server whose slot another pool, or a replication client, waits for. */
void supply_evict(struct shard *shard);
/* Whether waiters can expect no further server to be opened for them now. */
bool supply_exhausted(const struct shard *shard);
void supply_note_failure(const struct server *server, const char *sqlstate, const char *message);
