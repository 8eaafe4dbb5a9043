/* origin.c: retires servers whose host is no longer what it was chosen for. */
#include "dial/origin.h"

#include "dial/hosts.h"
#include "link/server.h"

bool dial_init(struct loop *control, const struct config *config, struct error *error)
{
	return dns_start(control->base, &config->settings, error);
}

void dial_configure(const struct config *config)
{
	dns_configure(&config->settings);
}

void dial_shutdown(void)
{
	dns_stop();
}

/* Each connection hears of a promotion only with its next query, so the first to hear tells the pool. */
void dial_parameter(struct server *server, const char *name, const char *value)
{
	const struct origin *origin = server->origin;

	if (!origin || !origin->chosen_as_standby || strcmp(name, "in_hot_standby") != 0 || strcmp(value, "off") != 0)
		return;
	hosts_promoted(server->shard->pool, server->generation, origin->index);
}

void dial_review(struct server *server)
{
	const struct origin *origin = server->origin;
	const char *reason = NULL;

	if (!origin || server->close_needed)
		return;
	if (origin->name && dns_withdrawn(origin->name, &origin->address))
		reason = "its address has left DNS";
	else if (origin->chosen_as_standby &&
	         hosts_promoted_at(server->shard->pool, server->generation, origin->index) > server->connect_time)
		reason = "its standby has been promoted";
	if (reason) {
		server_log(server, LEVEL_LOG, "retiring because %s", reason);
		server_retire(server);
	}
}

void dial_server_free(struct server *server)
{
	struct origin *origin = server->origin;

	if (!origin)
		return;
	dns_drop(origin->name);
	crypto_wipe(&origin->key, sizeof origin->key);
	free(origin);
	server->origin = NULL;
}
