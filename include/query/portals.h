/* portals.h: the shapes that a client's portals run, and those that SQL PREPARE has given a name.
 * Threads: the client's worker. */
#pragma once

#include "query/names.h"

/* The client binds a portal to a statement of this shape, or closes it (NULL). */
void names_bind(struct statement_names *names, const char *portal, struct shape *shape);
struct shape *names_portal(const struct statement_names *names, const char *portal);
/* Whether an Execute of this portal continues an earlier one, as every further Execute will. */
bool names_run_portal(struct statement_names *names, const char *portal);
void names_close_portals(struct statement_names *names);
/* Follows a PREPARE, DEALLOCATE or DISCARD that has succeeded. */
void names_follow(struct statement_names *names, struct shape *statement);
/* What an EXECUTE runs, or else the EXECUTE itself. */
struct shape *names_executed(const struct statement_names *names, struct shape *execute);
void names_forget_executable(struct statement_names *names);
