/* timeouts.h: the periodic look at a worker's connections, and closing them by force. Threads: that worker. */
#pragma once

struct shard;
struct worker;

/* Applies the timeouts, and what a pause, a reload or a shutdown means for each connection. */
void worker_review(struct worker *worker);
/* Closes every client and server of the shard with this error. */
void shard_kill(struct shard *shard, const char *reason);
/* The process is ending. */
void worker_close_all(struct worker *worker);
