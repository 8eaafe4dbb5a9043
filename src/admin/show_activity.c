/* SHOW ACTIVITY and SHOW BLOCKERS. The rows are made on the clients' workers. */
#include "admin/connections.h"
#include "admin/view.h"
#include "link/input.h"
#include "pool/workers.h"
#include "session/session.h"
#include "tally/activity.h"

static const char *activity_state(const struct client *client)
{
	const struct server *server = client->server;

	if (client_is_queued(client))
		return "waiting";
	if (server && (server->exchange.count || server->exchange.unsynced))
		return "active";
	if (client_status(client) == 'I')
		return "idle";
	return client_status(client) == 'E' ? "idle in transaction (aborted)" : "idle in transaction";
}

static const char *wait_event(const struct client *client)
{
	const struct server *server = client->server;

	if (client->link == LINK_QUEUED)
		return shard_paused(client->shard) ? "pause" : "pool";
	if (client->waits & WAIT_RULE)
		return "rule";
	if (client->conn.blocked)
		return "client write";
	if (proxy_state.suspended && buf_len(&client->conn.in))
		return "pause";
	if (server && server->conn.blocked)
		return "server";
	return server && server->exchange.count && !server->exchange.copy_wanted && !client->passing ? "server"
	                                                                                             : "client read";
}

static void add_age(struct report *report, usec_t start)
{
	if (start)
		report_number(report, clock_now() - start);
	else
		report_null(report);
}

/* How many clients of its pool are queued for a server, if this one has a server. */
static int clients_blocked(const struct client *client)
{
	int queued = 0;

	for (unsigned i = 0; client->server && !shard_paused(client->shard) && i < proxy_worker_count(); i++) {
		const struct shard *shard = &client->shard->pool->shards[i];

		queued += shard == client->shard ? shard->waiter_count : shard->shown.waiters;
	}
	return queued;
}

static void add_server_times(struct report *report, const struct client *client)
{
	const struct server *server = client->server;
	bool idle = server && !server->exchange.count;
	usec_t answered = idle ? server->pooled.last_used : 0;

	add_age(report, server ? server->taken_at : 0);
	add_age(report, idle && server->taken_at > answered ? server->taken_at : answered);
}

/* A transaction is timed from when it got its server, so that those who hold servers stand out from those who wait. */
static usec_t transaction_start(const struct client *client)
{
	if (!client->server || !client->xact_start)
		return client->begin && client->link == LINK_NONE ? client->xact_start : 0;
	return client->xact_start > client->server->taken_at ? client->xact_start : client->server->taken_at;
}

static void add_activity(struct client *client, void *arg)
{
	struct showing *showing = arg;
	struct report *report = &showing->report;
	struct client_activity activity;

	if (!client->shard || client->is_console)
		return;
	tally_activity(client, &activity);
	report_number(report, (int64_t)client->id);
	report_text(report, client->database->name);
	report_text(report, client->shard->pool->user->name);
	report_text(report, session_application_name(client));
	report_text(report, activity_state(client));
	report_text(report, wait_event(client));
	if (activity.fingerprint)
		report_printf(report, FINGERPRINT_FORMAT, activity.fingerprint);
	else
		report_null(report);
	if (showing->admin && activity.raw)
		report_printf(report, "%.*s", (int)activity.raw_len, activity.raw);
	else
		report_text(report, activity.query);
	add_age(report, client->query_start);
	add_age(report, transaction_start(client));
	REPORT_NUMBERS(report, activity.subxacts, activity.subxact_overflow);
	report_text(report, session_pin_reason(client));
	add_age(report, client->link == LINK_QUEUED ? client->waiter.since
	                : client_is_queued(client)  ? client->query_start
	                                            : 0);
	report_address(report, &client->address);
	if (client->server)
		report_number(report, client->server->backend_pid);
	else
		report_null(report);
	add_server_times(report, client);
	report_number(report, clients_blocked(client));
}

static void list_activity(struct showing *showing, void (*add)(struct client *client, void *showing))
{
	struct report *report = &showing->report;

	report_columns(report, COLUMN_INT8, "id");
	report_columns(report, COLUMN_TEXT, "database user application_name state wait_event fingerprint query");
	report_columns(report, COLUMN_INT8, "query_time xact_time");
	report_columns(report, COLUMN_INT4, "subxacts subxact_overflow");
	report_columns(report, COLUMN_TEXT, "pinned");
	report_columns(report, COLUMN_INT8, "wait_time");
	report_columns(report, COLUMN_TEXT, "addr");
	report_columns(report, COLUMN_INT4, "port server_pid");
	report_columns(report, COLUMN_INT8, "held_time idle_time");
	report_columns(report, COLUMN_INT4, "blocks");
	visit_clients_in_turns(add, showing);
	report_sort(report, 0, false);
}

void show_activity(struct showing *showing)
{
	list_activity(showing, add_activity);
}

static void add_if_blocking_or_blocked(struct client *client, void *showing)
{
	if (client->link == LINK_QUEUED || (client->shard && clients_blocked(client)))
		add_activity(client, showing);
}

void show_blockers(struct showing *showing)
{
	struct report *report = &showing->report;

	list_activity(showing, add_if_blocking_or_blocked);
	/* The last sort decides most, and those who wait have no held_time. */
	report_sort(report, (size_t)report_find(report, "wait_time"), true);
	report_sort(report, (size_t)report_find(report, "held_time"), true);
	report_sort(report, (size_t)report_find(report, "user"), false);
	report_sort(report, (size_t)report_find(report, "database"), false);
}
