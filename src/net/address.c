#include "net/address.h"

#include <arpa/inet.h>
#include <stdio.h>

/* The kernel cuts a Unix socket's path to fit, which leaves the family. */
static bool fetch(struct address *address, int fd, bool peer)
{
	socklen_t size = sizeof *address;

	*address = (struct address){0};
	if ((peer ? getpeername(fd, &address->any, &size) : getsockname(fd, &address->any, &size)) < 0)
		return false;
	if (address_is_unix(address))
		*address = (struct address){.local = {.family = AF_UNIX, .uid = (uid_t)-1}};
	return true;
}

bool address_of_peer(struct address *address, int fd)
{
	struct ucred peer;
	socklen_t size = sizeof peer;

	if (!fetch(address, fd, true))
		return false;
	if (address_is_unix(address) && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
		address->local.pid = peer.pid;
		address->local.uid = peer.uid;
	}
	return true;
}

bool address_of_socket(struct address *address, int fd)
{
	return fetch(address, fd, false);
}

const char *address_host(const struct address *address, char text[ADDRESS_TEXT])
{
	if (address->any.sa_family == AF_INET)
		return inet_ntop(AF_INET, &address->v4.sin_addr, text, ADDRESS_TEXT);
	if (address->any.sa_family == AF_INET6)
		return inet_ntop(AF_INET6, &address->v6.sin6_addr, text, ADDRESS_TEXT);
	snprintf(text, ADDRESS_TEXT, "%s", address_is_unix(address) ? "unix" : "(none)");
	return text;
}

int address_port(const struct address *address)
{
	if (address->any.sa_family == AF_INET)
		return ntohs(address->v4.sin_port);
	return address->any.sa_family == AF_INET6 ? ntohs(address->v6.sin6_port) : 0;
}
