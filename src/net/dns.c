/* dns.c: the cache of names and zones.
 * Locking: `lock` guards both lists and every field of their entries. It is released around calls to the resolver,
 * which may call back at once. Only the control thread removes entries, so it can keep its place in a list meanwhile.
 * The lists hold only hosts from the configuration and are searched once per new server connection. */
#include "net/dns.h"

#include "base/log.h"
#include "config/settings.h"

#include <arpa/inet.h>
#include <event2/event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define TICK (250 * USEC_PER_MSEC)
#define PATIENCE USEC_PER_SEC             /* with a query, when there is an older answer to use */
#define REFRESH_INTERVAL_MIN USEC_PER_SEC /* when nobody is waiting */
#define KEEP_UNUSED (3600 * USEC_PER_SEC)

struct entry {
	struct list node;
	char *text;
};

struct zone {
	struct entry entry;
	struct serial_query query;
	usec_t checked;
	uint32_t serial;
	int names;
	bool asking, known;
};

struct dns_name {
	struct entry entry;
	struct host_query query;
	struct list waiters;
	struct zone *zone;
	struct dns_addresses addresses; /* the last that were found */
	const char *failure;            /* why they may not be used, or NULL */
	usec_t asked, expires;
	unsigned holders, turn;
	bool asking, wanted, unanswered;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list names = {&names, &names}, zones = {&zones, &zones};
static usec_t max_ttl, nxdomain_ttl, zone_period;
static struct resolver *resolver;
static struct event *ticker; /* fires when `wakeup` is written to, and from then on every TICK */
static int wakeup = -1;

static struct dns_name *name_at(struct list *node)
{
	return container_of(node, struct dns_name, entry.node);
}

static struct zone *zone_at(struct list *node)
{
	return container_of(node, struct zone, entry.node);
}

/* Finds an entry in a sorted list, or adds a zeroed one at the start of `size` bytes. */
static struct entry *entry_for_locked(struct list *list, const char *text, size_t size)
{
	struct list *next = list->next;
	struct entry *entry;

	for (; next != list; next = next->next) {
		entry = container_of(next, struct entry, node);

		int order = strcasecmp(entry->text, text);
		if (order == 0)
			return entry;
		if (order > 0)
			break;
	}

