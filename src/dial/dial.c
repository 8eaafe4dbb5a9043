/* dial.c: tries a database's hosts and their addresses until a login succeeds.
 * A login makes up to three rounds of the list. In the first, an endpoint that stays silent for PATIENCE is passed
 * over while others remain. The second gives such hosts the whole of server_connect_timeout. The third is for
 * prefer-standby, and takes any host that was refused only for its role. */
#include "dial/dial.h"

#include "dial/attempt.h"
#include "dial/hosts.h"
#include "dial/origin.h"
#include "link/server.h"
#include "net/tls.h"
#include "pool/worker.h"
#include "session/session.h"
#include "wire/build.h"

#include <event2/event.h>

#define PATIENCE (2 * USEC_PER_SEC)

enum round { ROUND_QUICK, ROUND_PATIENT, ROUND_ANY_ROLE, ROUNDS };

struct dial {
	struct server *server;
	const struct config *config; /* held, as is `tls` */
	struct tls_contexts *tls;
	const struct config_database *entry;
	struct server_secret secret;
	struct buf settings;

	struct host_order order;
	enum round round;
	uint64_t due[ROUNDS]; /* bit n: host n is to be tried in that round */
	size_t position;      /* in `order`, of the next host */
	size_t host;
	struct locator locator;

	struct attempt attempt;
	bool without_3_2, with_tls; /* how this endpoint is being tried again */
	bool hurried;               /* the timer is set to PATIENCE */
	struct event *timer;

	struct error failure; /* the most telling so far */
	char sqlstate[6];
};

static void advance(struct dial *dial);

static uint64_t host_bit(const struct dial *dial)
{
	return UINT64_C(1) << dial->host;
}

static void set_timer(struct dial *dial, bool may_hurry)
{
	usec_t wait = dial->config->settings.server_connect_timeout;
	bool alternatives = dial->position < dial->entry->host_count || !locator_exhausted(&dial->locator);

	dial->hurried = may_hurry && alternatives && dial->round == ROUND_QUICK && (!wait || wait > PATIENCE);
	if (dial->hurried)
		wait = PATIENCE;
	if (wait)
		event_add(dial->timer, &(struct timeval){wait / USEC_PER_SEC, wait % USEC_PER_SEC});
	else
		event_del(dial->timer);
}

void dial_abort(struct server *server)
{
	static const struct conn_ops none;
	struct dial *dial = server->dial;

	if (!dial)
		return;
	server->dial = NULL;
	server->conn.ops = &none;
	attempt_clear(&dial->attempt);
	locator_clear(&dial->locator);
	if (dial->timer)
		event_free(dial->timer);
	buf_free(&dial->settings);
	server_secret_free(&dial->secret);
	tls_contexts_drop(dial->tls);
	config_drop(dial->config);
	free(dial);
}

static void give_up(struct dial *dial)
{
	struct server *server = dial->server;
	struct error failure = dial->failure;
	char sqlstate[sizeof dial->sqlstate];

	memcpy(sqlstate, dial->sqlstate, sizeof sqlstate);
	dial_abort(server);
	server_login_failed(server, *sqlstate ? sqlstate : NULL, failure.text);
}

/* A server's own answer says more than a failure to reach one, and one that is starting is worth waiting for. */
static void note_failure(struct dial *dial, const char *sqlstate, const char *text)
{
	const struct config_host *host = &dial->entry->hosts[dial->host];

	if (dial->entry->host_count > 1 || dial->locator.count > 1)
		server_log(dial->server, LEVEL_LOG, "passing over host %s port %d: %s", host->name, host->port, text);
	if (*dial->sqlstate && (!*sqlstate || !strcmp(dial->sqlstate, "57P03")))
		return;
	error_set(&dial->failure, "%s", text);
	memcpy(dial->sqlstate, sqlstate, strlen(sqlstate) + 1);
}

static enum encryption encryption_for(const struct dial *dial)
{
	enum sslmode mode = dial->config->settings.server_tls_sslmode;

	if (mode >= SSLMODE_REQUIRE || dial->with_tls)
		return ENCRYPT_ALWAYS;
	return mode == SSLMODE_PREFER ? ENCRYPT_IF_OFFERED : ENCRYPT_NEVER;
}

static enum session_attrs wanted_role(const struct dial *dial)
{
	if (dial->entry->target_session_attrs != SESSION_ATTRS_PREFER_STANDBY)
		return dial->entry->target_session_attrs;
	return dial->round == ROUND_ANY_ROLE ? SESSION_ATTRS_ANY : SESSION_ATTRS_STANDBY;
}

