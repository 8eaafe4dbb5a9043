#include "relay/release.h"

#include "catalog/watch.h"
#include "link/input.h"
#include "link/link.h"
#include "link/send.h"
#include "link/server_vacancy.h"
#include "prepared/prepared.h"
#include "query/portals.h"
#include "relay/batch.h"
#include "rewrite/rewrite.h"
#include "sequences/sequences.h"
#include "session/session.h"
#include "wire/statement.h"

/* Finds out whether a failed COPY has left Syncs to be answered; see wire/exchange.h. */
static void send_fence(struct server *server)
{
	send_close(server, 'S', STATEMENT_PREFIX, &errand_ignored);
	send_sync(server, &errand_ignored);
}

/* Whether the greeting, the BEGIN or the request that the server was taken for has yet to reach it. */
static bool is_about_to_attach(const struct client *client)
{
	return client->link == LINK_TAKEN &&
	       (client->query_start ? client->state == CLIENT_GREETING || buf_len(&client->conn.in)
	                            : client->begin == BEGIN_DUE);
}

static bool is_mid_message(const struct client *client)
{
	return client->passing && !client->dropping;
}

static void review(struct client *client, struct request *request)
{
	session_describe(client, request);
	session_review(client, request);
	sequences_review(client, request);
	if (request->reach & (SQL_EFFECT_PREPARED | CATALOG_DYNAMIC))
		prepared_review(client, request);
}

/* Whether some feature has a question for the server before its client may leave it. */
static bool is_being_asked(struct server *server, struct client *client)
{
	bool at_rest = server->exchange.status == 'I';

	return (at_rest && catalog_settle(client, review)) || prepared_survey(client) ||
	       (at_rest && server->sequences && sequences_settle(client));
}

static void settle_client(struct server *server, struct client *client)
{
	const struct exchange *x = &server->exchange;

	if (client->waits & WAIT_REPLIES)
		client_resume(client, WAIT_REPLIES);
	if (client->waits & WAIT_CATALOG || is_mid_message(client) || is_about_to_attach(client) || x->unsynced)
		return;
	if (x->spare) {
		send_fence(server);
		return;
	}
	if (client->front.under_way)
		return;
	client_note_rest(client, x->status);
	if (is_being_asked(server, client) || x->status != 'I' || client->replication)
		return;
	if (client_is_attached(client) && client->shard->settings.pool_mode == POOL_SESSION) {
		names_close_portals(&client->names);
		if (worker_settings()->server_fast_close && server_close_needed(server))
			server_close(server, "database configuration changed", "database configuration changed");
	} else if (!client_is_attached(client) || session_release(client)) {
		client_release_server(client);
	}
	if (client->answered)
		client_check_shutdown(client);
}

void server_settle(struct server *server)
{
	if (server->exchange.count || server->passing)
		return;
	server_end_vacancies(server);
	if (server->cancels)
		server_outwait_cancels(server);
	if (server->state == SERVER_TESTED)
		server_release(server);
	else if (server->client && server->state == SERVER_ACTIVE)
		settle_client(server, server->client);
}

/* Its code may have left statements on the server, so all questions about what it did must have been answered too. */
static bool leaves_server_at_rest(const struct client *client)
{
	const struct server *server = client->server;

	return server->state == SERVER_ACTIVE && !client->replication && !is_mid_message(client) &&
	       !catalog_has_doubts(server) && prepared_is_surveyed(server) &&
	       (exchange_idle(&server->exchange) || (this_worker->rewrites && rewrite_only_proving(server)));
}

void client_withdraw(struct client *client)
{
	if (!client->server)
		client_leave_queue(client);
	else if (client->link == LINK_BATCHED)
		batch_leave(client);
	else if (leaves_server_at_rest(client) && session_abandon(client))
		client_release_server(client);
	else
		client_abandon_server(client);
}
