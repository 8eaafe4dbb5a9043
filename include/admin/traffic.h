/* traffic.h: the periods over which SHOW STATS takes its averages. Threads: the control thread. */
#pragma once

#include <stddef.h>

void traffic_start(void);
/* Ends a stats_period and writes its "stats: ..." line. */
void traffic_end_period(char *line, size_t size);
void traffic_stop(void);
