/* The metrics that repeat a console report. Those named pgbouncer_* are the ones of prometheus-community's
 * pgbouncer_exporter, with its labels. */
#include <stdio.h>
#include <stdlib.h>

#include "admin/exposition.h"
#include "admin/metrics.h"
#include "admin/view.h"
#include "base/list.h"
#include "base/version.h"
#include "pool/workers.h"
#include "rules/book.h"
#include "session/session.h"

struct metric {
	const char *source; /* a column, or NULL for the value 1; in SHOW LISTS, a row */
	const char *name, *help;
};

/* clang-format off */
static const struct metric database_metrics[] = {
	{"pool_size", "pool_size", "Server connections allowed in each pool"},
	{"reserve_pool_size", "reserve_pool", "Further server connections allowed when clients wait"},
	{"max_connections", "max_connections", "Server connections allowed for the database"},
	{"current_connections", "current_connections", "Server connections of the database"},
	{"paused", "paused", "1 if the database is paused"},
	{"disabled", "disabled", "1 if the database is disabled"},
	{0},
};

static const struct metric traffic_metrics[] = {
	{"query_count", "queries_pooled_total", "Queries answered"},
	{"query_time", "queries_duration_seconds_total", "Time spent on queries"},
	{"bytes_received", "received_bytes_total", "Bytes received from clients"},
	{"bytes_sent", "sent_bytes_total", "Bytes sent to clients"},
	{"wait_time", "client_wait_seconds_total", "Time that clients spent queued for a server"},
	{"xact_count", "sql_transactions_pooled_total", "Transactions ended"},
	{"xact_time", "server_in_transaction_seconds_total", "Time spent in transactions, idle or not"},
	{"client_parse_count", "client_parses_total", "Parse messages received from clients"},
	{"server_parse_count", "server_parses_total", "Parse messages sent to servers"},
	{"bind_count", "binds_total", "Bind messages received from clients"},
	{"server_assignment_count", "server_assignments_total", "Times that a client was given a server"},
	{0},
};

static const struct metric pool_metrics[] = {
	{"cl_active", "client_active_connections", "Clients that are not queued"},
	{"cl_waiting", "client_waiting_connections", "Clients queued for a server"},
	{"cl_active_cancel_req", "client_active_cancel_connections", "Cancel requests that were forwarded"},
	{"cl_waiting_cancel_req", "client_waiting_cancel_connections", "Cancel requests not yet forwarded"},
	{"sv_active", "server_active_connections", "Servers linked to a client"},
	{"sv_active_cancel", "server_active_cancel_connections", "Connections that carry a cancel request"},
	{"sv_being_canceled", "server_being_canceled_connections", "Servers held back until a cancel has landed"},
	{"sv_idle", "server_idle_connections", "Servers ready for a client"},
	{"sv_used", "server_used_connections", "Idle servers that must be checked before use"},
	{"sv_tested", "server_testing_connections", "Servers running the reset or check query"},
	{"sv_login", "server_login_connections", "Servers logging in"},
	{"maxwait", "client_maxwait_seconds", "How long the oldest queued client has waited"},
	{0},
};

static const struct metric host_metrics[] = {
	{"connections", "connections", "Server connections to the host"},
	{"login_failures", "login_failures_total", "Attempts to connect and log in that failed"},
	{0},
};

static const struct metric host_role_metrics[] = {
	{NULL, "info", "Always 1. The role is primary, standby or unknown"},
	{0},
};

#define AS_RULE_METRIC(name, help) {#name, #name "_total", help},
static const struct metric rule_metrics[] = {RULE_COUNTERS(AS_RULE_METRIC){0}};

static const struct metric client_metrics[] = {
	{"clients", "connections", "Clients by application and state"},
	{0},
};

static const struct metric worker_metrics[] = {
	{"clients", "clients", "Clients of the worker"},
	{"servers", "servers", "Servers of the worker"},
	{"queries", "queries_total", "Queries answered"},
	{"cpu_time", "cpu_seconds_total", "CPU time of the worker's thread"},
	{"moves", "server_moves_total", "Servers given to another worker"},
	{"batches", "batches_total", "Writes that carried several clients' queries"},
	{"batched_queries", "batched_queries_total", "Queries sent in such writes"},
	{0},
};

#define AS_METRIC(name, help) {#name, #name "_total", help},
static const struct metric session_metrics[] = {SESSION_COUNTERS(AS_METRIC) {0}};

static const struct metric list_metrics[] = {
	{"databases", "pgbouncer_databases", "Databases"},
	{"users", "pgbouncer_users", "Users"},
	{"pools", "pgbouncer_pools", "Pools"},
	{"free_clients", "pgbouncer_free_clients", "Always 0, as there are no free lists"},
	{"used_clients", "pgbouncer_used_clients", "Client connections"},
	{"login_clients", "pgbouncer_login_clients", "Clients logging in"},
	{"free_servers", "pgbouncer_free_servers", "Always 0, as there are no free lists"},
	{"used_servers", "pgbouncer_used_servers", "Server connections"},
	{"dns_names", "pgbouncer_cached_dns_names", "Names in the DNS cache"},
	{"dns_zones", "pgbouncer_cached_dns_zones", "Zones in the DNS cache"},
	{"dns_queries", "pgbouncer_in_flight_dns_queries", "DNS queries under way"},
};

