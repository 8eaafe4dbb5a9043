#include "admin/wait.h"

#include <event2/event.h>
#include <stdlib.h>

#include "admin/answer.h"
#include "admin/connections.h"
#include "pool/worker.h"
#include "relay/proxy.h"

enum { POLL_USEC = 10000 };

struct wait {
	struct list link;
	struct console_request *request; /* NULL for a signal */
	enum verb verb;
	struct database *database; /* held; NULL for the whole process */
	usec_t since;
	int obstacles; /* counted afresh at each look */
};

static struct list waits = {&waits, &waits};
static struct event *poller;

static struct console_request *wait_end(struct wait *wait)
{
	struct console_request *request = wait->request;

	list_remove(&wait->link);
	database_drop(wait->database);
	free(wait);
	return request;
}

static void count_close_needed(struct server *server, void *arg)
{
	struct wait *wait = arg;

	if (!wait->database || wait->database == server->shard->pool->database)
		wait->obstacles += server_close_needed(server);
}

static void count_unflushed(struct client *client, void *arg)
{
	struct wait *wait = arg;
	const struct server *server = client->server;
	usec_t timeout = worker_settings()->suspend_timeout;

	if (client->is_console || !(client->passing || buf_len(&client->conn.out) ||
	                            (server && (server->passing || buf_len(&server->conn.out)))))
		return;
	if (timeout && clock_now() - wait->since >= timeout)
		client_fatal(client, NULL, "suspend_timeout");
	else
		wait->obstacles++;
}

static bool wait_is_over(struct wait *wait)
{
	wait->obstacles = 0;
	if (wait->verb == VERB_PAUSE)
		wait->obstacles = wait->database ? wait->database->quota.used : proxy_state.servers;
	else if (wait->verb == VERB_SUSPEND)
		visit_clients(count_unflushed, wait);
	else
		visit_servers(count_close_needed, wait);
	return wait->obstacles == 0;
}

static bool was_resumed(const struct wait *wait)
{
	if (wait->verb == VERB_PAUSE)
		return !(wait->database ? wait->database->paused : proxy_state.paused);
	return wait->verb == VERB_SUSPEND && !proxy_state.suspended;
}

void waits_review(void)
{
	list_each_safe(node, &waits) {
		struct wait *wait = container_of(node, struct wait, link);
		const char *word = verb_word(wait->verb);

		if (was_resumed(wait))
			answer_error(wait_end(wait), SQLSTATE_CANCELED, "%s was called off by RESUME", word);
		else if (wait_is_over(wait))
			answer_tag(wait_end(wait), word);
	}
	if (!list_empty(&waits))
		evtimer_add(poller, &(struct timeval){.tv_usec = POLL_USEC});
}

static void on_poll(evutil_socket_t fd, short what, void *arg)
{
	(void)fd;
	(void)what;
	(void)arg;
	waits_review();
}

void wait_begin(struct console_request *request, enum verb verb, struct database *database)
{
	struct wait *wait = malloc(sizeof *wait);

	if (!wait) {
		database_drop(database);
		answer_error(request, NULL, "out of memory");
		return;
	}
	*wait = (struct wait){.request = request, .verb = verb, .database = database, .since = clock_now()};
	list_append(&waits, &wait->link);
	waits_review();
}

bool wait_cancel(uint64_t client_id)
{
	list_each(node, &waits) {
		struct wait *wait = container_of(node, struct wait, link);

		if (!wait->request || wait->request->client_id != client_id)
			continue;

		bool stopped_process = !wait->database && wait->verb != VERB_WAIT_CLOSE;
		answer_error(wait_end(wait), SQLSTATE_CANCELED, "canceling statement due to user request");
		return stopped_process;
	}
	return false;
}

bool waits_pending(void)
{
	return !list_empty(&waits);
}

bool waits_start(struct event_base *base)
{
	poller = evtimer_new(base, on_poll, NULL);
	return poller != NULL;
}

void waits_stop(void)
{
	for (struct list *node; (node = list_pop(&waits));)
		answer_error(wait_end(container_of(node, struct wait, link)), NULL, "pooler is shutting down");
	if (poller)
		event_free(poller);
	poller = NULL;
}
