/* findings.h: what the two halves of SHOW FINDINGS share. doc/statistics.md states the rules.
 * Threads: the report thread. */
#pragma once

#include "admin/view.h"
#include "stats/table.h"

/* X(kind), the most urgent first. */
#define FINDING_KINDS(X) \
	X(no_server) \
	X(idle_holder) \
	X(failing) X(slower) X(new_heavy) X(pool_too_small) X(subxact_overflow) X(n_plus_one) X(rewrite_gain)

#define AS_FINDING_KIND(name) FINDING_##name,
enum finding_kind { FINDING_KINDS(AS_FINDING_KIND) };

/* Starts a row, to which the caller adds two texts: the finding and the advice. `about` has a NULL query if it stands
 * for a pool. Of two findings of a kind, the one with the greater `weight` comes first. */
void finding_begin(struct report *report, enum finding_kind kind, const struct query_label *about, uint64_t weight);
/* The text in a report's column of this name, or NULL. */
const char *finding_text_at(const struct report *report, size_t row, const char *column);

/* findings_pools.c. `by_pool` has the rows of the query table. */
struct query_grouping;
void find_in_pools(struct showing *showing, const struct query_grouping *by_pool);
