/* cpus.h: how many processors this process can keep busy. Threads: any; it blocks on files. */
#pragma once

/* The least of its affinity mask and the quotas of its control group and that group's ancestors, rounded down, so
 * possibly 0. `root` goes before /proc and /sys, and is "" outside tests. */
unsigned cpus_usable(const char *root);
