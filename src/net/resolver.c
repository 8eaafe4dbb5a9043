#include "net/resolver.h"

#include "base/buf.h"
#include "base/list.h"
#include "base/log.h"

/* The calls that replace ares_query and ares_parse_soa_reply do not exist in c-ares 1.18. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>

/* c-ares doubles the wait at each try. Its defaults would leave a name unanswered for over a minute. */
enum { FIRST_WAIT_MS = 1000, TRIES = 3 };

struct resolver {
	struct event_base *base;
	struct event *timer;
	ares_channel channel;
	struct list sockets;
	unsigned running;
	bool reopen;
	char resolv_conf[];
};

struct watched_socket {
	struct list node;
	struct event *event;
};

static void arm_timer(struct resolver *resolver)
{
	struct timeval wait;

	if (ares_timeout(resolver->channel, NULL, &wait))
		event_add(resolver->timer, &wait);
	else
		event_del(resolver->timer);
}

static void on_event(evutil_socket_t fd, short what, void *arg)
{
	struct resolver *resolver = arg;

	ares_process_fd(resolver->channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
	                what & EV_WRITE ? fd : ARES_SOCKET_BAD);
	arm_timer(resolver);
}

/* If a socket cannot be watched, its queries time out. */
static void on_socket_state(void *arg, ares_socket_t fd, int readable, int writable)
{
	struct resolver *resolver = arg;
	struct watched_socket *watched;

	list_each_safe(node, &resolver->sockets) {
		watched = container_of(node, struct watched_socket, node);
		if (event_get_fd(watched->event) == fd) {
			list_remove(node);
			event_free(watched->event);
			free(watched);
			break;
		}
	}
	watched = readable || writable ? malloc(sizeof *watched) : NULL;
	if (!watched)
		return;

	short what = (short)(EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
	watched->event = event_new(resolver->base, fd, what, on_event, resolver);
	if (!watched->event) {
		free(watched);
		return;
	}
	event_add(watched->event, NULL);
	list_append(&resolver->sockets, &watched->node);
}

/* c-ares passes over a file that is missing, and before 1.22 over a name server that has a port. */
static bool read_name_servers(const char *path, struct buf *servers, struct error *error)
{
	FILE *file = fopen(path, "re");
	char line[512], server[128];

	if (!file)
		return error_set(error, "could not open resolv_conf \"%s\": %m", path);
	while (fgets(line, sizeof line, file))
		if (sscanf(line, " nameserver %127[^ \t\r\n#;]", server) == 1)
			buf_printf(servers, "%s%s", buf_len(servers) ? "," : "", server);

	bool failed = ferror(file) || servers->failed;
	if (fclose(file) != 0 || failed)
		return error_set(error, "could not read resolv_conf \"%s\": %m", path);
	return true;
}

static bool set_name_servers(ares_channel channel, const char *path, struct error *error)
{
	struct buf servers = {0};
	bool ok = read_name_servers(path, &servers, error);
	const char *list = ok && buf_len(&servers) ? buf_string(&servers) : NULL;

	if (list && ares_set_servers_ports_csv(channel, list) != ARES_SUCCESS)
		ok = error_set(error, "resolv_conf \"%s\" has an invalid name server among \"%s\"", path, list);
	buf_free(&servers);
	return ok;
}

/* Before 1.22, c-ares makes an invalid name with the search domain ".", which systemd-resolved writes, and stops there.
 * An empty domain means the same. Replaces the channel if it has such a domain. */
static int mend_root_domain(ares_channel *channel, struct ares_options *options, int mask)
{
	struct ares_options read;
	int read_mask, status = ares_save_options(*channel, &read, &read_mask);
	bool has_root = false;

	for (int i = 0; status == ARES_SUCCESS && i < read.ndomains; i++) {
		if (strcmp(read.domains[i], ".") == 0) {
			*read.domains[i] = '\0';
			has_root = true;
		}
	}
	if (has_root || status != ARES_SUCCESS)
		ares_destroy(*channel);
	if (has_root) {
		options->domains = read.domains;
		options->ndomains = read.ndomains;
		status = ares_init_options(channel, options, mask | ARES_OPT_DOMAINS);
	}
	ares_destroy_options(&read);
	return status;
}

/* Replaces the channel, or leaves the old one after a failure. */
static bool open_channel(struct resolver *resolver, struct error *error)
{
	struct ares_options options = {.timeout = FIRST_WAIT_MS,
	                               .tries = TRIES,
	                               .sock_state_cb = on_socket_state,
	                               .sock_state_cb_data = resolver,
	                               .resolvconf_path = resolver->resolv_conf};
	int mask = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
	ares_channel channel;

#ifdef ARES_OPT_QUERY_CACHE
	mask |= ARES_OPT_QUERY_CACHE; /* with a lifetime of 0: dns_max_ttl alone decides */
#endif
	mask |= *resolver->resolv_conf ? ARES_OPT_RESOLVCONF : 0;

	int status = ares_init_options(&channel, &options, mask);
	if (status == ARES_SUCCESS && ARES_VERSION < 0x011600)
		status = mend_root_domain(&channel, &options, mask);
	if (status != ARES_SUCCESS)
		return error_set(error, "could not start the resolver: %s", ares_strerror(status));
	if (*resolver->resolv_conf && !set_name_servers(channel, resolver->resolv_conf, error)) {
		ares_destroy(channel);
		return false;
	}
	if (resolver->channel)
		ares_destroy(resolver->channel);
	resolver->channel = channel;
	return true;
}

struct resolver *resolver_new(struct event_base *base, const char *resolv_conf, struct error *error)
{
	size_t size = strlen(resolv_conf) + 1;
	struct resolver *resolver = calloc(1, sizeof *resolver + size);

	if (!resolver || ares_library_init(ARES_LIB_INIT_ALL) != ARES_SUCCESS) {
		free(resolver);
		error_set(error, "could not start the resolver: out of memory");
		return NULL;
	}
	memcpy(resolver->resolv_conf, resolv_conf, size);
	list_init(&resolver->sockets);
	resolver->base = base;
	resolver->timer = evtimer_new(base, on_event, resolver);
	if (!resolver->timer)
		error_set(error, "could not start the resolver: out of memory");
	else if (open_channel(resolver, error))
		return resolver;
	resolver_free(resolver);
	return NULL;
}

void resolver_free(struct resolver *resolver)
{
	if (resolver->channel)
		ares_destroy(resolver->channel);
	if (resolver->timer)
		event_free(resolver->timer);
	ares_library_cleanup();
	free(resolver);
}

void resolver_reconsider(struct resolver *resolver)
{
	resolver->reopen = true;
}

static void begin_query(struct resolver *resolver)
{
	struct error error;

	if (resolver->reopen && !resolver->running) {
		resolver->reopen = false;
		if (!open_channel(resolver, &error))
			log_warning("%s", error.text);
	}
	resolver->running++;
}

static int compare_addresses(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct dns_address));
}

