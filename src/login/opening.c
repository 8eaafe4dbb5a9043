/* The first bytes of a connection: the PROXY header, requests for encryption and the startup packet. */
#include "cancel/cancel.h"
#include "login/state.h"
#include "net/proxy_header.h"
#include "net/tls.h"
#include "pool/workers.h"
#include "wire/build.h"
#include "wire/startup.h"

#include <stdlib.h>
#include <strings.h>

bool login_read_proxy_header(struct login *login)
{
	struct client *client = login->client;
	struct buf *in = &client->conn.in;
	struct proxy_header header;
	struct startup startup;
	enum proxy_header_result result = proxy_header_parse(&header, buf_bytes(in), buf_len(in));

	if (result == PROXY_HEADER_PARTIAL)
		return false;
	if (result == PROXY_HEADER_BAD) {
		login_refuse(login, "malformed PROXY protocol header");
		return false;
	}
	if (result == PROXY_HEADER_ABSENT) {
		/* Peers forward cancels directly, and the sender's address decides nothing about a cancel. */
		enum startup_kind kind = startup_parse(&startup, buf_bytes(in), buf_len(in));

		if (kind == STARTUP_CANCEL_REQUEST)
			return login_read_startup(login);
		if (kind != STARTUP_PARTIAL)
			login_refuse(login, "PROXY protocol header required");
		return false;
	}
	if (header.source.ss_family != AF_UNSPEC)
		memcpy(&client->address.v6, &header.source, sizeof(client->address.v6));
	buf_consume(in, header.size);
	login->step = LOGIN_STARTUP;
	return true;
}

static bool tls_offered(const struct client *client)
{
	return worker_settings()->client_tls_sslmode != SSLMODE_DISABLE && !address_is_unix(&client->address);
}

static void start_tls(struct login *login)
{
	SSL *ssl = tls_new_accepting(this_worker->tls);

	if (!ssl) {
		client_close(login->client, "out of memory");
		return;
	}
	login->step = LOGIN_NOTHING;
	conn_start_tls(&login->client->conn, ssl);
}

void login_tls_established(struct login *login)
{
	if (login->direct_tls && !tls_alpn_agreed(login->client->conn.ssl))
		client_close(login->client, "direct TLS connection without ALPN protocol \"postgresql\"");
	else
		login_expect(login, LOGIN_STARTUP);
}

static void accept_direct_tls(struct login *login)
{
	if (login->asked_tls || login->asked_gss || login->direct_tls) {
		login_refuse(login, "bad packet header");
	} else if (!tls_offered(login->client)) {
		client_close(login->client, "direct TLS connection, but TLS is not offered");
	} else {
		login->direct_tls = true;
		start_tls(login);
	}
}

/* Bytes behind the request were sent before the answer was known, so a third party may have put them there. */
static void answer_encryption(struct login *login, bool tls)
{
	struct client *client = login->client;
	bool *asked = tls ? &login->asked_tls : &login->asked_gss;
	const char *what = tls ? "SSL" : "GSS";

	/* Inside direct TLS the request is only declined: a driver behind a TLS tunnel knows nothing of the tunnel. */
	if (client->conn.ssl && !login->direct_tls) {
		login_refuse(login, "%s req inside SSL", what);
	} else if (*asked) {
		login_refuse(login, "repeated %s request", what);
	} else if (buf_len(&client->conn.in)) {
		login_refuse(login, "received unencrypted data after %s request", what);
	} else {
		bool accepted = tls && tls_offered(client) && !client->conn.ssl;

		*asked = true;
		put_u8(client_output(client), accepted ? 'S' : 'N');
		if (accepted)
			start_tls(login);
	}
}

static bool is_one_of(const char *value, const char *const *words)
{
	while (*words && strcasecmp(value, *words) != 0)
		words++;
	return *words != NULL;
}

static bool read_replication(struct client *client, const char *value)
{
	static const char *const yes[] = {"1", "on", "t", "true", "y", "yes", NULL};
	static const char *const no[] = {"0", "off", "f", "false", "n", "no", NULL};

	if (!value || is_one_of(value, no))
		return true;
	client->replication = strcmp(value, "database") ? REPLICATION_PHYSICAL : REPLICATION_LOGICAL;
	if (client->replication == REPLICATION_LOGICAL || is_one_of(value, yes))
		return true;
	client_fatal(client, NULL, "invalid value for parameter \"replication\": \"%s\"", value);
	return false;
}

