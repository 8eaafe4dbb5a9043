#include "dial/probe.h"

#include "dial/dial.h"
#include "dial/origin.h"
#include "dial/search.h"
#include "link/server.h"

#include <sys/param.h>

struct probe {
	struct search search;
	struct conn conn;
	struct task freeing;
	struct probe *next;
};

static _Thread_local struct probe *probes;

static void free_probe(struct task *task)
{
	struct probe *probe = container_of(task, struct probe, freeing);

	conn_destroy(&probe->conn);
	free(probe);
}

/* A login that succeeded has told the pool's host memory, which is all that a probe is for. */
static void end_probe(struct search *search, bool found)
{
	struct probe *probe = container_of(search, struct probe, search), **link = &probes;

	(void)found;
	while (*link != probe)
		link = &(*link)->next;
	*link = probe->next;
	search_hang_up(search);
	search_clear(search);
	hosts_end_probe(search->pool, search->generation);
	pool_drop(search->pool);
	loop_defer_last(this_loop, &probe->freeing);
}

void probe_if_due(const struct server *server)
{
	static const struct conn_ops none;
	struct pool *pool = server->shard->pool;
	usec_t interval = MIN(MAX(worker_settings()->server_login_retry, PROBE_INTERVAL_MIN), PROBE_INTERVAL_MAX);

	if (this_worker->closing || shard_paused(server->shard) || worker_now() - server->connect_time < interval ||
	    !hosts_begin_probe(pool, server->generation, interval))
		return;

	struct probe *probe = calloc(1, sizeof *probe);
	if (!probe) {
		hosts_end_probe(pool, server->generation);
		return;
	}
	conn_init(&probe->conn, &none);
	list_init(&probe->freeing.link);
	probe->freeing.run = free_probe;
	probe->search.pool = pool_hold(pool);
	probe->search.generation = server->generation;
	probe->search.conn = &probe->conn;
	probe->search.to_beat = (struct ranked_endpoint){server->origin->endpoint, server->origin->rank};
	probe->search.ended = end_probe;
	probe->next = probes;
	probes = probe;
	search_start(&probe->search);
}

void dial_worker_stop(void)
{
	while (probes)
		end_probe(&probes->search, false);
}