/* Keeps the lowest addresses of an answer that has too many, so that its order never matters. */
static void add_address(struct dns_addresses *set, const struct sockaddr *from)
{
	struct dns_address address = {.family = from->sa_family};
	size_t at = 0;

	if (from->sa_family == AF_INET)
		memcpy(address.bytes, &((const struct sockaddr_in *)from)->sin_addr, sizeof(struct in_addr));
	else
		memcpy(address.bytes, &((const struct sockaddr_in6 *)from)->sin6_addr, sizeof(struct in6_addr));
	while (at < set->count && compare_addresses(&set->items[at], &address) < 0)
		at++;
	if (at == DNS_ADDRESSES_MAX || (at < set->count && compare_addresses(&set->items[at], &address) == 0))
		return;
	if (set->count < DNS_ADDRESSES_MAX)
		set->count++;
	memmove(&set->items[at + 1], &set->items[at], (set->count - at - 1) * sizeof address);
	memmove(&set->places[at + 1], &set->places[at], (set->count - at - 1) * sizeof *set->places);
	set->items[at] = address;
	set->places[at] = (uint16_t)(set->count - 1);
}

static void ask_for(struct host_query *query, int family);

/* A query for both families has one status, which hides a failure for one of them behind the other's answer. So a
 * family that has lost all its addresses is asked for again, alone. */
static void on_addresses(void *arg, int status, int timeouts, struct ares_addrinfo *result)
{
	struct host_query *query = arg;
	enum resolution outcome = RESOLVED;

	for (const struct ares_addrinfo_node *node = result ? result->nodes : NULL; node; node = node->ai_next)
		add_address(&query->found, node->ai_addr);
	if (result)
		ares_freeaddrinfo(result);
	if (status == ARES_SUCCESS && !query->found.count)
		status = ARES_ENODATA;
	/* The family that has records may be the one that timed out. */
	if (status == ARES_ENODATA && timeouts)
		status = ARES_ETIMEOUT;
	if (status != ARES_SUCCESS && status != ARES_ENOTFOUND && status != ARES_ENODATA && status != ARES_EBADNAME) {
		outcome = RESOLUTION_FAILED;
		query->resolver->reopen = true;
	} else if (query->had_v4 && !dns_has_family(&query->found, AF_INET)) {
		query->had_v4 = false;
		ask_for(query, AF_INET);
		return;
	} else if (query->had_v6 && !dns_has_family(&query->found, AF_INET6)) {
		query->had_v6 = false;
		ask_for(query, AF_INET6);
		return;
	} else if (!query->found.count) {
		outcome = RESOLVED_NO_SUCH_NAME;
	}
	query->resolver->running--;
	query->done(query, outcome, &query->found, ares_strerror(status));
}

static void ask_for(struct host_query *query, int family)
{
	const struct ares_addrinfo_hints hints = {
		.ai_flags = ARES_AI_NOSORT, .ai_family = family, .ai_socktype = SOCK_STREAM};

	ares_getaddrinfo(query->resolver->channel, query->name, NULL, &hints, on_addresses, query);
}

void resolver_find_host(struct resolver *resolver, struct host_query *query)
{
	query->resolver = resolver;
	query->found.count = 0;
	begin_query(resolver);
	ask_for(query, AF_UNSPEC);
	arm_timer(resolver);
}

static void on_serial(void *arg, int status, int timeouts, unsigned char *reply, int len)
{
	struct serial_query *query = arg;
	struct ares_soa_reply *soa = NULL;
	bool found = status == ARES_SUCCESS && ares_parse_soa_reply(reply, len, &soa) == ARES_SUCCESS;

	(void)timeouts;
	query->resolver->running--;
	query->done(query, found, found ? soa->serial : 0);
	if (found)
		ares_free_data(soa);
}

void resolver_find_serial(struct resolver *resolver, const char *zone, struct serial_query *query)
{
	query->resolver = resolver;
	begin_query(resolver);
	ares_query(resolver->channel, zone, ns_c_in, ns_t_soa, on_serial, query);
	arm_timer(resolver);
}
