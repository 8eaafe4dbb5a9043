/* growth.h: decides when a shard opens servers, and what its waiters are told while logins fail.
 * Threads: the shard's worker. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

struct host;
struct shard;

/* Gets servers for the waiters that no idle or coming server will serve. */
void grow_for_waiters(struct shard *shard);
void grow_to_minimum(struct shard *shard);
/* Closes the idle servers whose slots another pool, or a replication client, waits for. */
void growth_evict(struct shard *shard);
/* Whether waiters can expect no further server to be opened for them now. */
bool growth_exhausted(const struct shard *shard);
/* A login has failed, which began at `started` in this generation of the database. `sqlstate` is the server's own, or
 * NULL. */
void growth_note_failure(struct shard *shard, uint32_t generation, usec_t started, const char *sqlstate,
                         const char *message);
/* A login has ended for want of room on this held host. A shard that has a list of hosts then queues for that one. */
void growth_note_full_host(struct shard *shard, struct host *host);
