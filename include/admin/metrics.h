/* metrics.h: the body of /metrics. Threads: the control thread, from tally_collect's callback. */
#pragma once

#include "base/buf.h"

void metrics_write(struct buf *out, bool with_query_text);
/* The part that metrics_queries.c writes. */
void metrics_write_queries(struct buf *out, bool with_query_text);
