#include "link/server_host.h"

#include "link/server.h"
#include "pool/host.h"
#include "pool/slots.h"

#define SQLSTATE_TOO_MANY_CONNECTIONS "53300"

static void note_full(struct server *server, struct host *host)
{
	if (!server->full_host)
		server->full_host = host_hold(host);
}

bool server_host_enter(struct server *server, const struct config_host *named)
{
	struct host *host = host_get(named);
	bool entered = host && slots_move(&server->pooled, host);

	if (!entered)
		note_full(server, host);
	host_drop(host);
	return entered;
}

/* Each of PostgreSQL's limits has the same SQLSTATE, and its text may be translated. */
static enum quota_kind limit_checked_by(const char *routine)
{
	if (strcmp(routine, "InitializeSessionUserId") == 0)
		return QUOTA_USER;
	return strcmp(routine, "CheckMyDatabase") == 0 ? QUOTA_DATABASE : QUOTA_HOST;
}

void server_host_failed(struct server *server, const char *sqlstate, const char *routine, const char *text)
{
	struct host *host = slots_host(&server->pooled);
	enum quota_kind kind = limit_checked_by(routine);

	if (!host)
		return;
	host_note_failure(host, text);
	if (server->replication || strcmp(sqlstate, SQLSTATE_TOO_MANY_CONNECTIONS) != 0 ||
	    !slots_refused(&server->pooled, kind))
		return;
	server_log(server, LEVEL_WARNING, "server is full, so clients will queue: %s", text);
	note_full(server, host);
}

void server_host_role(struct server *server, bool standby)
{
	struct host *host = slots_host(&server->pooled);

	if (host)
		host->role = standby ? HOST_ROLE_STANDBY : HOST_ROLE_PRIMARY;
}