/* False if it has failed already. */
static bool try_endpoint(struct dial *dial)
{
	struct server *server = dial->server;
	struct attempt *attempt = &dial->attempt;
	const struct endpoint *endpoint = &attempt->transport.endpoint;

	server->address = (struct address){.any.sa_family = AF_UNIX};
	if (endpoint->any.sa_family != AF_UNIX)
		memcpy(&server->address, endpoint, endpoint->size);
	attempt->transport.host = dial->entry->hosts[dial->host].name;
	attempt->transport.encryption = encryption_for(dial);
	attempt->handshake.terms = (struct handshake_terms){
		.user = server->shard->pool->user->name,
		.secret = dial->secret.secret,
		.pass_through = dial->secret.has_keys ? &dial->secret.scram : NULL,
		.connect_query = dial->entry->connect_query,
		.binding_required = dial->config->settings.server_tls_channel_binding == CHANNEL_BINDING_REQUIRE,
		.no_sql = server->replication == REPLICATION_PHYSICAL,
		.wanted = wanted_role(dial),
		.minor = dial->without_3_2 ? 0 : HANDSHAKE_MINOR_NEWEST,
	};
	if (!attempt_start(attempt)) {
		note_failure(dial, "", attempt->handshake.error.text);
		attempt_clear(attempt);
		return false;
	}
	set_timer(dial, true);
	return true;
}

static bool next_host(struct dial *dial)
{
	for (; dial->round < ROUNDS; dial->round++, dial->position = 0) {
		while (dial->position < dial->entry->host_count) {
			dial->host = dial->order.hosts[dial->position++];
			if (dial->due[dial->round] & host_bit(dial))
				return true;
		}
	}
	return false;
}

/* Tries the present host's remaining addresses. False if none is left. */
static bool try_host(struct dial *dial)
{
	while (locator_next(&dial->locator, &dial->attempt.transport.endpoint)) {
		dial->without_3_2 = dial->order.only_3_0 & host_bit(dial);
		dial->with_tls = false;
		if (try_endpoint(dial))
			return true;
	}
	hosts_failed(dial->server->shard->pool, dial->server->generation, dial->host,
	             clock_now() + dial->config->settings.server_login_retry);
	return false;
}

static bool try_located_host(struct dial *dial)
{
	if (!dial->locator.count)
		note_failure(dial, "", dial->locator.error.text);
	return try_host(dial);
}

static void on_located(struct locator *locator)
{
	struct dial *dial = container_of(locator, struct dial, locator);

	if (!try_located_host(dial))
		advance(dial);
}

/* Goes on with the next host. */
static void advance(struct dial *dial)
{
	while (next_host(dial)) {
		const struct config_host *host = &dial->entry->hosts[dial->host];

		if (!locator_start(&dial->locator, host->name, host->port)) {
			set_timer(dial, true);
			return;
		}
		if (try_located_host(dial))
			return;
	}
	give_up(dial);
}

static void hang_up(struct dial *dial)
{
	if (dial->attempt.handshake.phase >= PHASE_AUTHENTICATED)
		build_empty(server_output(dial->server), 'X');
	conn_close(&dial->server->conn);
	attempt_clear(&dial->attempt);
}

static void move_on(struct dial *dial)
{
	hang_up(dial);
	if (!try_host(dial))
		advance(dial);
}

static void on_timeout(evutil_socket_t fd, short what, void *arg)
{
	struct dial *dial = arg;

	(void)fd;
	(void)what;
	loop_tick(this_loop);
	if (dial->hurried)
		dial->due[ROUND_PATIENT] |= host_bit(dial);
	note_failure(dial, "", dial->locator.lookup ? "DNS lookup timed out" : "connect timeout");
	if (dial->locator.lookup)
		locator_clear(&dial->locator);
	move_on(dial);
}

static void on_answered(struct attempt *attempt)
{
	struct dial *dial = container_of(attempt, struct dial, attempt);

	if (dial->hurried)
		set_timer(dial, false);
}

/* Whether a StartupMessage that got no further might succeed in another form, which is then chosen. */
static bool choose_fallback(struct dial *dial)
{
	const struct handshake *handshake = &dial->attempt.handshake;
	const char *sqlstate = handshake->sqlstate;

	if (!dial->attempt.started || handshake->phase != PHASE_STARTUP_SENT)
		return false;
	if (!strncmp(sqlstate, "28", 2)) { /* no pg_hba.conf entry */
		if (dial->with_tls || dial->config->settings.server_tls_sslmode != SSLMODE_ALLOW ||
		    address_is_unix(&dial->server->address))
			return false;
		note_failure(dial, sqlstate, handshake->error.text);
		dial->with_tls = true;
		return true;
	}
	/* Programs that refuse a newer protocol agree on no SQLSTATE, and some just close. */
	if (dial->without_3_2 || handshake->negotiated || !strncmp(sqlstate, "57", 2) || !strncmp(sqlstate, "53", 2))
		return false;
	dial->without_3_2 = true;
	return true;
}

static struct origin *origin_of(const struct dial *dial)
{
	const struct attempt *attempt = &dial->attempt;
	size_t size = strlen(attempt->transport.host) + 1;
	struct origin *origin = malloc(sizeof *origin + size);
	enum session_attrs role = attempt->handshake.terms.wanted;

