/* The reports with one row for each connection. The rows are made on the connections' workers. */
#include "admin/census.h"
#include "admin/view.h"
#include "link/input.h"
#include "net/tls.h"
#include "pool/worker.h"
#include "prepared/prepared.h"
#include "relay/proxy.h"
#include "session/session.h"
#include "stats/table.h"
#include "tally/activity.h"
#include "wire/statement.h"

enum detail { BRIEF, WITH_BUFFERS, BUSY_ONLY };

struct listing {
	struct report *report;
	enum detail detail;
};

/* What clients and servers have in common. */
struct socket_row {
	const char *type, *user, *database, *state, *application_name;
	const void *self, *partner;
	const struct conn *conn;
	const struct address *address;
	enum replication replication;
	usec_t connect_time, request_time, wait;
	bool close_needed;
	uint32_t remote_pid, prepared_statements, passing;
	uint64_t id;
};

static void add_address(struct report *report, const struct address *address)
{
	char host[ADDRESS_TEXT];

	report_text(report, address->any.sa_family ? address_host(address, host) : "");
	report_number(report, address_is_unix(address) ? worker_settings()->listen_port : address_port(address));
}

static void add_socket(const struct listing *listing, const struct socket_row *row)
{
	static const char *const replication_names[] = {"none", "logical", "physical"};
	struct report *report = listing->report;
	const struct conn *conn = row->conn;
	struct address local = {0};
	char tls[TLS_TEXT_MAX];

	if (listing->detail == BUSY_ONLY && !row->passing && !buf_len(&conn->in) && !buf_len(&conn->out))
		return;
	address_of_socket(&local, conn->fd);
	report_text(report, row->type);
	report_text(report, row->user);
	report_text(report, row->database);
	report_text(report, replication_names[row->replication]);
	report_text(report, row->state);
	add_address(report, row->address);
	add_address(report, &local);
	report_moment(report, clock_to_wall(row->connect_time));
	report_moment(report, clock_to_wall(row->request_time ? row->request_time : row->connect_time));
	REPORT_NUMBERS(report, row->wait / USEC_PER_SEC, row->wait % USEC_PER_SEC, row->close_needed);
	report_printf(report, "%p", row->self);
	if (row->partner)
		report_printf(report, "%p", row->partner);
	else
		report_text(report, "");
	report_number(report, row->remote_pid);
	report_text(report, tls_describe(conn->handshaking ? NULL : conn->ssl, tls));
	report_text(report, row->application_name);
	REPORT_NUMBERS(report, row->prepared_statements, row->id);
	if (listing->detail != BRIEF)
		REPORT_NUMBERS(report, conn->in.tail, conn->in.head, row->passing, conn->out.head, 0,
		               buf_len(&conn->in), buf_len(&conn->out));
}

static usec_t time_queued(const struct client *client)
{
	return client->link == LINK_QUEUED ? clock_now() - client->waiter.since : 0;
}

static const char *client_state_name(const struct client *client, enum detail detail)
{
	if (client->state == CLIENT_LOGIN)
		return "cl_login";
	if (client->link == LINK_QUEUED)
		return detail == BRIEF ? "waiting" : "cl_waiting";
	if (detail == BRIEF)
		return client->server || client->begin ? "active" : "idle";
	return "cl_active";
}

static void add_client(struct client *client, void *arg)
{
	const struct listing *listing = arg;

	if (client->state == CLIENT_LOGIN && listing->detail == BRIEF)
		return;
	add_socket(listing,
	           &(struct socket_row){
			   .type = "C",
			   .user = client->user ? client->user->name : "(nouser)",
			   .database = client->database ? client->database->name : "(nodb)",
			   .state = client_state_name(client, listing->detail),
			   .application_name = session_application_name(client),
			   .self = client,
			   .partner = client->server,
			   .conn = &client->conn,
			   .address = &client->address,
			   .replication = client->replication,
			   .connect_time = client->connect_time,
			   .request_time = client->request_time,
			   .wait = time_queued(client),
			   .remote_pid = address_is_unix(&client->address) ? (uint32_t)client->address.local.pid : 0,
			   .prepared_statements = names_count(&client->names),
			   .passing = client->passing,
			   .id = client->id,
		   });
}