	size_t len = strlen(text) + 1;
	entry = calloc(1, size + len);
	if (entry) {
		entry->text = memcpy((char *)entry + size, text, len);
		list_append(next, &entry->node);
	}
	return entry;
}

static bool usable_locked(const struct dns_name *name)
{
	return name->addresses.count && !name->failure;
}

/* Whether an expired answer should be used instead of waiting for the name servers. */
static bool fall_back_locked(const struct dns_name *name, usec_t now)
{
	return usable_locked(name) && (name->unanswered || (name->asking && now - name->asked >= PATIENCE));
}

static void wake_locked(struct dns_name *name)
{
	for (struct list *node; (node = list_pop(&name->waiters));) {
		struct dns_waiter *waiter = container_of(node, struct dns_waiter, node);

		waiter->wake(waiter);
	}
}

static void on_host(struct host_query *query, enum resolution outcome, const struct dns_addresses *found,
                    const char *cause)
{
	struct dns_name *name = container_of(query, struct dns_name, query);
	usec_t ttl = nxdomain_ttl;

	pthread_mutex_lock(&lock);
	bool changed = outcome == RESOLVED && name->addresses.count &&
	               (name->addresses.count != found->count ||
	                memcmp(name->addresses.items, found->items, found->count * sizeof *found->items) != 0);
	bool newly_failing = outcome != RESOLVED && !name->failure && !name->unanswered;
	if (outcome == RESOLVED) {
		name->addresses = *found;
		name->failure = NULL;
		ttl = max_ttl;
	} else if (outcome == RESOLUTION_FAILED && usable_locked(name)) {
		ttl = max_ttl < ttl ? max_ttl : ttl;
	} else {
		name->failure = cause;
	}
	name->unanswered = outcome == RESOLUTION_FAILED;
	name->expires = clock_now() + ttl;
	name->asking = false;
	wake_locked(name);
	pthread_mutex_unlock(&lock);

	if (changed)
		log_info("DNS: the addresses of %s have changed", name->entry.text);
	if (newly_failing && resolver)
		log_warning("DNS lookup failed: %s: %s", name->entry.text, cause);
}

static void on_serial(struct serial_query *query, bool found, uint32_t serial)
{
	struct zone *zone = container_of(query, struct zone, query);

	pthread_mutex_lock(&lock);
	/* The first serial may be newer than answers that came before it. */
	bool changed = found && (!zone->known || zone->serial != serial);
	if (changed) {
		zone->serial = serial;
		zone->known = true;
		list_each(node, &names)
			if (name_at(node)->zone == zone)
				name_at(node)->wanted = true;
	}
	zone->asking = false;
	pthread_mutex_unlock(&lock);
	if (changed)
		log_info("zone '%s' serial changed: %u", zone->entry.text, serial);
}

/* A host's zone is its name without the first label. */
static void join_zone_locked(struct dns_name *name)
{
	const char *dot = strchr(name->entry.text, '.');

	if (!dot || !dot[1])
		return;
	name->zone = (struct zone *)entry_for_locked(&zones, dot + 1, sizeof *name->zone);
	if (name->zone)
		name->zone->names++;
}

static void leave_zone_locked(struct dns_name *name)
{
	if (name->zone)
		name->zone->names--;
	name->zone = NULL;
}

static void refresh_name_locked(struct dns_name *name, usec_t now)
{
	if (!zone_period)
		leave_zone_locked(name);
	else if (!name->zone)
		join_zone_locked(name);
	if (name->asking) {
		if (fall_back_locked(name, now))
			wake_locked(name);
	} else if (name->wanted || !list_empty(&name->waiters) ||
	           (name->holders && now >= name->expires && now - name->asked >= REFRESH_INTERVAL_MIN)) {
		name->wanted = false;
		name->asking = true;
		name->asked = now;
		name->query.done = on_host;
		name->query.name = name->entry.text;
		name->query.had_v4 = !name->failure && dns_has_family(&name->addresses, AF_INET);
		name->query.had_v6 = !name->failure && dns_has_family(&name->addresses, AF_INET6);
		pthread_mutex_unlock(&lock);
		resolver_find_host(resolver, &name->query);
		pthread_mutex_lock(&lock);
	} else if (!name->holders && now - name->expires > KEEP_UNUSED) {
		leave_zone_locked(name);
		list_remove(&name->entry.node);
		free(name);
	}
}

static void refresh_zone_locked(struct zone *zone, usec_t now)
{
	if (zone->asking)
		return;
	if (!zone->names) {
		list_remove(&zone->entry.node);
		free(zone);
	} else if (!zone->checked || now - zone->checked >= zone_period) {
		zone->asking = true;
		zone->checked = now;
		zone->query.done = on_serial;
		pthread_mutex_unlock(&lock);
		resolver_find_serial(resolver, zone->entry.text, &zone->query);
		pthread_mutex_lock(&lock);
	}
}

/* The lock is released during the walk. A name added meanwhile may be missed, but it has made `wakeup` readable. */
static void on_tick(evutil_socket_t fd, short what, void *arg)
{
	usec_t now = clock_now();
	eventfd_t count;

	(void)arg;
	if (what & EV_READ)
		eventfd_read(fd, &count);
	pthread_mutex_lock(&lock);
	list_each_safe(node, &names)
		refresh_name_locked(name_at(node), now);
	list_each_safe(node, &zones)
		refresh_zone_locked(zone_at(node), now);
	pthread_mutex_unlock(&lock);
	event_add(ticker, &(struct timeval){.tv_usec = TICK});
}

bool dns_start(struct event_base *base, const struct settings *settings, struct error *error)
{
	resolver = resolver_new(base, settings->resolv_conf, error);
	if (!resolver)
		return false;
	wakeup = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	ticker = wakeup < 0 ? NULL : event_new(base, wakeup, EV_READ | EV_PERSIST, on_tick, NULL);
	if (!ticker || event_add(ticker, NULL) != 0) {
		error_set(error, "could not start the resolver: %m");
		dns_stop();
		return false;
	}
	dns_configure(settings);
	return true;
}

void dns_configure(const struct settings *settings)
{
	usec_t now = clock_now();

	resolver_reconsider(resolver);
	pthread_mutex_lock(&lock);
	max_ttl = settings->dns_max_ttl;
	nxdomain_ttl = settings->dns_nxdomain_ttl;
	zone_period = settings->dns_zone_check_period;
	list_each(node, &names) {
		struct dns_name *name = name_at(node);
		usec_t latest = now + (name->failure ? nxdomain_ttl : max_ttl);

		if (name->expires > latest)
			name->expires = latest;
	}
	pthread_mutex_unlock(&lock);
}

void dns_stop(void)
{
	struct resolver *stopping = resolver;

	resolver = NULL;
	if (stopping)
		resolver_free(stopping);
	if (ticker)
		event_free(ticker);
	if (wakeup >= 0)
		close(wakeup);
	ticker = NULL;
	wakeup = -1;
	for (struct list *node; (node = list_pop(&names)) || (node = list_pop(&zones));)
		free(container_of(node, struct entry, node));
}

struct dns_name *dns_hold(const char *text)
{
	pthread_mutex_lock(&lock);
	struct dns_name *name = (struct dns_name *)entry_for_locked(&names, text, sizeof *name);
	if (name && !name->waiters.next)
		list_init(&name->waiters);
	if (name)
		name->holders++;
	pthread_mutex_unlock(&lock);
	return name;
}

void dns_drop(struct dns_name *name)
{
	if (!name)
		return;
	pthread_mutex_lock(&lock);
	name->holders--;
	pthread_mutex_unlock(&lock);
}

bool dns_ready(struct dns_name *name, struct dns_waiter *waiter)
{
	usec_t now = clock_now();

	pthread_mutex_lock(&lock);
	bool ready = now < name->expires || fall_back_locked(name, now);
	if (!ready)
		list_append(&name->waiters, &waiter->node);
	pthread_mutex_unlock(&lock);
	if (!ready)
		eventfd_write(wakeup, 1);
	return ready;
}

bool dns_abandon(struct dns_waiter *waiter)
{
	pthread_mutex_lock(&lock);
	bool waiting = !list_empty(&waiter->node);
	list_remove(&waiter->node);
	pthread_mutex_unlock(&lock);
	return waiting;
}

/* How many of the addresses came before this one in the answer. */
static size_t place_in_answer(const struct dns_addresses *addresses, size_t index)
{
	size_t place = 0;

	for (size_t i = 0; i < addresses->count; i++)
		place += addresses->places[i] < addresses->places[index] ||
		         (addresses->places[i] == addresses->places[index] && i < index);
	return place;
}

bool dns_read(struct dns_name *name, enum dns_order order, struct dns_addresses *addresses, struct error *error)
{
	pthread_mutex_lock(&lock);
	const char *failure = name->failure;
	size_t count = failure ? 0 : name->addresses.count;
	for (size_t i = 0; i < count; i++) {
		size_t place = order == DNS_IN_TURN ? (i + count - name->turn % count) % count
		                                    : place_in_answer(&name->addresses, i);

		addresses->items[place] = name->addresses.items[i];
	}
	addresses->count = count;
	name->turn++;
	pthread_mutex_unlock(&lock);
	return count ||
	       error_set(error, "could not resolve \"%s\": %s", name->entry.text, failure ? failure : "no answer");
}

bool dns_withdrawn(struct dns_name *name, const struct dns_address *address)
{
	pthread_mutex_lock(&lock);
	bool withdrawn = name->addresses.count > 0;
	for (size_t i = 0; withdrawn && i < name->addresses.count; i++)
		withdrawn = memcmp(&name->addresses.items[i], address, sizeof *address) != 0;
	pthread_mutex_unlock(&lock);
	return withdrawn;
}

enum { ADDRESS_TEXT_MAX = INET6_ADDRSTRLEN + sizeof ",[]:0" };

/* PgBouncer prints each address with a port of 0. */
static void format_addresses(const struct dns_addresses *addresses, char *text)
{
	for (size_t i = 0; i < addresses->count; i++) {
		const struct dns_address *address = &addresses->items[i];
		bool v6 = address->family == AF_INET6;
		char bare[INET6_ADDRSTRLEN];

		text += snprintf(text, ADDRESS_TEXT_MAX, "%s%s%s%s:0", i ? "," : "", v6 ? "[" : "",
		                 inet_ntop(address->family, address->bytes, bare, sizeof bare), v6 ? "]" : "");
	}
}

void dns_each_host(void (*row)(void *arg, const char *hostname, int64_t ttl, const char *addrs), void *arg)
{
	usec_t now = clock_now();
	char text[DNS_ADDRESSES_MAX * ADDRESS_TEXT_MAX];

	pthread_mutex_lock(&lock);
	list_each(node, &names) {
		const struct dns_name *name = name_at(node);

		*text = '\0';
		if (!name->failure)
			format_addresses(&name->addresses, text);
		row(arg, name->entry.text, name->expires > now ? (name->expires - now) / USEC_PER_SEC : 0, text);
	}
	pthread_mutex_unlock(&lock);
}

void dns_each_zone(void (*row)(void *arg, const char *zonename, int64_t serial, int count), void *arg)
{
	pthread_mutex_lock(&lock);
	list_each(node, &zones)
		row(arg, zone_at(node)->entry.text, zone_at(node)->serial, zone_at(node)->names);
	pthread_mutex_unlock(&lock);
}

struct dns_counts dns_count(void)
{
	struct dns_counts counts = {0};

	pthread_mutex_lock(&lock);
	list_each(node, &names) {
		counts.names++;
		counts.queries += name_at(node)->asking;
		list_each(waiter, &name_at(node)->waiters)
			counts.pending++;
	}
	list_each(node, &zones) {
		counts.zones++;
		counts.queries += zone_at(node)->asking;
	}
	pthread_mutex_unlock(&lock);
	return counts;
}
