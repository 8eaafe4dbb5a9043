#include "pool/credentials.h"

#include "auth/crypto.h"
#include "auth/secret.h"
#include "pool/registry.h"
#include "pool/worker.h"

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

void pool_learn_secret(struct pool *pool, struct server_secret *proven, bool typed)
{
	struct server_secret *learnt = &pool->credentials.learnt;

	pthread_mutex_lock(&pool->lock);
	if (!same_secret(learnt->secret, proven->secret) || (proven->has_keys && !learnt->has_keys)) {
		if (blames_secret(&pool->failure))
			pool->failures = 0;
		server_secret_free(learnt);
		*learnt = *proven;
		proven->secret = NULL;
		pool->described = false;
	}
	pool->credentials.typed = typed;
	pthread_mutex_unlock(&pool->lock);
}

bool pool_server_secret(struct pool *pool, const struct config_database *entry, struct server_secret *out)
{
	const struct server_secret *learnt = &pool->credentials.learnt;
	const char *name = pool->user->name;
	bool forced = entry && entry->user && !strcmp(entry->user, name);
	const char *secret =
		forced && entry->password ? entry->password : config_find_secret(this_worker->config, name);

	*out = (struct server_secret){0};
	pthread_mutex_lock(&pool->lock);
	if (!secret || (pool->credentials.typed && !forced))
		secret = learnt->secret;
	if (same_secret(secret, learnt->secret))
		*out = *learnt;
	out->secret = secret ? strdup(secret) : NULL;
	pthread_mutex_unlock(&pool->lock);
	return out->secret || !secret;
}
