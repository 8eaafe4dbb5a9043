/* dns.h: the process's cache of host names.
 * Threads:   start, configure and stop on the control thread, where all queries run. The rest on any thread, under
 *            one lock that is never held across I/O.
 * Ownership: a dns_name lives while it is held. A held name is looked up again whenever its answer expires.
 * While the name servers fail or are slow, the last answer stays in use. */
#pragma once

#include "base/list.h"
#include "net/resolver.h"

struct settings;
struct dns_name;

bool dns_start(struct event_base *base, const struct settings *settings, struct error *error);
/* After a reload or SET. */
void dns_configure(const struct settings *settings);
/* After every name has been dropped. Harmless if dns_start failed or never ran. */
void dns_stop(void);

/* NULL: out of memory. */
struct dns_name *dns_hold(const char *text);
/* Accepts NULL. */
void dns_drop(struct dns_name *name);

struct dns_waiter {
	struct list node;
	/* Runs on the control thread under the lock, so it should only post to the waiter's thread. */
	void (*wake)(struct dns_waiter *waiter);
};

/* True if dns_read may be called now. Otherwise `waiter` is woken once, when it may. */
bool dns_ready(struct dns_name *name, struct dns_waiter *waiter);
/* Withdraws a waiter. False if it has been woken already. */
bool dns_abandon(struct dns_waiter *waiter);
enum dns_order {
	DNS_IN_TURN, /* sorted, and starting one further along at each call */
	DNS_AS_ANSWERED,
};

/* The addresses, or false and the reason why there are none. */
bool dns_read(struct dns_name *name, enum dns_order order, struct dns_addresses *addresses, struct error *error);
/* Whether the name now has addresses and this one is not among them. A failed lookup withdraws nothing. */
bool dns_withdrawn(struct dns_name *name, const struct dns_address *address);

/* The rows of SHOW DNS_HOSTS and DNS_ZONES, in name order. `row` runs under the lock and must not call back. */
void dns_each_host(void (*row)(void *arg, const char *hostname, int64_t ttl, const char *addrs), void *arg);
void dns_each_zone(void (*row)(void *arg, const char *zonename, int64_t serial, int count), void *arg);

/* For SHOW LISTS. */
struct dns_counts {
	int names, zones, queries, pending;
};
struct dns_counts dns_count(void);
