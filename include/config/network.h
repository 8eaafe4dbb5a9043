/* network.h: ranges of IP addresses, for HBA rules and proxy_protocol_networks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

struct network {
	int family; /* AF_INET, AF_INET6, or AF_UNIX for every Unix socket client */
	uint8_t address[16], mask[16];
};

/* "10.0.0.0/8", "fd00::/8", or one address alone. */
bool network_parse(struct network *network, const char *text);
/* The same, but takes every spelling of an address that PostgreSQL does, such as "0/0" or "fe80::%eth0/64". */
bool network_parse_loosely(struct network *network, const char *text);
/* The network of an address under a mask, or the address alone if `mask` is NULL. False unless it is an IP address. */
bool network_around(struct network *network, const struct sockaddr *address, const struct sockaddr *mask);
/* Replaces the mask by one written as an address, such as "255.255.0.0". */
bool network_parse_mask(struct network *network, const char *text);
/* An IPv4-mapped address counts as IPv4. */
bool network_contains(const struct network *network, const struct sockaddr *address);
