/* origin.c: retires servers whose host is no longer what it was chosen for. */
#include "dial/origin.h"

#include "dial/dial.h"
#include "dial/hosts.h"
#include "dial/probe.h"
#include "dial/writer.h"
#include "link/server.h"
#include "wire/build.h"

/* Each connection hears of a promotion only with its next query, so the first to hear tells the pool. */
void dial_parameter(struct server *server, const char *name, const char *value)
{
	const struct origin *origin = server->origin;

	if (!origin || !origin->chosen_as_standby || strcmp(name, "in_hot_standby") != 0 || strcmp(value, "off") != 0)
		return;
	hosts_promoted(server->shard->pool, server->generation, origin->index);
}

static const char *reason_to_retire(const struct server *server)
{
	const struct origin *origin = server->origin;
	struct pool *pool = server->shard->pool;

	if (origin->name && dns_withdrawn(origin->name, &origin->address))
		return "its address has left DNS";
	if (origin->chosen_as_standby &&
	    hosts_promoted_at(pool, server->generation, origin->index) > server->connect_time)
		return "its standby has been promoted";
	if (origin->rank && hosts_outranked_at(pool, server->generation, origin->rank) > server->connect_time)
		return "a preferred host is back";
	return NULL;
}

void dial_review(struct server *server)
{
	const struct origin *origin = server->origin;

	if (!origin)
		return;
	if (server_close_needed(server)) {
		/* Even in a transaction: what it writes there would be missing from the host that all others now use.
		 */
		if (origin->chosen_as_writer && writer_has_left(server->shard->pool->database, &origin->endpoint))
			server_close(server, "the database's writes have moved to another host", "writes have moved");
		return;
	}

	const char *reason = reason_to_retire(server);
	if (reason) {
		server_log(server, LEVEL_LOG, "retiring because %s", reason);
		server_retire(server);
	} else if (origin->rank) {
		probe_if_due(server);
	}
}

void dial_put_server(struct buf *out, const struct server *server)
{
	const struct origin *origin = server->origin;

	put_string(out, origin->host);
	put_counted(out, &origin->endpoint.local, origin->endpoint.size);
	put_counted(out, origin->key.bytes, origin->key.len);
	put_u8(out, (uint8_t)origin->index);
	put_u32(out, origin->rank);
	put_u8(out, origin->encrypted);
	put_u8(out, origin->chosen_as_standby);
	put_u8(out, origin->chosen_as_writer);
	put_u16(out, origin->name ? origin->address.family : 0);
	put_counted(out, origin->address.bytes, sizeof origin->address.bytes);
}

void dial_read_server(struct reader *in, struct server *server)
{
	const char *host = read_string(in);
	struct origin *origin = server->origin = calloc(1, sizeof *origin + strlen(host) + 1);

	in->failed |= !origin;
	if (!origin)
		return;
	stpcpy(origin->host, host);
	origin->endpoint.size = (socklen_t)read_counted(in, &origin->endpoint.local, sizeof origin->endpoint.local);
	origin->key.len = read_counted(in, origin->key.bytes, sizeof origin->key.bytes);
	origin->index = read_u8(in);
	origin->rank = read_u32(in);
	origin->encrypted = read_u8(in);
	origin->chosen_as_standby = read_u8(in);
	origin->chosen_as_writer = read_u8(in);
	origin->address.family = read_u16(in);
	read_counted(in, origin->address.bytes, sizeof origin->address.bytes);
	in->failed |= origin->index >= CONFIG_HOSTS_MAX;
	if (origin->address.family && !in->failed)
		origin->name = dns_hold(origin->host);
	server->backend_pid = load_u32(origin->key.bytes);
}

void dial_server_free(struct server *server)
{
	struct origin *origin = server->origin;

	if (!origin)
		return;
	dns_drop(origin->name);
	crypto_wipe(&origin->key, sizeof origin->key);
	free(origin);
	server->origin = NULL;
}
