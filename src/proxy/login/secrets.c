/* What a pool keeps of its clients' logins, for the logins of its servers. */
#include "proxy/login/state.h"

void server_secret_free(struct server_secret *secret)
{
	secret_free(secret->secret);
	crypto_wipe(secret, sizeof(*secret));
}

static bool same_secret(const char *a, const char *b)
{
	if (!a || !b)
		return a == b;

	size_t len = strlen(a);
	return len == strlen(b) && crypto_equal(a, b, len);
}

/* Whether the server refused the pool's secret, or the pooler found it of no use. */
static bool blames_secret(const struct login_failure *failure)
{
	return failure->from_server &&
	       (!strcmp(failure->sqlstate, "28P01") || !strcmp(failure->sqlstate, SQLSTATE_POOLER));
}

void login_teach_pool(struct login *login, struct pool *pool)
{
	struct server_secret *learnt = &pool->login.learnt;

	pthread_mutex_lock(&pool->lock);
	if (!same_secret(learnt->secret, login->proven.secret) || (login->proven.has_keys && !learnt->has_keys)) {
		if (blames_secret(&pool->failure))
			pool->failures = 0;
		server_secret_free(learnt);
		*learnt = login->proven;
		login->proven.secret = NULL;
	}
	pool->login.typed = login->method == AUTH_TYPE_PAM || login->method == AUTH_TYPE_LDAP;
	pthread_mutex_unlock(&pool->lock);
}

bool login_server_secret(struct pool *pool, const struct config_database *entry, struct server_secret *out)
{
	const struct server_secret *learnt = &pool->login.learnt;
	const char *name = pool->user->name;
	bool forced = entry && entry->user && !strcmp(entry->user, name);
	const char *secret =
		forced && entry->password ? entry->password : config_find_secret(this_worker->config, name);

	*out = (struct server_secret){0};
	pthread_mutex_lock(&pool->lock);
	if (!secret || (pool->login.typed && !forced))
		secret = learnt->secret;
	if (same_secret(secret, learnt->secret))
		*out = *learnt;
	out->secret = secret ? strdup(secret) : NULL;
	pthread_mutex_unlock(&pool->lock);
	return out->secret || !secret;
}

void login_pool_free(struct pool *pool)
{
	server_secret_free(&pool->login.learnt);
}
