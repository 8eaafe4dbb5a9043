/* CANCEL QUERY. */
#include "cancel/cancel.h"
#include "link/server.h"
#include "query/analyser.h"
#include "rules/match.h"
#include "rules/rules.h"

struct hunt {
	struct analysis_wait analysis;
	uint64_t fingerprint;
	usec_t began;
	bool found, unknown;
};

static void compare(void *context, uint64_t fingerprint)
{
	struct hunt *hunt = context;

	hunt->found |= fingerprint == hunt->fingerprint;
}

/* In a pipeline, a cancel would strike the oldest. */
static struct shape *statement_of(const struct client *client)
{
	const struct server *server = client->link == LINK_ATTACHED ? client->server : NULL;

	for (uint32_t i = 0; server && i < server->exchange.count; i++) {
		const struct owed *owed = exchange_at(&server->exchange, i);

		if (owed->shape && (owed->request == 'Q' || owed->request == 'E'))
			return owed->shape;
	}
	return client->statement;
}

static bool cancel_if_wanted(struct hunt *hunt, struct client *client)
{
	if (client->is_console || !client->query_start || client->query_start > hunt->began || !statement_of(client))
		return false;
	hunt->found = false;
	hunt->unknown |= !each_fingerprint(client, statement_of(client), compare, hunt);

	struct server *server = hunt->found ? client_cancel(client) : NULL;
	if (server)
		cancel_server(server);
	return hunt->found;
}

static unsigned cancel_all(struct hunt *hunt)
{
	unsigned count = 0;

	list_each(shard, &this_worker->shards) {
		list_each_safe(node, &container_of(shard, struct shard, link)->clients)
			count += cancel_if_wanted(hunt, container_of(node, struct client, node));
	}
	return count;
}

static void on_analysed(struct analysis_wait *analysis)
{
	struct hunt *hunt = container_of(analysis, struct hunt, analysis);

	cancel_all(hunt);
	free(hunt);
}

unsigned rules_cancel_query(uint64_t fingerprint)
{
	struct hunt hunt = {.analysis.ready = on_analysed, .fingerprint = fingerprint, .began = worker_now()};
	unsigned count = cancel_all(&hunt);
	struct hunt *later = hunt.unknown ? malloc(sizeof *later) : NULL;

	if (later) {
		*later = hunt;
		analyser_await_queued(&later->analysis);
	}
	return count;
}
