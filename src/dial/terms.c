/* What a login asks of one endpoint: encryption, protocol, password and role, and what it settles for after a refusal.
 */
#include "dial/search.h"
#include "link/server.h"
#include "session/session.h"
#include "wire/build.h"

const char *search_dbname(const struct search *search)
{
	return search->entry->dbname ? search->entry->dbname : search->pool->database->name;
}

static void put_setting(struct buf *out, const char *name, const char *value)
{
	if (value) {
		put_string(out, name);
		put_string(out, value);
	}
}

/* Of two values for a name the server takes the later, so a replication client's own come last. */
void terms_put_settings(struct search *search)
{
	const struct config_database *entry = search->entry;
	const struct server *server = search->server;
	struct buf *out = &search->settings;

	put_setting(out, "database", search_dbname(search));
	put_setting(out, "options", entry->options);
	put_setting(out, "client_encoding", entry->client_encoding);
	put_setting(out, "datestyle", entry->datestyle);
	put_setting(out, "timezone", entry->timezone);
	put_setting(out, "geqo", entry->geqo);
	put_setting(out, "application_name", entry->application_name);
	if (!server || server->replication == REPLICATION_NONE)
		return;
	put_setting(out, "replication", server->replication == REPLICATION_LOGICAL ? "database" : "true");
	if (server->client)
		session_put_startup(server->client, out);
}

static enum encryption encryption_for(const struct search *search)
{
	enum sslmode mode = search->config->settings.server_tls_sslmode;

	if (mode == SSLMODE_PREFER)
		return search->other_encryption ? ENCRYPT_NEVER : ENCRYPT_IF_OFFERED;
	return mode >= SSLMODE_REQUIRE || search->other_encryption ? ENCRYPT_ALWAYS : ENCRYPT_NEVER;
}

static enum session_attrs wanted_role(const struct search *search)
{
	if (search->entry->target_session_attrs != SESSION_ATTRS_PREFER_STANDBY)
		return search->entry->target_session_attrs;
	return search->round == ROUND_ANY_ROLE ? SESSION_ATTRS_ANY : SESSION_ATTRS_STANDBY;
}

static void choose_secret(const struct search *search, struct handshake_terms *terms)
{
	const char *of_host = search_host(search)->password;

	if (search->password.password) {
		terms->secret = search->password.password;
	} else if (of_host && strcmp(terms->user, search->config->settings.url.user) == 0) {
		terms->secret = *of_host ? of_host : NULL;
	} else {
		terms->secret = search->secret.secret;
		terms->pass_through = search->secret.has_keys ? &search->secret.scram : NULL;
	}
}

void terms_fill(struct search *search)
{
	const struct settings *settings = &search->config->settings;
	const struct server *server = search->server;
	struct attempt *attempt = &search->attempt;

	attempt->settings = &search->settings;
	attempt->bind_channel = settings->server_tls_channel_binding != CHANNEL_BINDING_DISABLE;
	attempt->must_send_certificate = settings->url.must_send_certificate;
	attempt->transport.conn = search->conn;
	attempt->transport.tls = search->tls;
	attempt->transport.host = search_host(search)->name;
	attempt->transport.encryption = encryption_for(search);
	attempt->handshake.terms = (struct handshake_terms){
		.user = search->pool->user->name,
		.connect_query = server ? search->entry->connect_query : NULL,
		.binding_required = settings->server_tls_channel_binding == CHANNEL_BINDING_REQUIRE,
		.refused_auth = settings->url.refused_auth,
		.no_sql = server && server->replication == REPLICATION_PHYSICAL,
		.wanted = wanted_role(search),
		.minor = search->without_3_2 || settings->url.only_3_0 ? 0 : HANDSHAKE_MINOR_NEWEST,
		.minor_required = settings->url.needs_3_2,
	};
	choose_secret(search, &attempt->handshake.terms);
}

/* `allow` goes on to TLS, and a URL's `prefer` to no TLS. A wrong password is not sent a second time. */
static bool other_encryption_may_do(const struct search *search)
{
	const struct settings *settings = &search->config->settings;
	const struct attempt *attempt = &search->attempt;
	bool no_hba_rule = strcmp(attempt->handshake.sqlstate, "28000") == 0 && !attempt->handshake.challenged &&
	                   attempt->handshake.phase < PHASE_AUTHENTICATED;

	if (search->other_encryption || attempt->transport.endpoint.any.sa_family == AF_UNIX)
		return false;
	if (settings->server_tls_sslmode == SSLMODE_ALLOW)
		return no_hba_rule;
	return settings->server_tls_sslmode == SSLMODE_PREFER && settings->url.user &&
	       !settings->url.must_send_certificate &&
	       (attempt->transport.untrusted || (no_hba_rule && search->conn->ssl));
}

/* Programs that refuse a newer protocol agree on no SQLSTATE, and some just close. */
static bool older_protocol_may_do(const struct attempt *attempt)
{
	const struct handshake *handshake = &attempt->handshake;
	const char *sqlstate = handshake->sqlstate;

	return attempt->started && handshake->phase == PHASE_STARTUP_SENT && handshake->terms.minor &&
	       !handshake->terms.minor_required && !handshake->negotiated && strncmp(sqlstate, "28", 2) != 0 &&
	       strncmp(sqlstate, "57", 2) != 0 && strncmp(sqlstate, "53", 2) != 0;
}

bool terms_relax(struct search *search)
{
	if (other_encryption_may_do(search))
		search->other_encryption = true;
	else if (older_protocol_may_do(&search->attempt))
		search->without_3_2 = true;
	else
		return false;
	return true;
}
