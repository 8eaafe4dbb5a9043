/* traffic.h: the periods over which SHOW STATS takes its averages. Threads: the control thread. */
#pragma once

#include "base/buf.h"
#include "wire/reader.h"

void traffic_start(void);
/* Ends a stats_period and writes its "stats: ..." line. */
void traffic_end_period(char *line, size_t size);
void traffic_stop(void);

/* For a process that takes over: appends what each database has counted since the last call, or `from_start`. */
void traffic_put(struct buf *out, bool from_start);
/* Adds that to the totals. What came `from_start` is left out of the averages. */
void traffic_read(struct reader *in);
