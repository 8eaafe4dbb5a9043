/* Starting and stopping, for each worker and each server. */
#include <stdlib.h>

#include "tally/state.h"

bool tally_worker_start(void)
{
	tally_state = calloc(1, sizeof(*tally_state));
	if (!tally_state)
		return false;
	list_init(&tally_state->counted);
	list_init(&tally_state->round.settle.link);
	tally_state->round.settle.run = round_settle;
	return true;
}

void tally_worker_tick(void)
{
	if (!tally_state || tally_state->closing)
		return;
	analyser_tick();
	counts_tick();
}

void tally_worker_close(void)
{
	tally_state->closing = true;
	round_settle(&tally_state->round.settle);
}

void tally_worker_stop(void)
{
	counts_post();
	free(tally_state);
	tally_state = NULL;
}

bool tally_server_init(struct server *server)
{
	server->tally = calloc(1, sizeof *server->tally);
	return server->tally;
}

void tally_server_free(struct server *server)
{
	free(server->tally);
}
