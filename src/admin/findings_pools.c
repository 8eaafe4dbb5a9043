/* The findings about a pool and its clients. They are read from SHOW POOLS and SHOW BLOCKERS. */
#include <stdlib.h>

#include "admin/findings.h"
#include "admin/units.h"
#include "stats/groups.h"

enum {
	LONG_IDLE = USEC_PER_SEC,
	LONG_WAIT = USEC_PER_SEC, /* of one client now, or of all in the last minutes */
	MEAN_WAIT = 10 * USEC_PER_MSEC,
};

/* One row of SHOW POOLS, with what the other sources say about it. */
struct pool_state {
	struct query_label label;
	int64_t waiting, longest_wait, busy, open;
	struct trend_point recent;
	bool paused, has_idle_holder;
};

struct pool_states {
	struct pool_state *pools; /* by database and user, as SHOW POOLS has them */
	size_t count;
};

static int64_t number_at(const struct report *report, size_t row, const char *column)
{
	return report_named_cell(report, row, column)->value;
}

static int by_name(const void *left, const void *right)
{
	const struct query_label *a = &((const struct pool_state *)left)->label;
	const struct query_label *b = &((const struct pool_state *)right)->label;
	int order = strcmp(a->database, b->database);

	return order ? order : strcmp(a->user, b->user);
}

static struct pool_state *find_pool(const struct pool_states *states, const char *database, const char *user)
{
	return bsearch(&(struct pool_state){.label = {.database = database, .user = user}}, states->pools,
	               states->count, sizeof *states->pools, by_name);
}

static struct pool_state read_pool(const struct report *pools, size_t row)
{
	struct pool_state pool = {
		.label = {.database = finding_text_at(pools, row, "database"),
	                  .user = finding_text_at(pools, row, "user")},
		.waiting = number_at(pools, row, "cl_waiting"),
		.longest_wait = number_at(pools, row, "maxwait") * USEC_PER_SEC + number_at(pools, row, "maxwait_us"),
		.busy = number_at(pools, row, "sv_active"),
	};

	pool.open = pool.busy + number_at(pools, row, "sv_idle") + number_at(pools, row, "sv_used") +
	            number_at(pools, row, "sv_tested");
	return pool;
}

static void read_recent(const struct pool_states *states, const struct query_group *rows)
{
	struct pool_state *pool = find_pool(states, rows->rows[0]->label.database, rows->rows[0]->label.user);
	usec_t now = clock_read(CLOCK_REALTIME);

	for (size_t i = 0; pool && i < rows->count; i++)
		trend_point_add(&pool->recent, trend_recent_sum(&rows->rows[i]->trend, now));
}

static void report_idle_holder(struct report *report, const struct report *clients, size_t row)
{
	const char *fingerprint = finding_text_at(clients, row, "fingerprint");
	const char *application = finding_text_at(clients, row, "application_name");
	const char *pinned = finding_text_at(clients, row, "pinned");
	const char *state = finding_text_at(clients, row, "state");
	struct query_label about = {finding_text_at(clients, row, "database"), finding_text_at(clients, row, "user"),
	                            fingerprint ? strtoull(fingerprint, NULL, 16) : 0,
	                            finding_text_at(clients, row, "query")};
	uint64_t idle = (uint64_t)number_at(clients, row, "idle_time");
	int64_t id = number_at(clients, row, "id");

	finding_begin(report, FINDING_idle_holder, &about, idle);
	report_printf(report,
	              "Client %" PRId64 " (%s%s%s:%" PRId64 ", server_pid %" PRId64
	              ") has been %s for %s%s%s, and holds a "
	              "server while %" PRId64 " client(s) wait.",
	              id, application, *application ? " at " : "", finding_text_at(clients, row, "addr"),
	              number_at(clients, row, "port"), number_at(clients, row, "server_pid"), state,
	              short_duration(idle).text, pinned ? ", pinned by " : "", pinned ? pinned : "",
	              number_at(clients, row, "blocks"));
	report_printf(report, "KILL_CLIENT %" PRId64 " frees the server now. %s", id,
	              strcmp(state, "idle") == 0 ? "Have the application disconnect, or give up what pins it."
	                                         : "idle_transaction_timeout would do so by itself.");
}

