/* state.h: one login in progress. Private to src/login. Threads: the client's worker.
 *
 * The steps, a file each: opening (PROXY header, TLS, startup packet), method (HBA, the user's secret), lookup
 * (auth_query), password (the exchanges), checks (whatever needs a job thread), parameters, admit (limits, the pool).
 *
 * 1. Any step may end the login, which frees it. So a step calls the next one last, and returns.
 * 2. No database, user or pool is registered for a client until it is authenticated.
 * 3. The whole login is judged by the configuration that its startup packet met, and admitted under the current one. */
#pragma once

#include "auth/scram.h"
#include "auth/secret.h"
#include "config/hba.h"
#include "link/client.h"
#include "login/login.h"
#include "pool/worker.h"

struct check;
struct lookup;

enum { LOGIN_NAME_SIZE = CONFIG_USER_NAME_MAX + 1, LOGIN_MESSAGE_MAX = 65535 /* as in PostgreSQL */ };

/* What the client is to send next. */
enum login_step {
	LOGIN_PROXY_HEADER,
	LOGIN_STARTUP,
	LOGIN_NOTHING, /* it waits for TLS, a lookup or a check */
	LOGIN_PASSWORD,
	LOGIN_MD5,
	LOGIN_SCRAM_FIRST,
	LOGIN_SCRAM_FINAL,
};

struct login {
	struct client *client;
	enum login_step step;
	bool asked_tls, asked_gss, direct_tls;
	bool placed;           /* counts towards max_client_conn */
	bool known;            /* the user is in auth_file, or auth_query returned a row */
	bool queried;          /* auth_query was asked */
	struct list unplaced;  /* in the worker's list of logins that no limit counts */
	struct lookup *lookup; /* while one is under way, as is the next */
	struct check *check;

	/* From the startup packet on. */
	const struct config *config;         /* held */
	const struct config_database *entry; /* NULL for the console and for an unknown database */
	const struct hba_rule *rule;         /* NULL unless auth_type is hba */
	struct hba_host host;                /* what the rules have asked about the client's address */
	enum auth_type method;
	uint8_t *packet;
	size_t packet_size;
	char database[LOGIN_NAME_SIZE], user[LOGIN_NAME_SIZE];
	char claimed[LOGIN_NAME_SIZE]; /* `user` as the client gave it, since auth_query may rename it */

	struct server_secret proven; /* the user's secret and keys, which admission passes on to the pool */
	uint8_t md5_salt[MD5_SALT_SIZE];
	struct scram_server scram;
};

/* login.c */
/* These end the login with a FATAL error. login_misconfigured gives the cause to the log alone. */
#define login_refuse(login, ...) client_fatal((login)->client, NULL, __VA_ARGS__)
void login_misconfigured(struct login *login, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Takes a place under max_client_conn, or ends the login. */
bool login_take_place(struct login *login);
/* Sets the next step, and goes on with input that has arrived already. */
void login_expect(struct login *login, enum login_step step);
/* Takes a copy of the user's secret (may be NULL), or ends the login. */
bool login_set_secret(struct login *login, const char *secret);

/* Each reads from the input, and returns false if it needs more or has ended the login. */
bool login_read_proxy_header(struct login *login);
bool login_read_startup(struct login *login);
bool login_read_password(struct login *login);
void login_tls_established(struct login *login);

/* parameters.c: gives the client its startup parameters. It needs its database and user for that. */
bool login_apply_parameters(const struct login *login, struct error *error);

/* method.c */
void login_authenticate(struct login *login);
/* Matches the HBA rules, and goes on by the method that they choose. It runs again when more is known. */
void login_choose_method(struct login *login);
/* The answer of auth_query. `name` is NULL if it found no row. */
void login_user_found(struct login *login, const char *name, const char *secret);
/* Whether a user with no secret is to look like one with a SCRAM secret. */
bool login_mimics_scram(const struct login *login);
/* Admits the client if this system user (NULL: it has no name) may log in as the user, or ends the login. */
void login_judge_system_user(struct login *login, const char *name);
/* Ends the login with the method's error. `cause`, if not NULL, goes to the log alone. */
void login_deny(struct login *login, const char *cause);

/* lookup.c: ends in login_user_found, or ends the login. */
void lookup_start(struct login *login, const char *auth_user, const char *database);
void lookup_abandon(struct lookup *lookup);

/* password.c */
void login_ask_password(struct login *login);
/* Judges the client's proof by login->proven.scram.keys. */
void login_finish_scram(struct login *login);
/* A password as typed has matched the secret. */
void login_password_right(struct login *login, const char *password);

/* checks.c: each runs on a job thread, then goes on with the login. */
void check_derive_keys(struct login *login);
void check_password(struct login *login, const char *password);
void check_external(struct login *login, const char *password);
void check_peer(struct login *login);
void check_host(struct login *login);
void check_abandon(struct check *check);

/* admit.c: the client is who it says. */
void login_admit(struct login *login);
/* Returns why it cannot, or NULL. No limit keeps an admin from the console. */
const char *count_in_database_and_user(struct client *client);
