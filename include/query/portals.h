/* portals.h: the statement that each of a client's portals runs. It does no I/O. Threads: the client's worker. */
#pragma once

#include "query/names.h"

/* The client binds a portal to this statement, or with NULL to an unknown one, or closes it. Beyond NAMES_MAX portals
 * the oldest is forgotten. False without memory. */
bool names_bind(struct statement_names *names, const char *portal, struct definition *definition);
struct definition *names_portal(const struct statement_names *names, const char *portal);
/* Whether an Execute of this portal continues an earlier one, as every further Execute will. */
bool names_run_portal(struct statement_names *names, const char *portal);
void names_close_portals(struct statement_names *names);
