/* view.h: the reports that SHOW and the JSON API offer. Threads: the report thread, except view_find. */
#pragma once

#include "admin/selection.h"
#include "config/config.h"

enum view_flags {
	VIEW_COLLECTS = 1,  /* build it from tally_collect's callback */
	VIEW_OF_QUERY = 2,  /* a fingerprint narrows it */
	VIEW_ONE_QUERY = 4, /* a fingerprint is required */
	VIEW_SUMS = 8,      /* its items are rows of the query table, which GROUP BY sums */
	VIEW_FOR_ADMINS = 16,
	VIEW_FILLS_LATER = 32, /* its show_ function leads to view_filled, at once or later */
};

/* X(name, flags, the column it is ordered by unless another is asked for) */
#define VIEWS(X) \
	X(config, 0, "") \
	X(databases, 0, "name") \
	X(users, 0, "") \
	X(peers, 0, "") \
	X(state, 0, "") \
	X(version, 0, "") \
	X(pools, 0, "") \
	X(hosts, 0, "") \
	X(rules, 0, "") \
	X(peer_pools, 0, "") \
	X(clients, 0, "") \
	X(applications, 0, "") \
	X(servers, 0, "") \
	X(sockets, 0, "") \
	X(active_sockets, 0, "") \
	X(lists, 0, "") \
	X(mem, 0, "") \
	X(dns_hosts, 0, "") \
	X(dns_zones, 0, "") \
	X(stats, 0, "database") \
	X(stats_totals, 0, "database") \
	X(stats_averages, 0, "database") \
	X(totals, 0, "") \
	X(queries, VIEW_COLLECTS | VIEW_OF_QUERY | VIEW_SUMS, "total_time") \
	X(top, VIEW_COLLECTS | VIEW_OF_QUERY | VIEW_SUMS, "total_time") \
	X(top_recent, VIEW_COLLECTS | VIEW_OF_QUERY | VIEW_SUMS, "recent_total_time") \
	X(findings, VIEW_COLLECTS, "") \
	X(plan, VIEW_COLLECTS | VIEW_OF_QUERY | VIEW_ONE_QUERY | VIEW_FOR_ADMINS | VIEW_FILLS_LATER, "") \
	X(query_totals, VIEW_COLLECTS, "") \
	X(query_latency, VIEW_COLLECTS | VIEW_OF_QUERY | VIEW_ONE_QUERY, "") \
	X(query_trend, VIEW_COLLECTS | VIEW_OF_QUERY | VIEW_ONE_QUERY, "") \
	X(query_breakdown, VIEW_COLLECTS | VIEW_OF_QUERY, "") \
	X(activity, VIEW_COLLECTS, "") \
	X(blockers, VIEW_COLLECTS, "") \
	X(rewrites, VIEW_COLLECTS | VIEW_OF_QUERY, "prepared_calls") \
	X(session_totals, 0, "") \
	X(workers, 0, "") \
	X(batches, 0, "")

/* One report in the making. A show_ function needs only `config` and `admin` to be set in a zeroed one. */
struct showing {
	struct report report;
	const struct config *config;
	bool admin; /* may see raw query text and secret settings */
	bool narrowed;
	uint64_t fingerprint;       /* if narrowed */
	struct selection selection; /* applied after the show_ function, which may change it */
	size_t matched;             /* rows before the limit was applied */

	/* A show_ function may set this, to replace the report after its rows have been chosen. */
	void (*condense)(struct report *report);

	/* For view_build. */
	struct error *error;
	const struct view *view;
	void (*built)(struct showing *showing, bool succeeded);
};

struct view {
	const char *name;
	unsigned flags;
	const char *order_by;
	void (*fill)(struct showing *showing);
};

#define VIEW_AS_PROTOTYPE(name, flags, order_by) void show_##name(struct showing *showing);
VIEWS(VIEW_AS_PROTOTYPE)

/* In any letter case; NULL if there is none. */
const struct view *view_find(const char *name);
/* Set `config`, `admin`, `selection` and `error` first. Calls `built` once, perhaps before returning. The caller frees
 * the report, whatever the outcome. */
void view_build(const struct view *view, struct showing *showing,
                void (*built)(struct showing *showing, bool succeeded));
/* For VIEW_FILLS_LATER. If it has not succeeded, showing->error says why. */
void view_filled(struct showing *showing, bool succeeded);
/* Replaces the rows of a VIEW_SUMS report with their sums. */
bool view_sum_queries(struct report *report, const struct column_names *group_by, struct error *error);

static inline bool showing_wants(const struct showing *showing, uint64_t fingerprint)
{
	return !showing->narrowed || showing->fingerprint == fingerprint;
}
