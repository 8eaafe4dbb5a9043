/* resolver.h: DNS queries through c-ares on an event base. The cache in dns.h is its only user.
 * Threads: only the thread of that base.
 * Every query gets exactly one callback, which may come before the call returns, or during resolver_free. */
#pragma once

#include "base/error.h"

#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>

enum { DNS_ADDRESSES_MAX = 64 };

struct event_base;
struct resolver;

/* Has no padding and unused bytes are zero, so memcmp compares it. */
struct dns_address {
	sa_family_t family;
	uint8_t bytes[sizeof(struct in6_addr)];
};

struct dns_addresses {
	size_t count;
	struct dns_address items[DNS_ADDRESSES_MAX];
	uint16_t places[DNS_ADDRESSES_MAX]; /* where each stood in the answer */
};

enum resolution {
	RESOLVED,
	RESOLVED_NO_SUCH_NAME, /* the name servers say so */
	RESOLUTION_FAILED,     /* they did not say */
};

/* Lent to the resolver until its callback. */
struct host_query {
	/* With RESOLVED, `found` is sorted, free of repeats and not empty. Otherwise `cause` is a constant text. */
	void (*done)(struct host_query *query, enum resolution outcome, const struct dns_addresses *found,
	             const char *cause);
	const char *name;
	bool had_v4, had_v6; /* in the answer that is in use */

	/* The rest is the resolver's. */
	struct resolver *resolver;
	struct dns_addresses found;
};

static inline bool dns_has_family(const struct dns_addresses *addresses, sa_family_t family)
{
	for (size_t i = 0; i < addresses->count; i++) {
		if (addresses->items[i].family == family)
			return true;
	}
	return false;
}

struct serial_query {
	void (*done)(struct serial_query *query, bool found, uint32_t serial);
	struct resolver *resolver;
};

/* `resolv_conf` is empty for the system's file. */
struct resolver *resolver_new(struct event_base *base, const char *resolv_conf, struct error *error);
void resolver_free(struct resolver *resolver);
/* Has the configuration read again before a later query. A failed query does the same. */
void resolver_reconsider(struct resolver *resolver);
void resolver_find_host(struct resolver *resolver, struct host_query *query);
void resolver_find_serial(struct resolver *resolver, const char *zone, struct serial_query *query);
