/* groups.h: sorts rows of the query table into groups that agree in some of database, user and fingerprint, in linear
 * time. Ownership: a grouping borrows the rows. Threads: whichever has the query table. */
#pragma once

#include "stats/table.h"

enum group_key { GROUP_BY_DATABASE = 1, GROUP_BY_USER = 2, GROUP_BY_FINGERPRINT = 4 };

/* Shown for a database, user or query in which the rows of a sum differ. */
#define GROUP_SEVERAL "*"

struct query_group {
	const struct query_row **rows;
	size_t count;
};

struct query_grouping {
	struct query_group *groups; /* in the order of their first rows */
	size_t count;
	const struct query_row **rows;
};

/* `keys` is a set of enum group_key. False without memory; the grouping is then empty. */
bool query_grouping_make(struct query_grouping *grouping, const struct query_row *const *rows, size_t count,
                         unsigned keys);
void query_grouping_free(struct query_grouping *grouping);

/* The label that the rows have in common. Its texts are borrowed from them. */
struct query_label query_group_label(const struct query_group *group);
/* A held row that is the sum of the group, or NULL without memory. */
const struct query_row *query_group_sum(const struct query_group *group);