	if (!origin)
		return NULL;
	*origin = (struct origin){
		.endpoint = attempt->transport.endpoint,
		.key = attempt->handshake.key,
		.index = dial->host,
		.encrypted = dial->server->conn.ssl,
		.chosen_as_standby = role == SESSION_ATTRS_STANDBY || role == SESSION_ATTRS_READ_ONLY,
	};
	memcpy(origin->host, attempt->transport.host, size);
	if (dial->locator.name) {
		origin->name = dns_hold(origin->host);
		origin->address = *locator_address(&dial->locator);
	}
	return origin;
}

static void log_connection(struct server *server)
{
	struct address local;
	char host[ADDRESS_TEXT], tls[TLS_TEXT_MAX];

	if (!address_is_unix(&server->address) && address_of_socket(&local, server->conn.fd))
		server_log(server, LEVEL_LOG, "new connection to server (from %s:%d)", address_host(&local, host),
		           address_port(&local));
	else
		server_log(server, LEVEL_LOG, "new connection to server");
	if (server->conn.ssl)
		server_log(server, LEVEL_LOG, "SSL established: %s", tls_describe(server->conn.ssl, tls));
}

static void succeed(struct dial *dial)
{
	struct server *server = dial->server;
	struct buf parameters = dial->attempt.handshake.parameters;
	struct reader cursor = {buf_bytes(&parameters), buf_len(&parameters), false};

	dial->attempt.handshake.parameters = (struct buf){0};
	server->backend_pid = load_u32(server->origin->key.bytes);
	hosts_worked(server->shard->pool, server->generation, dial->host, dial->without_3_2);
	if (dial->config->settings.log_connections)
		log_connection(server);
	dial_abort(server);
	while (cursor.left && server->state == SERVER_LOGIN) {
		const char *name = read_string(&cursor);

		session_parameter(server, NULL, name, read_string(&cursor));
	}
	buf_free(&parameters);
	if (server->state == SERVER_LOGIN)
		server_logged_in(server);
}

static void on_ended(struct attempt *attempt, enum handshake_verdict verdict)
{
	struct dial *dial = container_of(attempt, struct dial, attempt);

	if (verdict == HANDSHAKE_DONE) {
		dial->server->origin = origin_of(dial);
		if (dial->server->origin) {
			succeed(dial);
			return;
		}
		error_set(&attempt->handshake.error, "out of memory");
	}
	if (verdict == HANDSHAKE_UNSUITABLE && dial->entry->target_session_attrs == SESSION_ATTRS_PREFER_STANDBY)
		dial->due[ROUND_ANY_ROLE] |= host_bit(dial);
	if (choose_fallback(dial)) {
		hang_up(dial);
		if (try_endpoint(dial))
			return;
	} else {
		note_failure(dial, attempt->handshake.sqlstate, attempt->handshake.error.text);
	}
	move_on(dial);
}

static void put_setting(struct buf *out, const char *name, const char *value)
{
	if (value) {
		put_string(out, name);
		put_string(out, value);
	}
}

/* Of two values for a name the server takes the later, so a replication client's own come last. */
static void put_settings(struct dial *dial)
{
	const struct config_database *entry = dial->entry;
	const struct server *server = dial->server;
	struct buf *out = &dial->settings;

	put_setting(out, "database", entry->dbname ? entry->dbname : server->shard->pool->database->name);
	put_setting(out, "client_encoding", entry->client_encoding);
	put_setting(out, "datestyle", entry->datestyle);
	put_setting(out, "timezone", entry->timezone);
	put_setting(out, "application_name", entry->application_name);
	if (server->replication == REPLICATION_NONE)
		return;
	put_setting(out, "replication", server->replication == REPLICATION_LOGICAL ? "database" : "true");
	if (server->client)
		session_put_startup(server->client, out);
}

static bool prepare(struct dial *dial, struct server *server, const struct config_database *entry)
{
	server->dial = dial;
	dial->server = server;
	dial->config = config_hold(this_worker->config);
	dial->tls = tls_contexts_hold(this_worker->tls);
	dial->entry = entry;
	dial->due[ROUND_QUICK] = UINT64_MAX;
	dial->locator.found = on_located;
	dial->attempt.settings = &dial->settings;
	dial->attempt.answered = on_answered;
	dial->attempt.ended = on_ended;
	dial->attempt.bind_channel = dial->config->settings.server_tls_channel_binding != CHANNEL_BINDING_DISABLE;
	dial->attempt.transport.conn = &server->conn;
	dial->attempt.transport.tls = dial->tls;
	dial->timer = evtimer_new(this_loop->base, on_timeout, dial);
	put_settings(dial);
	return dial->timer && !dial->settings.failed && pool_server_secret(server->shard->pool, entry, &dial->secret);
}

void dial_start(struct server *server)
{
	struct pool *pool = server->shard->pool;
	const struct config_database *entry = config_find_database(this_worker->config, pool->database->name);
	struct dial *dial = entry ? calloc(1, sizeof *dial) : NULL;

	if (!dial || !prepare(dial, server, entry)) {
		dial_abort(server);
		server_login_failed(server, NULL, entry ? "out of memory" : "database removed");
		return;
	}
	hosts_order(pool, server->generation, entry, &dial->order);
	advance(dial);
}
