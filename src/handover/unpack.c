/* Makes clients and servers from the records of pack.c. */
#include "begin/begin.h"
#include "cancel/cancel.h"
#include "console/console.h"
#include "dial/dial.h"
#include "handover/channel.h"
#include "handover/connections.h"
#include "handover/holdings.h"
#include "handover/state.h"
#include "link/link.h"
#include "login/login.h"
#include "pool/host.h"
#include "pool/workers.h"
#include "prepared/transfer.h"
#include "sequences/sequences.h"
#include "session/transfer.h"

static const char unreadable[] = "its state could not be taken over";

/* Both processes have the same monotonic clock. */
static usec_t read_time(struct reader *in)
{
	uint64_t time = read_u64(in);

	return time < (uint64_t)worker_now() ? (usec_t)time : worker_now();
}

static void read_address(struct reader *in, struct address *address)
{
	read_counted(in, address, sizeof *address);
	if (address->any.sa_family != AF_INET && address->any.sa_family != AF_INET6)
		address->any.sa_family = AF_UNIX;
}

static void read_socket(struct reader *in, struct conn *conn)
{
	struct reader input = read_column(in), output = read_column(in);
	const char *tls = read_string(in);
	struct address local = {.any.sa_family = AF_UNIX};

	read_address(in, &local);
	buf_add(&conn->in, input.pos, input.left);
	buf_add(conn_output(conn), output.pos, output.left);
	if (*tls && (conn->tunnelled = malloc(sizeof *conn->tunnelled + strlen(tls) + 1))) {
		conn->tunnelled->local = local;
		stpcpy(conn->tunnelled->tls, tls);
	}
	in->failed |= conn->in.failed || (*tls && !conn->tunnelled);
}

/* It comes last in a record. NULL if it was closed. */
static struct server *read_server(struct reader *in, struct shard *shard, int fd)
{
	struct config_host named = {.name = read_string(in)};

	named.port = read_u16(in);

	struct host *host = *named.name ? host_get(&named) : NULL;
	struct server *server = fd < 0 ? NULL : server_adopt_socket(shard, host, fd);
	host_drop(host);
	if (!server)
		return NULL;

	bool moved = read_u64(in) != config_destination_hash(this_worker->config, shard->pool->database->name);
	bool retired = read_u8(in);
	/* It is older than any RECONNECT or RELOAD that this process has seen. */
	server->generation = 0;
	server->pooled.used = read_u8(in);
	server->connect_time = read_time(in);
	server->pooled.last_used = read_time(in);
	read_address(in, &server->address);
	read_socket(in, &server->conn);
	dial_read_server(in, server);
	session_read_server(in, server);
	sequences_read_server(in, server);
	prepared_read_server(in, server);
	if (!read_done(in)) {
		server_close(server, NULL, unreadable);
		return NULL;
	}
	if (moved || retired)
		server_retire(server);
	if (buf_len(&server->conn.in))
		conn_schedule(&server->conn);
	return server;
}

static bool unpack_server(struct reader *in, struct pool *pool, struct record *record)
{
	struct server *server = read_server(in, shard_get(pool), record_take_fd(record, 0));

	if (server) {
		session_server_adopted(server);
		server_release(server);
	}
	return server;
}

static void read_login(struct reader *in, struct client *client)
{
	client->is_console = client->database->is_console;
	client->is_admin = read_u8(in);
	client->long_key = read_u8(in);
	client->replication = read_u8(in) % (REPLICATION_PHYSICAL + 1);
	client->discarding = read_u8(in);
	client->canceled = read_u8(in);
	client->connect_time = read_time(in);
	client->request_time = read_time(in);
	client->query_start = read_time(in);
	client->xact_start = read_time(in);
	read_address(in, &client->address);
	read_socket(in, &client->conn);
	session_read_client(in, client);
}

static void link_server(struct reader *in, struct client *client, int fd)
{
	struct server *server = read_server(in, client->shard, fd);

	in->failed |= !server;
	if (!server)
		return;
	client->waiter.since = worker_now();
	client_granted(client, server);
	link_attach(client);
	session_server_adopted(server);
}

static void read_greeted(struct reader *in, struct client *client, struct record *record)
{
	/* A replication connection never passes once it has been greeted. */
	in->failed |= client->replication;
	cancel_read_client(in, client);
	if (client->is_console) {
		console_read_client(in, client);
		return;
	}
	prepared_read_client(in, client);
	sequences_read_client(in, client);
	begin_read_client(in, client);
	if (read_u8(in))
		link_server(in, client, record_take_fd(record, 1));
}

static bool unpack_client(struct reader *in, struct pool *pool, struct record *record, struct holdings *holdings)
{
	const char *user = read_string(in);
	uint64_t id = read_u64(in);
	bool greeted = read_u8(in);
	struct client *client =
		in->failed || record->fds[0] < 0 ? NULL : client_adopt_socket(record_take_fd(record, 0), id);

	if (!client)
		return false;
	client->database = database_named(this_worker->config, pool->database->name);
	client->user = user_get(user);
	if (client->database && client->user)
		read_login(in, client);
	if (!client->database || !client->user || in->failed) {
		client_close(client, unreadable);
		return false;
	}

	const char *refusal = greeted ? NULL : login_count_in(client);
	if (refusal) {
		client_fatal(client, NULL, "%s", refusal);
	} else if (!greeted) {
		client_admit(client, pool_hold(pool));
	} else {
		if (!holdings || !holdings_take_client(holdings, client->database, client->user))
			login_count(client->database, client->user, 1);
		client->counted = true;
		client_readmit(client, pool_hold(pool));
		read_greeted(in, client, record);
	}
	if (!read_done(in))
		client_fatal(client, NULL, unreadable);
	return read_done(in);
}

void connection_unpack(struct record *record, struct holdings *holdings)
{
	struct reader in = record_body(record);
	struct pool *pool = state_read_pool_name(&in, this_worker->config);
	bool ok = pool && (record->type == RECORD_CLIENT ? unpack_client(&in, pool, record, holdings)
	                                                 : unpack_server(&in, pool, record));

	if (!ok)
		log_warning("a connection was lost in the hand-over: %s", unreadable);
	pool_drop(pool);
}

struct shares {
	struct list of[WORKERS_MAX];
	struct holdings *holdings;
};

static void unpack_share(struct worker *worker, void *arg)
{
	struct shares *shares = arg;

	list_each(link, &shares->of[worker->index])
		connection_unpack(container_of(link, struct record, link), shares->holdings);
}

void connections_unpack(struct list *records, struct holdings *holdings)
{
	static unsigned turn;
	struct shares shares = {.holdings = holdings};
	unsigned workers = proxy_worker_count();

	if (list_empty(records))
		return;
	for (unsigned i = 0; i < WORKERS_MAX; i++)
		list_init(&shares.of[i]);
	for (struct record *record; (record = record_pop(records));)
		list_append(&shares.of[turn++ % workers], &record->link);
	workers_run(unpack_share, &shares);
	for (unsigned i = 0; i < workers; i++) {
		for (struct record *record; (record = record_pop(&shares.of[i]));)
			record_free(record);
	}
}
