#include "admin/http_auth.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "auth/secret.h"
#include "base/log.h"
#include "net/address.h"
#include "net/jobs.h"
#include "relay/proxy.h"

enum { CREDENTIALS_MAX = 4096, FREE_FAILURES = 10, THROTTLE_SLOTS = 1024 };

#define FAILURE_COST USEC_PER_SEC

struct check {
	struct job job;
	void (*done)(enum http_access access, void *arg);
	void *arg;
	enum http_access earned; /* if the password is right */
	bool right;
	char *secret;
	const char *password;
	char host[ADDRESS_TEXT];
	char user[CREDENTIALS_MAX + 1]; /* followed by the password */
};

/* A leaky bucket for each group of addresses, kept as the moment when it will be empty. An attempt is paid for in
 * advance and refunded if it succeeds, so that slow checks in parallel count too. */
static usec_t *debt_of(const char *host)
{
	static usec_t paid_off_at[THROTTLE_SLOTS];

	return &paid_off_at[XXH3_64bits(host, strlen(host)) % THROTTLE_SLOTS];
}

static bool charge(const char *host)
{
	usec_t *paid_off_at = debt_of(host);
	usec_t now = clock_now();

	if (*paid_off_at < now)
		*paid_off_at = now;
	if (*paid_off_at + FAILURE_COST - now > FREE_FAILURES * FAILURE_COST)
		return false;
	*paid_off_at += FAILURE_COST;
	return true;
}

static void finish(struct check *check, enum http_access access)
{
	if (access == ACCESS_DENIED)
		log_warning("HTTP password authentication failed for a request from %s", check->host);
	else
		*debt_of(check->host) -= FAILURE_COST;
	check->done(access, check->arg);
	secret_free(check->secret);
	crypto_wipe(check, sizeof *check);
	free(check);
}

static void compare_slowly(struct job *job)
{
	struct check *check = container_of(job, struct check, job);

	check->right = secret_matches(check->secret, check->user, check->password);
}

static void compared(struct job *job)
{
	struct check *check = container_of(job, struct check, job);

	finish(check, check->right ? check->earned : ACCESS_DENIED);
}

static bool read_credentials(struct check *check, const char *header)
{
	static const char scheme[] = "Basic ";

	if (strncasecmp(header, scheme, strlen(scheme)) != 0)
		return false;
	header += strlen(scheme);
	header += strspn(header, " ");

	size_t len = base64_read(header, strlen(header), (uint8_t *)check->user, CREDENTIALS_MAX);
	char *colon = strchr(check->user, ':');
	if (!colon || strlen(check->user) != len)
		return false;
	*colon = '\0';
	check->password = colon + 1;
	return true;
}

static enum secret_match compare_quickly(struct check *check)
{
	const struct config *config = proxy_config();
	const char *secret = config_find_secret(config, check->user);

	if (name_list_has(config->settings.admin_users, check->user))
		check->earned = ACCESS_ADMIN;
	else if (name_list_has(config->settings.stats_users, check->user))
		check->earned = ACCESS_STATS;
	if (check->earned == ACCESS_DENIED || !secret)
		return SECRET_WRONG;
	check->secret = strdup(secret);
	return secret_try(check->secret, check->user, check->password);
}

void http_authenticate(const char *header, const char *host, void (*done)(enum http_access access, void *arg),
                       void *arg)
{
	struct check *check = charge(host) ? calloc(1, sizeof *check) : NULL;

	if (!check) {
		done(ACCESS_THROTTLED, arg);
		return;
	}
	check->job = (struct job){.work = compare_slowly, .done = compared};
	check->done = done;
	check->arg = arg;
	snprintf(check->host, sizeof check->host, "%s", host);

	enum secret_match match = read_credentials(check, header) ? compare_quickly(check) : SECRET_WRONG;
	if (match != SECRET_SLOW)
		finish(check, match == SECRET_RIGHT ? check->earned : ACCESS_DENIED);
	else if (!job_submit(JOB_KEYS, &check->job))
		finish(check, ACCESS_THROTTLED);
}
