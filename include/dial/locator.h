/* locator.h: turns a configured host into the socket addresses to try, one after another.
 * Threads: the calling worker. A zeroed locator is clear. */
#pragma once

#include "net/dns.h"

#include <string.h>
#include <sys/un.h>

struct endpoint {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
	};
	socklen_t size;
};

/* An endpoint of size 0 equals none. */
static inline bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
	return a->size && a->size == b->size && memcmp(&a->local, &b->local, a->size) == 0;
}

struct locator {
	void (*found)(struct locator *locator); /* set by the owner, as is `order` */
	enum dns_order order;
	struct dns_name *name; /* held; NULL for an address or a socket directory */
	struct error error;    /* why there was no endpoint at all */

	struct name_lookup *lookup;
	struct endpoint literal;
	struct dns_addresses addresses;
	size_t count, next;
	int port;
};

/* True if the endpoints are known now. Otherwise `found` is called later, from the loop. */
bool locator_start(struct locator *locator, const char *host, int port);
/* Before the first locator_next: moves this endpoint to the front, if it is among them. */
void locator_prefer(struct locator *locator, const struct endpoint *endpoint);
/* False when there are no more. */
bool locator_next(struct locator *locator, struct endpoint *endpoint);
/* Calls off a lookup and forgets the endpoints. */
void locator_clear(struct locator *locator);

static inline bool locator_exhausted(const struct locator *locator)
{
	return locator->next == locator->count;
}

/* The DNS answer that gave the latest endpoint of a locator that has a `name`. */
static inline const struct dns_address *locator_address(const struct locator *locator)
{
	return &locator->addresses.items[locator->next - 1];
}
