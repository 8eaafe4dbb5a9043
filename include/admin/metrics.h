/* metrics.h: the body of /metrics. Threads: the report thread, from tally_collect's callback. */
#pragma once

#include "base/buf.h"

struct config;

/* Returns how many of the bytes come before the one metric that has query text, which is last. */
size_t metrics_write(const struct config *config, struct buf *out);
/* Forgets what one scrape remembers for the next. Call once the report thread has ended. */
void metrics_free(void);

/* The parts that metrics_pools.c and metrics_queries.c write. The second returns what metrics_write does. */
void metrics_write_pools(const struct config *config, struct buf *out);
size_t metrics_write_queries(const struct config *config, struct buf *out);