static const struct group {
	void (*show)(struct showing *showing);
	const char *prefix;
	const struct metric *metrics;
	const char *labels[7];
} groups[] = {
	{show_databases, "pgbouncer_databases_", database_metrics,
	 {"name", "host", "port", "database", "force_user", "pool_mode"}},
	/* The exporter has renamed these, and there are dashboards for both names. */
	{show_stats_totals, "pgbouncer_stats_", traffic_metrics, {"database"}},
	{show_stats_totals, "pgbouncer_stats_totals_", traffic_metrics, {"database"}},
	{show_pools, "pgbouncer_pools_", pool_metrics, {"database", "user"}},
	{show_hosts, "pgtally_host_", host_metrics, {"host", "port"}},
	{show_hosts, "pgtally_host_", host_role_metrics, {"host", "port", "role"}},
	{show_applications, "pgbouncer_client_", client_metrics, {"database", "user", "application_name", "state"}},
	{show_rules, "pgtally_rule_", rule_metrics, {"name"}},
	{show_workers, "pgtally_worker_", worker_metrics, {"worker"}},
	{show_session_totals, "pgtally_session_", session_metrics, {0}},
};
/* clang-format on */

static void add_labels(struct buf *labels, const struct report *report, size_t row, const char *const *columns)
{
	for (; *columns; columns++) {
		char room[CELL_TEXT_MAX];
		const char *text = report_cell_shown(report, report_named_cell(report, row, *columns), room);

		expose_label(labels, *columns, text ? text : "");
	}
}

/* `labels` has those of each row. */
static void write_metric(struct buf *out, const char *prefix, const struct metric *metric, const struct report *report,
                         const struct buf *labels)
{
	size_t column = metric->source ? (size_t)report_find(report, metric->source) : 0;
	bool has_remainder = metric->source && strcmp(metric->source, "maxwait") == 0; /* in the next column */
	char name[METRIC_NAME_MAX];

	snprintf(name, sizeof name, "%s%s", prefix, metric->name);
	expose_family(out, name, expose_type(name), metric->help);
	for (size_t row = 0; row < report_rows(report); row++) {
		int64_t value = metric->source ? report_cell(report, row, column)->value : 1;

		if (has_remainder)
			value = value * USEC_PER_SEC + report_cell(report, row, column + 1)->value;
		expose_sample(out, name, &labels[row], (uint64_t)value);
	}
}

static void write_group(struct buf *out, const struct config *config, const struct group *group)
{
	struct showing showing = {.config = config};

	group->show(&showing);

	size_t rows = report_rows(&showing.report);
	struct buf *labels = calloc(rows + 1, sizeof *labels);
	for (size_t row = 0; labels && row < rows; row++)
		add_labels(&labels[row], &showing.report, row, group->labels);
	for (const struct metric *metric = group->metrics; labels && metric->name; metric++)
		write_metric(out, group->prefix, metric, &showing.report, labels);
	for (size_t row = 0; labels && row < rows; row++)
		buf_free(&labels[row]);
	out->failed |= !labels || report_failed(&showing.report);
	free(labels);
	report_free(&showing.report);
}

static void write_lists(struct buf *out, const struct config *config)
{
	struct showing showing = {.config = config};
	const struct report *report = &showing.report;

	show_lists(&showing);
	for (size_t row = 0; row < report_rows(report); row++) {
		for (const struct metric *metric = list_metrics; metric < list_metrics + lengthof(list_metrics);
		     metric++) {
			if (strcmp(metric->source, report_cell_text(report, report_cell(report, row, 0))) == 0)
				expose_single(out, metric->name, metric->help,
				              (uint64_t)report_cell(report, row, 1)->value);
		}
	}
	out->failed |= report_failed(report);
	report_free(&showing.report);
}

static void write_process(struct buf *out, const struct settings *settings)
{
	struct buf labels = {0};

	expose_single(out, "pgbouncer_up", "1, since the pooler itself answers", 1);
	expose_single(out, "pgbouncer_config_max_client_connections", "The max_client_conn setting",
	              (uint64_t)settings->max_client_conn);
	expose_single(out, "pgbouncer_config_max_user_connections", "The max_user_connections setting",
	              (uint64_t)settings->max_user_connections);
	expose_single(out, "pgtally_paused", "1 while the whole process is paused or suspended",
	              proxy_state.paused || proxy_state.suspended);
	expose_family(out, "pgbouncer_version_info", "gauge", "The line of SHOW VERSION");
	expose_label(&labels, "version", VERSION_LINE);
	expose_sample(out, "pgbouncer_version_info", &labels, 1);
	buf_free(&labels);
}

size_t metrics_write(const struct config *config, struct buf *out)
{
	write_process(out, &config->settings);
	write_lists(out, config);
	for (size_t i = 0; i < lengthof(groups); i++)
		write_group(out, config, &groups[i]);
	metrics_write_pools(config, out);
	return metrics_write_queries(config, out);
}
