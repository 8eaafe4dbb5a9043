/* host.h: one PostgreSQL server, known by the host and port as an entry writes them, over all databases and users.
 * Threads: any. Lifetime: counted holds. The configuration holds each host that it names. */
#pragma once

#include "base/hash.h"
#include "config/config.h"
#include "pool/quota.h"

enum host_role { HOST_ROLE_UNKNOWN, HOST_ROLE_PRIMARY, HOST_ROLE_STANDBY };

struct host {
	UT_hash_handle hh;
	int holds;           /* private */
	struct quota quota;  /* see pool/slots.h */
	_Atomic int working; /* servers that have logged in and are not closing */
	_Atomic enum host_role role;
	atomic_bool failing; /* the latest login there did not succeed */
	/* These two may be read only in a visitor of host_each. */
	uint64_t login_failures;
	char last_error[256];
	/* The key. */
	int port;
	char name[];
};

/* Finds or creates, and returns a held host, or NULL without memory. */
struct host *host_get(const struct config_host *named);
/* These two accept NULL. */
struct host *host_hold(struct host *host);
void host_drop(struct host *host);

void host_note_failure(struct host *host, const char *text);
/* Visits with the table locked, so be brief and call nothing above. */
void host_each(void (*visit)(const struct host *host, void *arg), void *arg);

/* NULL for NULL. */
static inline struct host *host_of(struct quota *quota)
{
	return quota ? container_of(quota, struct host, quota) : NULL;
}
