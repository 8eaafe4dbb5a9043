/* view.h: the reports that SHOW and the JSON API offer. Threads: the control thread. */
#pragma once

#include "admin/command.h"
#include "admin/report.h"
#include "base/error.h"

enum view_flags {
	VIEW_COLLECTS = 1, /* build it from tally_collect's callback */
	VIEW_OF_QUERY = 2, /* a fingerprint narrows it */
	VIEW_ONE_QUERY = 4 /* a fingerprint is required */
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
	X(peer_pools, 0, "") \
	X(clients, 0, "") \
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
	X(queries, VIEW_COLLECTS | VIEW_OF_QUERY, "total_time") \
	X(query_totals, VIEW_COLLECTS, "") \
	X(query_latency, VIEW_COLLECTS | VIEW_OF_QUERY | VIEW_ONE_QUERY, "") \
	X(query_trend, VIEW_COLLECTS | VIEW_OF_QUERY | VIEW_ONE_QUERY, "") \
	X(query_breakdown, VIEW_COLLECTS | VIEW_OF_QUERY, "") \
	X(activity, VIEW_COLLECTS, "") \
	X(rewrites, VIEW_COLLECTS | VIEW_OF_QUERY, "prepared_calls") \
	X(session_totals, 0, "") \
	X(workers, 0, "") \
	X(batches, 0, "")

/* One report in the making. Zero it and set `admin`. */
struct showing {
	struct report report;
	bool admin; /* may see raw query text and secret settings */
	bool narrowed;
	uint64_t fingerprint; /* if narrowed */
	size_t matched;       /* rows before the limit was applied */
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
/* The caller frees the report, whatever the outcome. */
bool view_build(const struct view *view, const struct selection *selection, struct showing *showing,
                struct error *error);

static inline bool showing_wants(const struct showing *showing, uint64_t fingerprint)
{
	return !showing->narrowed || showing->fingerprint == fingerprint;
}
