/* The reports with one row for each connection. The rows are made on the connections' workers. */
#include "admin/connections.h"
#include "admin/view.h"
#include "net/tls.h"
#include "pool/worker.h"
#include "prepared/prepared.h"
#include "session/session.h"
#include "wire/statement.h"

/* Clients choose these names, and each makes a series in /metrics. */
enum { APPLICATIONS_MAX = 16 };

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

static void add_socket(const struct listing *listing, const struct socket_row *row)
{
	static const char *const replication_names[] = {"none", "logical", "physical"};
	struct report *report = listing->report;
	const struct conn *conn = row->conn;
	struct address local = {0};
	char tls[TLS_TEXT_MAX];

	if (listing->detail == BUSY_ONLY && !row->passing && !buf_len(&conn->in) && !buf_len(&conn->out))
		return;
	if (conn->tunnelled)
		local = conn->tunnelled->local;
	else
		address_of_socket(&local, conn->fd);
	report_text(report, row->type);
	report_text(report, row->user);
	report_text(report, row->database);
	report_text(report, replication_names[row->replication]);
	report_text(report, row->state);
	report_address(report, row->address);
	report_address(report, &local);
	report_moment(report, clock_to_wall(row->connect_time));
	report_moment(report, clock_to_wall(row->request_time ? row->request_time : row->connect_time));
	REPORT_NUMBERS(report, row->wait / USEC_PER_SEC, row->wait % USEC_PER_SEC, row->close_needed);
	report_printf(report, "%p", row->self);
	if (row->partner)
		report_printf(report, "%p", row->partner);
	else
		report_text(report, "");
	report_number(report, row->remote_pid);
	report_text(report,
	            conn->tunnelled ? conn->tunnelled->tls : tls_describe(conn->handshaking ? NULL : conn->ssl, tls));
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
		[SHOWN_ACTIVE] = {"active", "sv_active"}, [SHOWN_BEING_CANCELED] = {"being_canceled", "sv_active"},
		[SHOWN_IDLE] = {"idle", "sv_idle"},       [SHOWN_USED] = {"used", "sv_used"},
		[SHOWN_TESTED] = {"tested", "sv_tested"}, [SHOWN_LOGIN] = {"new", "sv_login"},
	};
	const struct listing *listing = arg;
	enum shown_state state = server_shown_state(server);

	if (state == SHOWN_GONE)
		return;
	add_socket(listing, &(struct socket_row){
				    .type = "S",
				    .user = server->shard->pool->user->name,
				    .database = server->shard->pool->database->name,
				    .state = state_names[state][listing->detail != BRIEF],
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
		visit_clients_in_turns(add_client, &listing);
	if (servers)
		visit_servers(add_server, &listing);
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

static void add_application(struct client *client, void *report)
{
	if (client->state == CLIENT_LOGIN)
		return;
	report_text(report, client->database->name);
	report_text(report, client->user->name);
	report_text(report, client_state_name(client, BRIEF));
	report_text(report, session_application_name(client));
}

/* In how many of their first columns two rows agree. */
static size_t columns_alike(const struct report *report, size_t a, size_t b)
{
	size_t column = 0;

	while (column < report_width(report) && strcmp(report_cell_text(report, report_cell(report, a, column)),
	                                               report_cell_text(report, report_cell(report, b, column))) == 0)
		column++;
	return column;
}

void show_applications(struct showing *showing)
{
	enum { NAME = 3 };
	struct report *report = &showing->report;
	struct report clients = {0};
	size_t names = 0; /* so far, for this database, user and state */

	report_columns(&clients, COLUMN_TEXT, "database user state application_name");
	visit_clients_in_turns(add_application, &clients);
	for (size_t column = report_width(&clients); column--;)
		report_sort(&clients, column, false);
	report_columns(report, COLUMN_TEXT, "database user state application_name");
	report_columns(report, COLUMN_INT4, "clients");
	for (size_t first = 0, end; first < report_rows(&clients); first = end) {
		names = first && columns_alike(&clients, first - 1, first) >= NAME ? names + 1 : 1;

		bool named = names <= APPLICATIONS_MAX;
		for (end = first;
		     end < report_rows(&clients) && columns_alike(&clients, first, end) >= NAME + (size_t)named;)
			end++;
		for (size_t column = 0; column < NAME + (size_t)named; column++)
			report_copy(report, &clients, report_cell(&clients, first, column));
		if (!named)
			report_text(report, OVERFLOW_QUERY);
		report_number(report, (int64_t)(end - first));
	}
	report->cells.failed |= report_failed(&clients);
	report_free(&clients);
}
