/* Chooses how a client must prove who it is, and finds the secret to judge it by. */
#include "config/hba.h"
#include "login/state.h"
#include "net/tls.h"

#include <stdio.h>
#include <unistd.h>

enum { SECRETS_SAMPLED = 15, CERTIFICATE_NAME_SIZE = 256 };

/* The kind of the first secret that auth_query returned. It never changes, so probing cannot steer it. */
static _Atomic enum secret_kind queried_kind;

static const char *denial(const struct login *login)
{
	switch (login->method) {
	case AUTH_TYPE_SCRAM:
		return "SASL authentication failed";
	case AUTH_TYPE_TRUST:
		return "\"trust\" authentication failed";
	case AUTH_TYPE_CERT:
		return "certificate authentication failed";
	case AUTH_TYPE_PEER:
		return "unix socket login rejected";
	case AUTH_TYPE_LDAP:
		return "LDAP authentication failed";
	case AUTH_TYPE_PAM:
		return "PAM authentication failed";
	case AUTH_TYPE_REJECT:
		return "login rejected";
	default:
		return "password authentication failed";
	}
}

void login_deny(struct login *login, const char *cause)
{
	if (cause)
		client_log(login->client, LEVEL_ERROR, "%s", cause);
	login_refuse(login, "%s", denial(login));
}

bool login_mimics_scram(const struct login *login)
{
	const struct config_secret *line = login->config->secrets;
	int lead = 0;

	if (login->queried)
		return queried_kind == SECRET_NONE || queried_kind == SECRET_SCRAM;
	for (int i = 0; line && i < SECRETS_SAMPLED; i++, line = line->hh.next)
		lead += secret_kind(line->secret) == SECRET_SCRAM ? 1 : -1;
	return lead > 0;
}

void login_judge_identity(struct login *login, const char *identity)
{
	struct error cause;

	if (!identity) {
		login_deny(login, login->method == AUTH_TYPE_CERT ? "no verified client certificate with a common name"
		                                                  : "the client has no system user name");
	} else if (login->rule ? hba_allows_identity(login->config->hba, login->rule, identity, login->user)
	                       : !strcmp(identity, login->user)) {
		login_admit(login);
	} else {
		error_set(&cause, "\"%s\" may not log in as \"%s\"", identity, login->user);
		login_deny(login, cause.text);
	}
}

static void apply_method(struct login *login)
{
	const struct client *client = login->client;
	char name[CERTIFICATE_NAME_SIZE];
	bool by_password =
		login->method != AUTH_TYPE_TRUST && login->method != AUTH_TYPE_CERT && login->method != AUTH_TYPE_PEER;

	if (!login->known)
		client_log(client, LEVEL_LOG, "no such user: %s", login->user);
	if (by_password)
		login_ask_password(login);
	else if (!login->known)
		login_refuse(login, "%s", login->queried ? "no such user" : denial(login));
	else if (login->method == AUTH_TYPE_TRUST)
		login_admit(login);
	else if (login->method == AUTH_TYPE_CERT)
		login_judge_identity(
			login, client->conn.ssl && tls_peer_name(client->conn.ssl, name, sizeof(name)) ? name : NULL);
	else if (address_is_unix(&client->address))
		check_peer(login);
	else
		login_deny(login, "peer authentication needs a Unix socket");
}

/* Sets the method and the rule, or ends the login. */
static bool choose_method(struct login *login)
{
	const struct client *client = login->client;
	const struct hba_login subject = {
		.address = &client->address.any,
		.tls = client->conn.ssl != NULL,
		.physical_replication = client->replication == REPLICATION_PHYSICAL,
		.database = login->database,
		.user = login->user,
	};

	login->method = login->config->settings.auth_type;
	if (login->method != AUTH_TYPE_HBA)
		return true;
	login->rule = hba_match(login->config->hba, &subject);
	if (!login->rule) {
		login_refuse(login, "no authentication method is found");
		return false;
	}
	login->method = login->rule->method;
	if (login->method != AUTH_TYPE_REJECT)
		return true;
	login_deny(login, NULL);
	return false;
}

void login_user_found(struct login *login, const char *name, const char *secret)
{
	enum secret_kind none = SECRET_NONE;

	login->queried = true;
	login->known = name != NULL;
	if (queried_kind == SECRET_NONE)
		atomic_compare_exchange_strong(&queried_kind, &none, secret_kind(secret));
	if (name && strcmp(name, login->user) != 0) {
		memcpy(login->user, name, strlen(name) + 1);
		if (!choose_method(login))
			return;
	}
	if (login_set_secret(login, secret))
		apply_method(login);
}

static const char *either(const char *own, const char *global)
{
	return own ? own : global;
}

static void find_user(struct login *login)
{
	const struct settings *settings = &login->config->settings;
	const struct config_database *entry = login->entry;
	const char *secret = config_find_secret(login->config, login->user);
	const char *auth_user = either(entry ? entry->auth_user : NULL, settings->auth_user);
	const char *auth_dbname = either(entry ? entry->auth_dbname : NULL, settings->auth_dbname);
	bool console = login->client->is_console;

	login->known = secret || (console && !strcmp(login->user, CONSOLE_DATABASE));
	if (!login->known && *auth_user && (*auth_dbname || entry || console))
		lookup_start(login, auth_user, *auth_dbname ? auth_dbname : login->database);
	else if (login_set_secret(login, secret))
		apply_method(login);
}

/* Everyone is the database's forced user, whatever name they give. */
static void admit_anyone(struct login *login)
{
	const struct config_database *entry = login->entry;

	if (entry && !entry->user) {
		login_misconfigured(login, "auth_type=any requires forced user");
		return;
	}
	if (entry)
		(void)snprintf(login->user, sizeof(login->user), "%s", entry->user);
	login_admit(login);
}

static bool is_own_user(const struct login *login)
{
	const struct client *client = login->client;

	return client->is_console && address_is_unix(&client->address) && !strcmp(login->user, CONSOLE_DATABASE) &&
	       client->address.local.uid == getuid();
}

void login_authenticate(struct login *login)
{
	login->entry = config_find_database(login->config, login->database);
	if (is_own_user(login)) {
		if (login->config->settings.log_connections)
			client_log(login->client, LEVEL_LOG, "pgbouncer access from unix socket");
		login->client->is_admin = true;
		login_admit(login);
		return;
	}
	if (!choose_method(login))
		return;
	if (login->method == AUTH_TYPE_ANY)
		admit_anyone(login);
	else if (login->method != AUTH_TYPE_PAM && login->method != AUTH_TYPE_LDAP)
		find_user(login);
	else if (login->entry && login->entry->auth_user)
		login_misconfigured(login, "%s can't be used together with database authentication",
		                    login->method == AUTH_TYPE_PAM ? "PAM" : "LDAP");
	else
		login_ask_password(login);
}
