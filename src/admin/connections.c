#include "admin/connections.h"

#include "pool/workers.h"

/* Each turn walks past all of a worker's clients, so there must not be too many turns. */
enum { CLIENTS_PER_TURN = 1024, TURNS_MAX = 32 };

struct walk {
	void (*client)(struct client *client, void *arg);
	void (*server)(struct server *server, void *arg);
	void *arg;
	unsigned turn, turns;
};

static void walk_list(struct list *clients, const struct walk *walk)
{
	list_each_safe(node, clients) {
		struct client *client = container_of(node, struct client, node);

		if (client->id % walk->turns == walk->turn)
			walk->client(client, walk->arg);
	}
}

static void walk_clients(struct worker *worker, void *walk)
{
	list_each(node, &worker->shards)
		walk_list(&container_of(node, struct shard, link)->clients, walk);
	walk_list(&worker->logins, walk);
}

static void walk_servers(struct worker *worker, void *arg)
{
	const struct walk *walk = arg;

	list_each(shard, &worker->shards) {
		list_each_safe(node, &container_of(shard, struct shard, link)->servers)
			walk->server(container_of(node, struct server, pooled.node), walk->arg);
	}
}

void visit_clients(void (*visit)(struct client *client, void *arg), void *arg)
{
	workers_run(walk_clients, &(struct walk){.client = visit, .arg = arg, .turns = 1});
}

void visit_clients_in_turns(void (*visit)(struct client *client, void *arg), void *arg)
{
	unsigned turns = (unsigned)proxy_state.clients / CLIENTS_PER_TURN + 1;
	struct walk walk = {.client = visit, .arg = arg, .turns = turns < TURNS_MAX ? turns : TURNS_MAX};

	for (; walk.turn < walk.turns; walk.turn++)
		workers_run(walk_clients, &walk);
}

void visit_servers(void (*visit)(struct server *server, void *arg), void *arg)
{
	workers_run(walk_servers, &(struct walk){.server = visit, .arg = arg});
}

enum shown_state server_shown_state(const struct server *server)
{
	switch (server->state) {
	case SERVER_LOGIN:
		return SHOWN_LOGIN;
	case SERVER_IDLE:
		return pooled_needs_check(&server->pooled) ? SHOWN_USED : SHOWN_IDLE;
	case SERVER_ACTIVE:
	case SERVER_SHARED:
		return SHOWN_ACTIVE;
	case SERVER_TESTED:
		return SHOWN_TESTED;
	case SERVER_BEING_CANCELED:
		return SHOWN_BEING_CANCELED;
	default:
		return SHOWN_GONE;
	}
}

void report_address(struct report *report, const struct address *address)
{
	char host[ADDRESS_TEXT];

	report_text(report, address->any.sa_family ? address_host(address, host) : "");
	report_number(report, address_is_unix(address) ? worker_settings()->listen_port : address_port(address));
}