/* A database name that is cut short is still too long to be found. */
static void copy_name(char name[LOGIN_NAME_SIZE], const char *text)
{
	size_t len = strnlen(text, LOGIN_NAME_SIZE - 1);

	memcpy(name, text, len);
	name[len] = 0;
}

static const char *read_names(struct login *login, const struct startup *startup)
{
	const struct client *client = login->client;

	if (login->config->settings.client_tls_sslmode >= SSLMODE_REQUIRE && !client->conn.ssl &&
	    !address_is_unix(&client->address))
		return "SSL required";
	if (!startup->user || !*startup->user)
		return "no username supplied";
	if (strlen(startup->user) > CONFIG_USER_NAME_MAX)
		return "username too long";
	copy_name(login->user, startup->user);
	copy_name(login->claimed, startup->user);
	copy_name(login->database, startup->database && *startup->database ? startup->database : startup->user);
	login->client->is_console = !strcmp(login->database, CONSOLE_DATABASE);
	return !client->is_console && proxy_state.shutdown != PROXY_RUNNING ? "pooler is shutting down" : NULL;
}

static void log_attempt(const struct login *login)
{
	static const char *const replication[] = {"no", "logical", "physical"};
	const struct client *client = login->client;
	char tls[TLS_TEXT_MAX];

	if (login->config->settings.log_connections)
		client_log(client, LEVEL_LOG, "login attempt: db=%s user=%s tls=%s replication=%s", login->database,
		           login->user, client->conn.ssl ? tls_describe(client->conn.ssl, tls) : "no",
		           replication[client->replication]);
}

static void begin(struct login *login, const struct startup *startup, const uint8_t *packet)
{
	struct client *client = login->client;

	login->step = LOGIN_NOTHING;
	login->config = config_hold(this_worker->config);
	client->long_key = startup_negotiate(startup, client_output(client)) >= 2;

	const char *refusal = read_names(login, startup);
	if (refusal) {
		login_refuse(login, "%s", refusal);
		return;
	}
	if (!client->is_console && !(read_replication(client, startup->replication) && login_take_place(login)))
		return;
	login->packet = malloc(startup->size);
	if (!login->packet) {
		login_refuse(login, "out of memory");
		return;
	}
	login->packet_size = startup->size;
	memcpy(login->packet, packet, startup->size);
	log_attempt(login);
	login_authenticate(login);
}

bool login_read_startup(struct login *login)
{
	struct client *client = login->client;
	struct buf *in = &client->conn.in;
	const uint8_t *packet = buf_bytes(in);
	struct startup startup;
	enum startup_kind kind = startup_parse(&startup, packet, buf_len(in));

	switch (kind) {
	case STARTUP_PARTIAL:
		break;
	case STARTUP_TLS_HANDSHAKE:
		accept_direct_tls(login);
		break;
	case STARTUP_SSL_REQUEST:
	case STARTUP_GSS_REQUEST:
		buf_consume(in, startup.size);
		answer_encryption(login, kind == STARTUP_SSL_REQUEST);
		break;
	case STARTUP_CANCEL_REQUEST:
		buf_consume(in, startup.size);
		login_free(client);
		cancel_request(client, startup.body.pos, startup.body.left);
		break;
	case STARTUP_LOGIN:
		buf_consume(in, startup.size);
		begin(login, &startup, packet);
		return true;
	case STARTUP_OLD_PROTOCOL:
		login_refuse(login, "old V2 protocol not supported");
		break;
	case STARTUP_UNKNOWN_PROTOCOL:
		login_refuse(login, "bad packet header: unsupported frontend protocol");
		break;
	case STARTUP_BAD_LENGTH:
		login_refuse(login, "bad packet header: a startup packet has 8 to %d bytes", STARTUP_PACKET_MAX);
		break;
	case STARTUP_MALFORMED:
		login_refuse(login, "invalid startup packet layout");
		break;
	}
	return false;
}
