/* Chooses how a client must prove who it is, and finds the secret to judge it by. */
#include "login/state.h"
#include "net/tls.h"

#include <stdio.h>
#include <unistd.h>

enum { SECRETS_SAMPLED = 15, CERTIFICATE_NAME_SIZE = 1024 };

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

/* `identity` is NULL if the client has none. Sets the cause if it returns false. */
static bool identity_fits(const struct login *login, const char *identity, struct error *cause)
{
	if (!identity)
		return error_set(cause, login->method == AUTH_TYPE_PEER
		                                ? "the client has no system user name"
		                                : "no verified client certificate with a usable name");
	return hba_allows_identity(login->config->hba, login->rule, identity, login->user) ||
	       error_set(cause, "\"%s\" may not log in as \"%s\"", identity, login->user);
}

void login_judge_system_user(struct login *login, const char *name)
{
	struct error cause;

	if (identity_fits(login, name, &cause))
		login_admit(login);
	else
		login_deny(login, cause.text);
}

static bool certificate_fits(const struct login *login, enum hba_certificate demand, struct error *cause)
{
	const SSL *ssl = login->client->conn.ssl;
	char name[CERTIFICATE_NAME_SIZE];

	if (demand == HBA_CERTIFICATE_TRUSTED)
		return tls_peer_verified(ssl) || error_set(cause, "no verified client certificate");

	bool named = login->rule && login->rule->by_distinguished_name ? tls_peer_subject(ssl, name, sizeof(name))
	                                                               : tls_peer_name(ssl, name, sizeof(name));
	return identity_fits(login, named ? name : NULL, cause);
}

/* Ends the login if the certificate falls short. */
static bool require_certificate(struct login *login, enum hba_certificate demand)
{
	struct error cause;

	if (demand == HBA_CERTIFICATE_IGNORED || certificate_fits(login, demand, &cause))
		return true;
	login->method = AUTH_TYPE_CERT;
	login_deny(login, cause.text);
	return false;
}

static void apply_method(struct login *login)
{
	struct client *client = login->client;
	bool by_password =
		login->method != AUTH_TYPE_TRUST && login->method != AUTH_TYPE_CERT && login->method != AUTH_TYPE_PEER;

	if (!login->known)
		client_log(client, LEVEL_LOG, "no such user: %s", login->user);
	if (by_password) {
		login_ask_password(login);
	} else if (!login->known) {
		/* Under trust, PostgreSQL itself would answer that the role does not exist, with this SQLSTATE. */
		client_fatal(client, login->method == AUTH_TYPE_TRUST ? "28000" : NULL, "%s",
		             login->queried ? "no such user" : denial(login));
	} else if (login->method != AUTH_TYPE_PEER) {
		if (login->method == AUTH_TYPE_TRUST || require_certificate(login, HBA_CERTIFICATE_NAMES_USER))
			login_admit(login);
	} else if (address_is_unix(&client->address)) {
		check_peer(login);
	} else {
		login_deny(login, "peer authentication needs a Unix socket");
	}
}

/* Sets the rule and the method. False if the login has ended, or waits for check_host. */
static bool match_rule(struct login *login)
{
	const struct client *client = login->client;
	const struct hba_login subject = {
		.address = &client->address.any,
		.tls = client->conn.ssl != NULL,
		.physical_replication = client->replication == REPLICATION_PHYSICAL,
		.database = login->database,
		.user = login->user,
		.host = &login->host,
	};
	struct hba_verdict verdict = hba_match(login->config->hba, &subject);
	const struct hba_rule *rule = verdict.rule;

	if (verdict.question) {
		login->host.question = verdict.question;
		check_host(login);
		return false;
	}
	if (!rule) {
		login_refuse(login, "no authentication method is found");
		return false;
	}
	if (verdict.doubt)
		client_log(client, LEVEL_ERROR, "%s:%u: %s", rule->path, rule->line, verdict.doubt);
	login->rule = rule;
	login->method = verdict.doubt ? AUTH_TYPE_REJECT : rule->method;
	if (login->method != AUTH_TYPE_REJECT)
		return require_certificate(login, rule->certificate);
	login_deny(login, NULL);
	return false;
}

void login_user_found(struct login *login, const char *name, const char *secret)
{
	enum secret_kind none = SECRET_NONE;
	bool renamed = name && strcmp(name, login->user) != 0;

	login->queried = true;
	login->known = name != NULL;
	if (queried_kind == SECRET_NONE)
		atomic_compare_exchange_strong(&queried_kind, &none, secret_kind(secret));
	if (renamed)
		memcpy(login->user, name, strlen(name) + 1);
	if (!login_set_secret(login, secret))
		return;
	if (renamed)
		login_choose_method(login);
	else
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

void login_choose_method(struct login *login)
{
	login->method = login->config->settings.auth_type;
	if (login->method == AUTH_TYPE_HBA && !match_rule(login))
		return;
	if (login->queried)
		apply_method(login);
	else if (login->method == AUTH_TYPE_ANY)
		admit_anyone(login);
	else if (login->method != AUTH_TYPE_PAM && login->method != AUTH_TYPE_LDAP)
		find_user(login);
	else if (login->entry && login->entry->auth_user)
		login_misconfigured(login, "%s can't be used together with database authentication",
		                    login->method == AUTH_TYPE_PAM ? "PAM" : "LDAP");
	else
		login_ask_password(login);
}

void login_authenticate(struct login *login)
{
	login->entry = config_find_database(login->config, login->database);
	if (!is_own_user(login)) {
		login_choose_method(login);
		return;
	}
	if (login->config->settings.log_connections)
		client_log(login->client, LEVEL_LOG, "pgbouncer access from unix socket");
	login->client->is_admin = true;
	login_admit(login);
}
