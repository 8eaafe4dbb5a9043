/* What is collected between a statement with session effects and the end of its transaction. */
#include "session/work.h"

#include <stdlib.h>

struct session_counters session_counters;

struct session_work *work_begin(struct server *server)
{
	struct session_work *work = server->session->work;

	if (!work) {
		work = calloc(1, sizeof(*work));
		if (!work)
			return NULL;
		params_assign(&work->params_before, server->session->params);
		params_assign(&work->reported_before, server->session->reported);
		work->unsure = server->exchange.skipping || server->exchange.status == 'E';
		server->session->work = work;
	}
	if (server->client)
		server->client->session->watching = true;
	return work;
}

static void forget_candidates(struct session_work *work)
{
	struct candidate *candidate = work->candidates;

	HASH_CLEAR(hh, work->candidates);
	for (struct candidate *next; candidate; candidate = next) {
		next = candidate->hh.next;
		free(candidate);
	}
}

void work_end(struct server *server)
{
	struct session_work *work = server->session->work;

	if (!work)
		return;
	forget_candidates(work);
	params_assign(&work->params_before, NULL);
	params_assign(&work->reported_before, NULL);
	free(work);
	server->session->work = NULL;
}

struct candidate *work_find(const struct session_work *work, const char *name)
{
	struct candidate *candidate = NULL;

	HASH_FIND_STR(work->candidates, name, candidate);
	return candidate;
}

struct candidate *work_nominate(struct session_work *work, const char *name, enum candidate_kind kind)
{
	struct candidate *candidate = work_find(work, name);
	size_t len = strlen(name);

	work->asked = false;
	if (candidate) {
		if (kind != CANDIDATE_LOCAL)
			candidate->kind = kind;
		candidate->stated &= kind == CANDIDATE_LOCAL;
		return candidate;
	}
	if (HASH_COUNT(work->candidates) < CANDIDATES_MAX)
		candidate = calloc(1, sizeof(*candidate) + len + 1);
	if (candidate) {
		candidate->kind = kind;
		memcpy(candidate->name, name, len + 1);
		HASH_ADD_KEYPTR(hh, work->candidates, candidate->name, len, candidate);
		if (candidate->hh.tbl)
			return candidate;
		free(candidate);
	}
	work->lost |= kind != CANDIDATE_LOCAL;
	return NULL;
}

void work_see_reply(struct session_work *work, const struct message *message)
{
	if (message->type != 'E' && strcmp(command_tag(message), "ROLLBACK") != 0)
		return;
	work->asked &= work->unsure;
	work->unsure = true;
}

void session_out_of_memory(struct server *server)
{
	server_close(server, "out of memory", "out of memory for session state");
}
