/* hosts.h: what a pool has learnt about its hosts, and the order in which one login tries them.
 * Threads: any worker; these functions take pool->lock. Hosts are known by their place in the list, and what was learnt
 * is forgotten when the database's generation moves on. */
#pragma once

#include "config/config.h"
#include "dial/locator.h"

#define PROBE_INTERVAL_MIN USEC_PER_SEC
#define PROBE_INTERVAL_MAX (15 * USEC_PER_SEC)

struct pool;

/* A login's rank is 0 if it got its first choice. It is 1 for the fallback of prefer-standby, and the host's place in
 * the list for a URL that takes any server in written order. */
struct ranked_endpoint {
	struct endpoint endpoint;
	unsigned rank;
};

enum first_host { FIRST_IN_TURN, FIRST_LAST_USED, FIRST_AS_WRITTEN };

struct host_order {
	uint8_t hosts[CONFIG_HOSTS_MAX];
	uint64_t only_3_0; /* bit n: host n refuses protocol 3.2 instead of negotiating */
};

/* Every host once: from the first one on, with those that failed lately at the end. */
void hosts_order(struct pool *pool, uint32_t generation, size_t count, enum first_host first, struct host_order *order);
void hosts_failed(struct pool *pool, uint32_t generation, size_t host, usec_t avoid_until);
void hosts_worked(struct pool *pool, uint32_t generation, size_t host, bool only_3_0, unsigned rank);
/* When the latest login succeeded, if its rank was below this one. Otherwise 0. */
usec_t hosts_outranked_at(struct pool *pool, uint32_t generation, unsigned rank);
/* False if a probe is running, or one ended less than `interval` ago. After true, call hosts_end_probe. */
bool hosts_begin_probe(struct pool *pool, uint32_t generation, usec_t interval);
void hosts_end_probe(struct pool *pool, uint32_t generation);
/* A standby has been seen to leave recovery, and when that last happened (0 for never). */
void hosts_promoted(struct pool *pool, uint32_t generation, size_t host);
usec_t hosts_promoted_at(struct pool *pool, uint32_t generation, size_t host);
