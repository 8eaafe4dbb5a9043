#include "admin/census.h"

#include "pool/worker.h"
#include "relay/proxy.h"

struct walk {
	void (*client)(struct client *client, void *arg);
	void (*server)(struct server *server, void *arg);
	void *arg;
};

static void visit_clients(struct list *clients, const struct walk *walk)
{
	list_each_safe(node, clients)
		walk->client(container_of(node, struct client, node), walk->arg);
}

static void walk_clients(struct worker *worker, void *walk)
{
	list_each(node, &worker->shards)
		visit_clients(&container_of(node, struct shard, link)->clients, walk);
	visit_clients(&worker->logins, walk);
}

static void walk_servers(struct worker *worker, void *arg)
{
	const struct walk *walk = arg;

	list_each(shard, &worker->shards) {
		list_each_safe(node, &container_of(shard, struct shard, link)->servers)
			walk->server(container_of(node, struct server, pooled.node), walk->arg);
	}
}

void census_clients(void (*visit)(struct client *client, void *arg), void *arg)
{
	workers_run(walk_clients, &(struct walk){.client = visit, .arg = arg});
}

void census_servers(void (*visit)(struct server *server, void *arg), void *arg)
{
	workers_run(walk_servers, &(struct walk){.server = visit, .arg = arg});
}

enum server_standing server_standing(const struct server *server)
{
	switch (server->state) {
	case SERVER_LOGIN:
		return STANDING_LOGIN;
	case SERVER_IDLE:
		return pooled_needs_check(&server->pooled) ? STANDING_USED : STANDING_IDLE;
	case SERVER_ACTIVE:
		return STANDING_ACTIVE;
	case SERVER_TESTED:
		return STANDING_TESTED;
	case SERVER_BEING_CANCELED:
		return STANDING_BEING_CANCELED;
	default:
		return STANDING_GONE;
	}
}
