/* dial.c: runs the search for a new server, and hands the result to the server. */
#include "dial/dial.h"

#include "dial/origin.h"
#include "dial/search.h"
#include "link/server.h"
#include "net/tls.h"
#include "session/session.h"

struct dial {
	struct search search;
};

bool dial_init(struct loop *control, const struct config *config, struct error *error)
{
	return dns_start(control->base, &config->settings, error) && passwords_start(control->base, error);
}

void dial_configure(const struct config *config)
{
	dns_configure(&config->settings);
	passwords_forget();
}

void dial_shutdown(void)
{
	passwords_stop();
	dns_stop();
}

void dial_abort(struct server *server)
{
	static const struct conn_ops none;
	struct dial *dial = server->dial;

	if (!dial)
		return;
	server->dial = NULL;
	server->conn.ops = &none;
	search_clear(&dial->search);
	free(dial);
}

static void give_up(struct search *search)
{
	struct server *server = search->server;
	struct error failure = search->failure;
	char sqlstate[sizeof search->sqlstate];

	memcpy(sqlstate, search->sqlstate, sizeof sqlstate);
	dial_abort(server);
	server_login_failed(server, *sqlstate ? sqlstate : NULL, failure.text);
}

static struct origin *origin_of(const struct search *search)
{
	const struct attempt *attempt = &search->attempt;
	size_t size = strlen(attempt->transport.host) + 1;
	struct origin *origin = malloc(sizeof *origin + size);
	enum session_attrs role = attempt->handshake.terms.wanted;

	if (!origin)
		return NULL;
	*origin = (struct origin){
		.endpoint = attempt->transport.endpoint,
		.key = attempt->handshake.key,
		.index = search->host,
		.rank = search_rank(search),
		.encrypted = search->conn->ssl,
		.chosen_as_standby = role == SESSION_ATTRS_STANDBY || role == SESSION_ATTRS_READ_ONLY,
		.chosen_as_writer = writer_is_wanted(search->entry),
	};
	memcpy(origin->host, attempt->transport.host, size);
	if (search->locator.name) {
		origin->name = dns_hold(origin->host);
		origin->address = *locator_address(&search->locator);
	}
	return origin;
}

static void log_connection(struct server *server)
{
	struct address local;
	char host[ADDRESS_TEXT], tls[TLS_TEXT_MAX];

	if (!address_is_unix(&server->address) && address_of_socket(&local, server->conn.fd))
		server_log(server, LEVEL_LOG,
		           local.any.sa_family == AF_INET6 ? "new connection to server (from [%s]:%d)"
		                                           : "new connection to server (from %s:%d)",
		           address_host(&local, host), address_port(&local));
	else
		server_log(server, LEVEL_LOG, "new connection to server");
	if (server->conn.ssl)
		server_log(server, LEVEL_LOG, "SSL established: %s", tls_describe(server->conn.ssl, tls));
}

/* Unless the writer was this one all along, the pool replaces the server before any client has had it. */
static void claim_writes(const struct search *search)
{
	enum writer_claim claim = writer_claim(search);

	if (claim == WRITER_MOVED)
		server_log(search->server, LEVEL_WARNING, "the writes of this database move to host %s port %d",
		           search_host(search)->name, search_host(search)->port);
	if (claim != WRITER_KEPT)
		server_retire(search->server);
}

static void succeed(struct search *search)
{
	struct server *server = search->server;
	struct buf parameters = search->attempt.handshake.parameters;
	struct reader cursor = {buf_bytes(&parameters), buf_len(&parameters), false};

	search->attempt.handshake.parameters = (struct buf){0};
	server->backend_pid = load_u32(server->origin->key.bytes);
	if (search->config->settings.log_connections)
		log_connection(server);
	if (server->origin->chosen_as_writer)
		claim_writes(search);
	dial_abort(server);
	while (cursor.left && server->state == SERVER_LOGIN) {
		const char *name = read_string(&cursor);

		session_parameter(server, NULL, name, read_string(&cursor));
	}
	buf_free(&parameters);
	if (server->state == SERVER_LOGIN)
		server_logged_in(server);
}

static void on_ended(struct search *search, bool found)
{
	struct server *server = search->server;

	if (!found) {
		give_up(search);
	} else if ((server->origin = origin_of(search)) != NULL) {
		succeed(search);
	} else {
		dial_abort(server);
		server_login_failed(server, NULL, "out of memory");
	}
}

void dial_start(struct server *server)
{
	server->dial = calloc(1, sizeof *server->dial);
	if (!server->dial) {
		server_login_failed(server, NULL, "out of memory");
		return;
	}

	struct search *search = &server->dial->search;
	search->pool = server->shard->pool;
	search->generation = server->generation;
	search->conn = &server->conn;
	search->server = server;
	search->ended = on_ended;
	search_start(search);
}
