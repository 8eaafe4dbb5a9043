/* balance.h: moves idle servers between the shards of one pool. Only the owner gives a server away.
 * Order is strict within a worker. Between workers it is kept loosely, or nearly every checkout would cross threads.
 * Threads: the shard's worker. */
#pragma once

#include <stdbool.h>

struct shard;

/* Shows the other workers this shard's waiters. */
void balance_publish(struct shard *shard);
/* Whether another worker has waiters. */
bool balance_wanted(const struct shard *shard);
/* Gives one idle server to a worker whose first waiter is clearly older than this shard's. */
void balance_with_older(struct shard *shard);
/* Gives idle servers, which nobody here waits for, to the workers that have waiters, and answers those that asked. */
void balance_surplus(struct shard *shard);
/* Asks the workers that have idle servers for `needed` of them. Returns how many may come. */
int balance_ask(struct shard *shard, int needed);
