#include "dial/locator.h"

#include "net/loop.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* On the heap, since its mail may outlive the locator. */
struct name_lookup {
	struct dns_waiter waiter;
	struct mail mail;
	struct loop *home;
	struct locator *owner; /* NULL once called off */
};

static bool locate_socket(struct locator *locator, const char *directory)
{
	struct sockaddr_un *address = &locator->literal.local;
	bool abstract = *directory == '@';
	int len = snprintf(address->sun_path, sizeof address->sun_path, "%s/.s.PGSQL.%d", directory, locator->port);

	if (len < 0 || (size_t)len >= sizeof address->sun_path)
		return error_set(&locator->error, "Unix socket path in \"%s\" is longer than %zu bytes", directory,
		                 sizeof address->sun_path - 1);
	if (abstract)
		address->sun_path[0] = '\0';
	address->sun_family = AF_UNIX;
	locator->literal.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)len + !abstract);
	return true;
}

/* With AI_NUMERICHOST, getaddrinfo only parses. */
static bool locate_address(struct locator *locator, const char *host)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
	struct addrinfo *found;

	if (getaddrinfo(host, NULL, &hints, &found) != 0)
		return false;
	memcpy(&locator->literal.local, found->ai_addr, found->ai_addrlen);
	locator->literal.size = found->ai_addrlen;
	freeaddrinfo(found);
	return true;
}

static void read_answer(struct locator *locator)
{
	if (dns_read(locator->name, locator->order, &locator->addresses, &locator->error))
		locator->count = locator->addresses.count;
}

static void on_answer(struct mail *mail)
{
	struct name_lookup *lookup = container_of(mail, struct name_lookup, mail);
	struct locator *locator = lookup->owner;

	free(lookup);
	if (!locator)
		return;
	locator->lookup = NULL;
	read_answer(locator);
	locator->found(locator);
}

static void post_answer(struct dns_waiter *waiter)
{
	struct name_lookup *lookup = container_of(waiter, struct name_lookup, waiter);

	loop_post(lookup->home, &lookup->mail);
}

static bool locate_name(struct locator *locator, const char *host)
{
	locator->name = dns_hold(host);

	struct name_lookup *lookup = locator->name ? malloc(sizeof *lookup) : NULL;
	if (!lookup) {
		error_set(&locator->error, "out of memory");
		return true;
	}
	*lookup = (struct name_lookup){
		.waiter.wake = post_answer, .mail.run = on_answer, .home = this_loop, .owner = locator};
	if (!dns_ready(locator->name, &lookup->waiter)) {
		locator->lookup = lookup;
		return false;
	}
	free(lookup);
	read_answer(locator);
	return true;
}

bool locator_start(struct locator *locator, const char *host, int port)
{
	locator_clear(locator);
	locator->port = port;
	if (*host == '/' || *host == '@')
		locator->count = locate_socket(locator, host);
	else if (locate_address(locator, host))
		locator->count = 1;
	else
		return locate_name(locator, host);
	return true;
}

static struct endpoint endpoint_of(const struct dns_address *address)
{
	struct endpoint endpoint;

	memset(&endpoint, 0, sizeof endpoint);
	endpoint.any.sa_family = address->family;
	if (address->family == AF_INET) {
		memcpy(&endpoint.v4.sin_addr, address->bytes, sizeof endpoint.v4.sin_addr);
		endpoint.size = sizeof endpoint.v4;
	} else {
		memcpy(&endpoint.v6.sin6_addr, address->bytes, sizeof endpoint.v6.sin6_addr);
		endpoint.size = sizeof endpoint.v6;
	}
	return endpoint;
}

static struct endpoint endpoint_at(const struct locator *locator, size_t index)
{
	struct endpoint endpoint = locator->name ? endpoint_of(&locator->addresses.items[index]) : locator->literal;

	if (endpoint.any.sa_family == AF_INET)
		endpoint.v4.sin_port = htons((uint16_t)locator->port);
	else if (endpoint.any.sa_family == AF_INET6)
		endpoint.v6.sin6_port = htons((uint16_t)locator->port);
	return endpoint;
}

void locator_prefer(struct locator *locator, const struct endpoint *endpoint)
{
	struct dns_address *items = locator->addresses.items;

	for (size_t i = 1; i < locator->count; i++) {
		const struct endpoint candidate = endpoint_at(locator, i);
		const struct dns_address address = items[i];

		if (endpoint_equal(&candidate, endpoint)) {
			memmove(items + 1, items, i * sizeof *items);
			items[0] = address;
		}
	}
}

bool locator_next(struct locator *locator, struct endpoint *endpoint)
{
	if (locator_exhausted(locator))
		return false;
	*endpoint = endpoint_at(locator, locator->next++);
	return true;
}

void locator_clear(struct locator *locator)
{
	if (locator->lookup && dns_abandon(&locator->lookup->waiter))
		free(locator->lookup);
	else if (locator->lookup)
		locator->lookup->owner = NULL;
	dns_drop(locator->name);
	locator->lookup = NULL;
	locator->name = NULL;
	locator->count = locator->next = 0;
}
