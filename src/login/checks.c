/* The parts of a login that are slow or may block. A check has its own copy of all that its job thread reads, so the
 * login may end at any time. */
#include "auth/external.h"
#include "login/state.h"
#include "net/jobs.h"

#include <pwd.h>
#include <stdlib.h>

enum { PASSWD_ENTRY_MAX = 16384, CHECK_BYTES_MAX = 32 << 20 };

#define LDAP_TIMEOUT (10 * USEC_PER_SEC)

struct check {
	struct job job;
	bool (*run)(struct check *check);                         /* on the job thread */
	void (*resume)(struct login *login, struct check *check); /* on the worker, if the login still waits */
	struct login *_Atomic login;                              /* NULL once abandoned */
	const struct config *config;                              /* held, for `rule` */
	const struct hba_rule *rule;
	struct hba_host host;
	struct address address;
	char user[LOGIN_NAME_SIZE];
	struct scram_credential scram;
	bool ok;
	struct error error;
	char password[];
};

/* Checks outlive the logins that abandon them, so no limit on clients bounds their memory. */
static _Atomic size_t check_bytes;

static void work(struct job *job)
{
	struct check *check = container_of(job, struct check, job);

	check->ok = check->login && check->run(check);
}

static void done(struct job *job)
{
	struct check *check = container_of(job, struct check, job);
	struct login *login = check->login;
	size_t size = sizeof(*check) + strlen(check->password) + 1;

	if (login) {
		login->check = NULL;
		check->resume(login, check);
	}
	config_drop(check->config);
	check_bytes -= size;
	crypto_wipe(check, size);
	free(check);
}

void check_abandon(struct check *check)
{
	check->login = NULL;
}

static void submit(struct login *login, enum job_lane lane, const char *password, bool (*run)(struct check *),
                   void (*resume)(struct login *, struct check *))
{
	size_t size = strlen(password) + 1;
	struct check *check = calloc(1, sizeof(*check) + size);

	if (!check) {
		login_refuse(login, "out of memory");
		return;
	}
	check->job = (struct job){.work = work, .done = done};
	check->run = run;
	check->resume = resume;
	check->login = login;
	check->config = config_hold(login->config);
	check->rule = login->rule;
	check->host = login->host;
	check->address = login->client->address;
	check->scram = login->proven.scram;
	memcpy(check->user, login->user, sizeof(check->user));
	memcpy(check->password, password, size);
	login->check = check;
	check_bytes += sizeof(*check) + size;
	if (check_bytes > CHECK_BYTES_MAX || !job_submit(lane, &check->job)) {
		login_refuse(login, "too many logins are waiting to be checked");
		done(&check->job);
	}
}

static bool derive_keys(struct check *check)
{
	return scram_keys_derive(check->password, &check->scram.salt, &check->scram.keys);
}

static void keys_derived(struct login *login, struct check *check)
{
	login->proven.scram.keys = check->scram.keys;
	if (check->ok)
		login_finish_scram(login);
	else
		login_refuse(login, "out of memory");
}

void check_derive_keys(struct login *login)
{
	submit(login, JOB_KEYS, login->proven.secret, derive_keys, keys_derived);
}

static bool match_password(struct check *check)
{
	return scram_password_matches(check->password, &check->scram);
}

static void password_matched(struct login *login, struct check *check)
{
	if (check->ok && secret_kind(login->proven.secret) == SECRET_SCRAM)
		login_password_right(login, check->password);
	else
		login_deny(login, "password authentication failed");
}

/* Without a secret the same work is done for nothing, so that the refusal takes as long. */
void check_password(struct login *login, const char *password)
{
	struct scram_credential *scram = &login->proven.scram;

	if (secret_parse_scram(login->proven.secret, scram) ||
	    scram_salt_invent(&scram->salt, login->user, (uint32_t)login->config->settings.scram_iterations))
		submit(login, JOB_KEYS, password, match_password, password_matched);
	else
		login_refuse(login, "out of memory");
}

static bool ask_pam(struct check *check)
{
	char text[ADDRESS_TEXT];
	const char *host = address_is_unix(&check->address) ? NULL : address_host(&check->address, text);
	const char *service = check->rule && check->rule->pam_service ? check->rule->pam_service : "pgbouncer";

	return auth_pam_check(service, check->user, check->password, host, &check->error);
}

static bool ask_ldap(struct check *check)
{
	usec_t limit = check->config->settings.client_login_timeout;
	const char *options = check->rule && check->rule->options && *check->rule->options
	                              ? check->rule->options
	                              : check->config->settings.auth_ldap_options;

	return auth_ldap_check(options, check->user, check->password,
	                       limit && limit < LDAP_TIMEOUT ? limit : LDAP_TIMEOUT, &check->error);
}

static void external_answered(struct login *login, struct check *check)
{
	if (!check->ok)
		login_deny(login, check->error.text);
	else if (login_set_secret(login, check->password))
		login_admit(login);
}

void check_external(struct login *login, const char *password)
{
	submit(login, JOB_BLOCKING, password, login->method == AUTH_TYPE_PAM ? ask_pam : ask_ldap, external_answered);
}

/* The name service may be across a network. */
static bool name_peer(struct check *check)
{
	struct passwd entry, *found = NULL;
	char strings[PASSWD_ENTRY_MAX];

	if (getpwuid_r(check->address.local.uid, &entry, strings, sizeof(strings), &found) != 0 || !found ||
	    strlen(entry.pw_name) >= sizeof(check->user))
		return false;
	memcpy(check->user, entry.pw_name, strlen(entry.pw_name) + 1);
	return true;
}

static void peer_named(struct login *login, struct check *check)
{
	login_judge_system_user(login, check->ok ? check->user : NULL);
}

void check_peer(struct login *login)
{
	submit(login, JOB_BLOCKING, "", name_peer, peer_named);
}

static bool learn_host(struct check *check)
{
	hba_host_learn(&check->host, &check->address.any);
	return true;
}

static void host_learnt(struct login *login, struct check *check)
{
	login->host = check->host;
	login_choose_method(login);
}

void check_host(struct login *login)
{
	submit(login, JOB_BLOCKING, "", learn_host, host_learnt);
}