static void read_client(struct report *report, const struct pool_states *states, const struct report *clients,
                        size_t row)
{
	struct pool_state *pool =
		find_pool(states, finding_text_at(clients, row, "database"), finding_text_at(clients, row, "user"));

	if (!pool)
		return;
	pool->paused |= strcmp(finding_text_at(clients, row, "wait_event"), "pause") == 0;
	if (number_at(clients, row, "idle_time") >= LONG_IDLE && number_at(clients, row, "blocks") &&
	    pool->longest_wait >= MEAN_WAIT) {
		pool->has_idle_holder = true;
		report_idle_holder(report, clients, row);
	}
}

static void find_no_server(struct report *report, const struct pool_state *pool)
{
	if (pool->open || pool->longest_wait < LONG_WAIT)
		return;
	finding_begin(report, FINDING_no_server, &pool->label, (uint64_t)pool->waiting);
	report_printf(report, "%" PRId64 " client(s) have waited for up to %s, and the pool has no server connection.",
	              pool->waiting, short_duration((uint64_t)pool->longest_wait).text);
	report_text(report, pool->paused
	                            ? "The pool is paused: RESUME lets them go on."
	                            : "The log says why server logins fail. If none does, other pools hold all the "
	                              "connections that a limit allows.");
}

static void find_too_small(struct showing *showing, const struct pool_state *pool)
{
	const struct trend_point *recent = &pool->recent;
	bool waits_lately = recent->wait_time >= LONG_WAIT && recent->wait_time >= recent->calls * MEAN_WAIT &&
	                    recent->wait_time * 2 >= recent->total_time;
	struct pool_settings settings;
	struct buf finding = {0};

	if (pool->paused || pool->has_idle_holder || (!waits_lately && pool->longest_wait < LONG_WAIT))
		return;
	config_resolve(showing->config, pool->label.database, pool->label.user, &settings);
	if (!settings.pool_size || pool->open < settings.pool_size)
		return;
	buf_printf(&finding, "It has all the %d server(s) that it may have, and %" PRId64 " client(s) wait now.",
	           (int)settings.pool_size, pool->waiting);
	if (waits_lately)
		buf_printf(&finding, " In the last minutes its statements spent %s queued and %s running.",
		           short_duration(recent->wait_time).text, short_duration(recent->total_time).text);
	else
		buf_printf(&finding, " The first has waited for %s.",
		           short_duration((uint64_t)pool->longest_wait).text);
	finding_begin(&showing->report, FINDING_pool_too_small, &pool->label, recent->wait_time);
	report_built_text(&showing->report, &finding);
	report_text(&showing->report,
	            "Raise pool_size if the server has CPU to spare. If not, SHOW TOP_RECENT and SHOW "
	            "BLOCKERS say what keeps the servers busy.");
}

void find_in_pools(struct showing *showing, const struct query_grouping *by_pool)
{
	struct showing pools = {.config = showing->config};
	struct showing clients = {.config = showing->config};

	show_pools(&pools);
	show_blockers(&clients);

	struct pool_states states = {calloc(report_rows(&pools.report) + 1, sizeof *states.pools), 0};
	showing->report.cells.failed |= !states.pools || report_failed(&pools.report) || report_failed(&clients.report);
	if (states.pools) {
		for (; states.count < report_rows(&pools.report); states.count++)
			states.pools[states.count] = read_pool(&pools.report, states.count);
		for (size_t i = 0; i < by_pool->count; i++)
			read_recent(&states, &by_pool->groups[i]);
		for (size_t row = 0; row < report_rows(&clients.report); row++)
			read_client(&showing->report, &states, &clients.report, row);
	}
	for (size_t i = 0; i < states.count; i++) {
		find_no_server(&showing->report, &states.pools[i]);
		find_too_small(showing, &states.pools[i]);
	}
	free(states.pools);
	report_free(&pools.report);
	report_free(&clients.report);
}
