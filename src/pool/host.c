#include "pool/host.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct host *hosts;

struct host *host_get(const struct config_host *named)
{
	size_t len = strlen(named->name), key_len = sizeof named->port + len;
	struct host *host, *fresh = calloc(1, sizeof *fresh + len + 1);

	if (!fresh)
		return NULL;
	fresh->port = named->port;
	memcpy(fresh->name, named->name, len + 1);
	quota_init(&fresh->quota);

	const char *key = (const char *)fresh + offsetof(struct host, port);
	pthread_mutex_lock(&lock);
	HASH_FIND(hh, hosts, key, key_len, host);
	if (!host) {
		HASH_ADD_KEYPTR(hh, hosts, key, key_len, fresh);
		host = fresh->hh.tbl ? fresh : NULL;
	}
	if (host)
		host->holds++;
	pthread_mutex_unlock(&lock);
	if (host != fresh)
		free(fresh);
	return host;
}

struct host *host_hold(struct host *host)
{
	if (!host)
		return NULL;
	pthread_mutex_lock(&lock);
	host->holds++;
	pthread_mutex_unlock(&lock);
	return host;
}

void host_drop(struct host *host)
{
	if (!host)
		return;
	pthread_mutex_lock(&lock);
	if (--host->holds == 0) {
		HASH_DELETE(hh, hosts, host);
		free(host);
	}
	pthread_mutex_unlock(&lock);
}

void host_note_failure(struct host *host, const char *text)
{
	pthread_mutex_lock(&lock);
	host->failing = true;
	host->login_failures++;
	snprintf(host->last_error, sizeof host->last_error, "%s", text);
	pthread_mutex_unlock(&lock);
}

void host_each(void (*visit)(const struct host *host, void *arg), void *arg)
{
	pthread_mutex_lock(&lock);
	for (const struct host *host = hosts; host; host = host->hh.next)
		visit(host, arg);
	pthread_mutex_unlock(&lock);
}
