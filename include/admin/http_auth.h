/* http_auth.h: checks an Authorization header against auth_file, for admin_users and stats_users.
 * Threads: the control thread. A slow comparison runs on a job thread. */
#pragma once

#include <stdbool.h>

enum http_access { ACCESS_DENIED, ACCESS_THROTTLED, ACCESS_STATS, ACCESS_ADMIN };

/* `host` is the peer's address, by which failures are counted. Calls `done` once, perhaps before returning. */
void http_authenticate(const char *header, const char *host, void (*done)(enum http_access access, void *arg),
                       void *arg);
