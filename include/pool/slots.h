/* slots.h: the limits on server connections, exact for the process.
 * A slot is a place in the pool's, the database's and the user's count at once. It is reserved before connecting and
 * returned when the backend has gone. A shard that is stopped by a database or user limit is starved: it joins one
 * queue, and returned slots go to that queue first. Threads: the shard's worker. */
#pragma once

#include <stdbool.h>

struct shard;

/* `pool_limit` 0 is no limit. With `insist`, a starved shard queues and asks another pool to close a server. */
bool slots_reserve(struct shard *shard, int pool_limit, bool insist);
void slots_return(struct shard *shard);
/* Leaves the queue of starved shards. */
void slots_stop_waiting(struct shard *shard);
bool slots_anyone_starved(void);
