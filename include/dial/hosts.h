/* hosts.h: what a pool has learnt about its hosts, and the order in which one login tries them.
 * Threads: any worker; these functions take pool->lock. Hosts are known by their place in the list, and what was learnt
 * is forgotten when the database's generation moves on. */
#pragma once

#include "config/config.h"

struct pool;

struct host_order {
	uint8_t hosts[CONFIG_HOSTS_MAX];
	uint64_t only_3_0; /* bit n: host n refuses protocol 3.2 instead of negotiating */
};

/* Every host once: from the one whose turn it is, with those that failed lately at the end. */
void hosts_order(struct pool *pool, uint32_t generation, const struct config_database *entry, struct host_order *order);
void hosts_failed(struct pool *pool, uint32_t generation, size_t host, usec_t avoid_until);
void hosts_worked(struct pool *pool, uint32_t generation, size_t host, bool only_3_0);
/* A standby has been seen to leave recovery, and when that last happened (0 for never). */
void hosts_promoted(struct pool *pool, uint32_t generation, size_t host);
usec_t hosts_promoted_at(struct pool *pool, uint32_t generation, size_t host);