static void add_server(struct server *server, void *arg)
{
	static const char *const state_names[][2] = {
		[STANDING_ACTIVE] = {"active", "sv_active"},
		[STANDING_BEING_CANCELED] = {"being_canceled", "sv_active"},
		[STANDING_IDLE] = {"idle", "sv_idle"},
		[STANDING_USED] = {"used", "sv_used"},
		[STANDING_TESTED] = {"tested", "sv_tested"},
		[STANDING_LOGIN] = {"new", "sv_login"},
	};
	const struct listing *listing = arg;
	enum server_standing standing = server_standing(server);

	if (standing == STANDING_GONE)
		return;
	add_socket(listing, &(struct socket_row){
				    .type = "S",
				    .user = server->shard->pool->user->name,
				    .database = server->shard->pool->database->name,
				    .state = state_names[standing][listing->detail != BRIEF],
				    .application_name = session_server_application_name(server),
				    .self = server,
				    .partner = server->client,
				    .conn = &server->conn,
				    .address = &server->address,
				    .replication = server->replication,
				    .connect_time = server->connect_time,
				    .request_time = server->pooled.last_used,
				    .close_needed = server_close_needed(server),
				    .remote_pid = server->backend_pid,
				    .prepared_statements = prepared_cache(server)->count,
				    .passing = server->passing,
				    .id = server->id,
			    });
}

static void list_sockets(struct report *report, enum detail detail, bool clients, bool servers)
{
	struct listing listing = {report, detail};

	report_columns(report, COLUMN_TEXT, "type user database replication state addr");
	report_columns(report, COLUMN_INT4, "port");
	report_columns(report, COLUMN_TEXT, "local_addr");
	report_columns(report, COLUMN_INT4, "local_port");
	report_columns(report, COLUMN_TEXT, "connect_time request_time");
	report_columns(report, COLUMN_INT4, "wait wait_us close_needed");
	report_columns(report, COLUMN_TEXT, "ptr link");
	report_columns(report, COLUMN_INT4, "remote_pid");
	report_columns(report, COLUMN_TEXT, "tls application_name");
	report_columns(report, COLUMN_INT4, "prepared_statements id");
	if (detail != BRIEF)
		report_columns(report, COLUMN_INT4,
		               "recv_pos pkt_pos pkt_remain send_pos send_remain pkt_avail send_avail");
	if (clients)
		census_clients(add_client, &listing);
	if (servers)
		census_servers(add_server, &listing);
	for (const char *const *key = (const char *const[]){"id", "user", "database", NULL}; *key; key++)
		report_sort(report, (size_t)report_find(report, *key), false);
}

void show_clients(struct showing *showing)
{
	list_sockets(&showing->report, BRIEF, true, false);
}

void show_servers(struct showing *showing)
{
	list_sockets(&showing->report, BRIEF, false, true);
}

void show_sockets(struct showing *showing)
{
	list_sockets(&showing->report, WITH_BUFFERS, true, true);
}

void show_active_sockets(struct showing *showing)
{
	list_sockets(&showing->report, BUSY_ONLY, true, true);
}

static const char *activity_state(const struct client *client)
{
	const struct server *server = client->server;

	if (client->link == LINK_QUEUED)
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
	add_age(report, client->xact_start);
	REPORT_NUMBERS(report, activity.subxacts, activity.subxact_overflow);
	report_text(report, session_pin_reason(client));
	add_age(report, client->link == LINK_QUEUED ? client->waiter.since : 0);
	add_address(report, &client->address);
	if (client->server)
		report_number(report, client->server->backend_pid);
	else
		report_null(report);
}

void show_activity(struct showing *showing)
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
	census_clients(add_activity, showing);
	report_sort(report, 0, false);
}
