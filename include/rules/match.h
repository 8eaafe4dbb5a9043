/* match.h: finds the rules that a request falls under. Threads: the client's worker. */
#pragma once

#include "link/client.h"
#include "rules/book.h"

/* Calls `visit` with the fingerprint of each statement in the shape, and of each that it executes by name. Returns
 * false if some are not known yet; those are then queued for analysis. */
bool each_fingerprint(const struct client *client, struct shape *shape,
                      void (*visit)(void *context, uint64_t fingerprint), void *context);
/* Whether some rule with neither a fingerprint nor a tag matches the client. */
bool match_client(const struct rulebook *book, const struct client *client);
/* Calls `visit` for each rule that matches, perhaps more than once, and returns as each_fingerprint does.
 * `matches_client` is from match_client. */
bool match_request(const struct rulebook *book, const struct client *client, const struct request *request,
                   bool matches_client, void (*visit)(void *context, const struct rule *rule), void *context);
