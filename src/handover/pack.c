/* Writes clients and servers into records. unpack.c reads them, in the same order. */
#include "begin/begin.h"
#include "cancel/cancel.h"
#include "console/console.h"
#include "dial/dial.h"
#include "handover/connections.h"
#include "handover/tunnel.h"
#include "net/tls.h"
#include "pool/host.h"
#include "pool/slots.h"
#include "prepared/transfer.h"
#include "sequences/sequences.h"
#include "session/transfer.h"

static void put_address(struct buf *out, const struct address *address)
{
	put_counted(out, address, sizeof *address);
}

/* The output of an encrypted socket stays with its tunnel. */
static void put_socket(struct buf *out, const struct conn *conn)
{
	struct address local = {.any.sa_family = AF_UNIX};
	char tls[TLS_TEXT_MAX];

	put_counted(out, buf_bytes(&conn->in), buf_len(&conn->in));
	put_counted(out, buf_bytes(&conn->out), conn->ssl ? 0 : buf_len(&conn->out));
	put_string(out, conn->tunnelled ? conn->tunnelled->tls : tls_describe(conn->ssl, tls));
	if (conn->ssl)
		address_of_socket(&local, conn->fd);
	put_address(out, conn->tunnelled ? &conn->tunnelled->local : &local);
}

static void put_pool(struct buf *out, const struct pool *pool)
{
	put_string(out, pool->database->name);
	put_string(out, pool->user->name);
}

static void put_server(struct buf *out, const struct server *server)
{
	const struct host *host = slots_host(&server->pooled);

	put_string(out, host ? host->name : "");
	put_u16(out, host ? (uint16_t)host->port : 0);
	put_u64(out, config_destination_hash(this_worker->config, server->shard->pool->database->name));
	put_u8(out, server_close_needed(server));
	put_u8(out, server->pooled.used);
	put_u64(out, (uint64_t)server->connect_time);
	put_u64(out, (uint64_t)server->pooled.last_used);
	put_address(out, &server->address);
	put_socket(out, &server->conn);
	dial_put_server(out, server);
	session_put_server(out, server);
	sequences_put_server(out, server);
	prepared_put_server(out, server);
}

static void put_client(struct buf *out, const struct client *client)
{
	bool greeted = client->state == CLIENT_READY;

	put_string(out, client->user->name);
	put_u64(out, client->id);
	put_u8(out, greeted);
	put_u8(out, client->is_admin);
	put_u8(out, client->long_key);
	put_u8(out, client->replication);
	put_u8(out, client->discarding);
	put_u8(out, client->canceled);
	put_u64(out, (uint64_t)client->connect_time);
	put_u64(out, (uint64_t)client->request_time);
	put_u64(out, (uint64_t)client->query_start);
	put_u64(out, (uint64_t)client->xact_start);
	put_address(out, &client->address);
	put_socket(out, &client->conn);
	session_put_client(out, client);
	if (!greeted)
		return;
	cancel_put_client(out, client);
	if (client->is_console) {
		console_put_client(out, client);
		return;
	}
	prepared_put_client(out, client);
	sequences_put_client(out, client);
	begin_put_client(out, client);
	put_u8(out, client->server != NULL);
	if (client->server)
		put_server(out, client->server);
}

/* Takes the record. `conns` ends early with a NULL. */
static struct record *take_sockets(struct record *record, struct conn *conns[RECORD_FDS_MAX])
{
	struct tunnel *tunnels[RECORD_FDS_MAX] = {NULL};
	bool ok = !record->body.failed;

	for (size_t i = 0; ok && i < RECORD_FDS_MAX && conns[i]; i++)
		ok = !conns[i]->ssl || (tunnels[i] = tunnel_new(&record->fds[i]));
	for (size_t i = 0; i < RECORD_FDS_MAX && conns[i]; i++) {
		if (!ok)
			tunnel_close(tunnels[i]);
		else if (tunnels[i])
			tunnel_start(tunnels[i], conns[i]);
		else
			record->fds[i] = conn_give_up(conns[i]);
	}
	if (ok)
		return record;
	record_free(record);
	return NULL;
}

struct record *client_pack(struct client *client)
{
	struct record *record = record_new(RECORD_CLIENT);

	if (!record)
		return NULL;
	put_pool(&record->body, client->shard->pool);
	put_client(&record->body, client);
	return take_sockets(record, (struct conn *[]){&client->conn, client->server ? &client->server->conn : NULL});
}

struct record *server_pack(struct server *server)
{
	struct record *record = record_new(RECORD_SERVER);

	if (!record)
		return NULL;
	put_pool(&record->body, server->shard->pool);
	put_server(&record->body, server);
	return take_sockets(record, (struct conn *[]){&server->conn, NULL});
}
