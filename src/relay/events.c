#include "relay/events.h"

#include "begin/begin.h"
#include "cancel/cancel.h"
#include "catalog/watch.h"
#include "console/console.h"
#include "dial/dial.h"
#include "link/link.h"
#include "login/login.h"
#include "prepared/prepared.h"
#include "query/analyser.h"
#include "relay/batch.h"
#include "relay/interrupt.h"
#include "relay/release.h"
#include "relay/reply.h"
#include "relay/request.h"
#include "relay/timeouts.h"
#include "rewrite/rewrite.h"
#include "rules/rules.h"
#include "sequences/sequences.h"
#include "session/session.h"
#include "tally/tally.h"

static void client_admitted(struct client *client)
{
	login_free(client);
	request_admitted(client);
}

static void client_closing(struct client *client)
{
	client_withdraw(client);
	if (client->rules)
		rules_client_closed(client);
	if (client->held_begin)
		begin_client_closed(client);
	if (client->is_console)
		console_client_closed(client);
	cancel_unregister(client);
	login_client_closed(client);
	login_free(client);
}

static void client_freeing(struct client *client)
{
	if (client->rewrite)
		rewrite_client_free(client);
	rules_client_free(client);
	sequences_client_free(client);
	console_client_free(client);
	tally_client_free(client);
	session_client_free(client);
}

static void request_sent(struct client *client, struct owed *owed, const struct request *request)
{
	tally_sent(client, owed, request);
	if (prepared_concerns(request))
		prepared_sent(client, owed, request);
}

static void unlinking(struct client *client)
{
	struct server *server = client->server;

	if (server->client == client) {
		tally_unlink(server);
		session_unlink(client);
	}
	if (client->state == CLIENT_CLOSED) {
		catalog_abandon(server);
		if (server->sequences)
			sequences_end_transaction(server);
	}
	if (this_worker->rewrites)
		rewrite_unlink(client);
}

static bool server_made(struct server *server)
{
	return session_server_init(server) && catalog_server_init(server) && prepared_server_init(server) &&
	       tally_server_init(server) && rewrite_server_init(server);
}

static void server_closing(struct server *server, bool was_shared, const char *client_error)
{
	if (was_shared)
		batch_fail(server, client_error);
	else if (server->client && server->said_fatal)
		client_close(server->client, "%s", client_error);
	else if (server->client)
		client_fatal(server->client, NULL, "%s", client_error);
	reply_abandon_all(server);
}

static void server_freeing(struct server *server)
{
	rewrite_server_free(server);
	tally_server_free(server);
	prepared_server_free(server);
	sequences_server_free(server);
	catalog_server_free(server);
	session_server_free(server);
	dial_server_free(server);
	batch_free(server);
}

static const struct conn_ops client_ops = {.input = request_input, .closed = request_lost, .drained = request_drained};
static const struct conn_ops server_ops = {.input = reply_input, .closed = reply_lost, .drained = reply_drained};

const struct link_events relay_link_events = {
	.client_ops = &client_ops,
	.server_ops = &server_ops,
	.client_made = session_client_init,
	.client_accepted = login_start,
	.asked_database = login_database_name,
	.asked_user = login_user_name,
	.client_admitted = client_admitted,
	.client_canceled = client_interrupt,
	.client_closing = client_closing,
	.client_freeing = client_freeing,
	.server_suits = session_matches,
	.request_sent = request_sent,
	.request_refused = tally_refused,
	.reply_relayed = reply_relay,
	.unlinking = unlinking,
	.server_made = server_made,
	.server_wanted = dial_start,
	.server_ready = session_server_ready,
	.server_reset = session_server_reset,
	.login_aborted = dial_abort,
	.server_closing = server_closing,
	.server_abandoned = cancel_server,
	.server_freeing = server_freeing,
};

static void worker_tick(struct worker *worker)
{
	worker_review(worker);
	rules_worker_tick();
	tally_worker_tick();
}

static void worker_ending(struct worker *worker)
{
	tally_worker_close();
	rules_worker_stop();
	sequences_worker_stop();
	shapes_stop();
	list_each(link, &worker->shards)
		shape_assign(&container_of(link, struct shard, link)->shapes, NULL);
	tally_worker_stop();
}

static bool database_made(struct database *database)
{
	return catalog_database_init(database) && rewrite_database_init(database);
}

static void database_freed(struct database *database)
{
	dial_database_free(database);
	rewrite_database_free(database);
	catalog_database_free(database);
}

static void pool_freed(struct pool *pool)
{
	dial_pool_free(pool);
	session_pool_free(pool);
}

const struct pool_events relay_pool_events = {
	.open = pooled_open,
	.close = pooled_close,
	.check = pooled_check,
	.review = pooled_review,
	.is_reusable = pooled_is_reusable,
	.can_move = pooled_can_move,
	.move = pooled_move,
	.share = batch_start,
	.worker_tick = worker_tick,
	.worker_ending = worker_ending,
	.database_made = database_made,
	.pool_made = session_pool_init,
	.database_freed = database_freed,
	.pool_freed = pool_freed,
};

void shape_freeing(struct shape *shape)
{
	if (shape->tally)
		tally_shape_free(shape);
	if (shape->rewrite)
		rewrite_shape_free(shape);
}
