/* address.h: an IP address and port, or the bare fact of a Unix socket, small enough to keep per client. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

struct address {
	union {
		struct sockaddr any; /* any.sa_family is AF_INET, AF_INET6 or AF_UNIX */
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct {
			sa_family_t family;
			pid_t pid; /* of the peer, where known */
			uid_t uid;
		} local;
	};
};

enum { ADDRESS_TEXT = INET6_ADDRSTRLEN };

/* The far end of a connected socket, with its credentials if it is a Unix socket. */
bool address_of_peer(struct address *address, int fd);
bool address_of_socket(struct address *address, int fd);
/* Writes the numeric host, or "unix", and returns `text`. */
const char *address_host(const struct address *address, char text[ADDRESS_TEXT]);
/* 0 for a Unix socket. */
int address_port(const struct address *address);

static inline bool address_is_unix(const struct address *address)
{
	return address->any.sa_family == AF_UNIX;
}
