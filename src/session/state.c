/* Makes, reads and frees what clients, servers and pools remember of session state. */
#include <stdlib.h>

#include "session/work.h"

bool session_client_init(struct client *client)
{
	client->session = calloc(1, sizeof *client->session);
	return client->session;
}

bool session_server_init(struct server *server)
{
	server->session = calloc(1, sizeof *server->session);
	return server->session;
}

bool session_pool_init(struct pool *pool)
{
	pool->session = calloc(1, sizeof *pool->session);
	return pool->session;
}

void session_client_free(struct client *client)
{
	struct client_session *session = client->session;

	if (!session)
		return;
	params_assign(&session->params, NULL);
	params_assign(&session->login, NULL);
	params_assign(&session->reported, NULL);
	free(session->login_name);
	free(session);
}

void session_server_free(struct server *server)
{
	struct server_session *session = server->session;

	if (!session)
		return;
	work_end(server);
	server_set_pinned(server, 0);
	params_assign(&session->params, NULL);
	params_assign(&session->reported, NULL);
	params_assign(&session->login, NULL);
	params_assign(&session->defaults, NULL);
	free(session);
}

void session_pool_free(struct pool *pool)
{
	if (pool->session)
		forget_defaults(pool->session);
	free(pool->session);
}

bool session_is_watching(const struct client *client)
{
	return client->session->watching;
}

const struct params *session_settings(const struct client *client)
{
	return client->session->params;
}

const char *session_application_name(const struct client *client)
{
	return client->session->application_name;
}

const char *session_server_application_name(const struct server *server)
{
	return server->session->application_name;
}

const char *session_server_reports(const struct server *server, const char *name)
{
	return params_get(server->session->reported, name);
}

bool session_has_temp_objects(const struct server *server)
{
	return server->session->pinned & SQL_EFFECT_TEMP;
}

bool session_role_in_doubt(const struct server *server)
{
	return server->session->work && work_find(server->session->work, "role");
}
