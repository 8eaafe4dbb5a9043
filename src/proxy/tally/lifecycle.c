/* Starting and stopping, for the process and for each worker. */
#include "proxy/proxy.h"
#include "proxy/tally/state.h"

#include <stdlib.h>

bool tally_worker_start(struct worker *worker)
{
	struct tally_state *state = calloc(1, sizeof(*state));

	if (!state)
		return false;

	struct list *lists[] = {&state->counted,           &state->waiting,          &state->due,
	                        &state->analysing,         &state->readers,          &state->ask.link,
	                        &state->round.settle.link, &state->probation.shapes, &state->proven.shapes};
	for (size_t i = 0; i < lengthof(lists); i++)
		list_init(lists[i]);
	state->ask.run = analyser_ask;
	state->round.settle.run = round_settle;
	worker->tally.state = state;
	return true;
}

void tally_worker_tick(struct worker *worker)
{
	if (!worker->tally.state || worker->tally.state->closing)
		return;
	analyser_tick();
	ledger_tick();
}

void tally_worker_stop(struct worker *worker)
{
	struct tally_state *state = worker->tally.state;

	if (!state)
		return;
	state->closing = true;
	round_settle(&state->round.settle);
	cache_clear();
	list_each(node, &worker->shards)
		tally_shard_free(container_of(node, struct shard, link));
	ledger_post();
	list_remove(&state->ask.link);
	free(state);
	worker->tally.state = NULL;
}

bool tally_init(const struct config *config, struct error *error)
{
	report_init(config);
	return analyser_start(error);
}

static void stop_asking(struct worker *worker, void *unused)
{
	(void)unused;
	worker->tally.state->closing = true;
}

/* By the time this runs, the worker has had the last answers, which were posted before. */
static void release_readers(struct worker *worker, void *unused)
{
	(void)unused;
	analyser_ask(&worker->tally.state->ask);
}

void tally_quiesce(void)
{
	report_close();
	workers_run(stop_asking, NULL);
	analyser_stop();
	workers_run(release_readers, NULL);
}

void tally_shutdown(void)
{
	analyser_stop();
	report_close();
}
