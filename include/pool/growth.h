/* growth.h: decides when a shard opens servers, and what its waiters are told while logins fail.
 * Threads: the shard's worker. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct shard;

/* Gets servers for the waiters that no idle or coming server will serve. */
void grow_for_waiters(struct shard *shard);
void grow_to_minimum(struct shard *shard);
/* Closes an idle server whose slot another pool, or a replication client, waits for. */
void growth_evict(struct shard *shard);
/* Whether waiters can expect no further server to be opened for them now. */
bool growth_exhausted(const struct shard *shard);
/* A login has failed, of a server that was opened in this generation of the database. */
void growth_note_failure(struct shard *shard, uint32_t generation, const char *sqlstate, const char *message);
