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
/* Replaces the mask by one written as an address, such as "255.255.0.0". */
bool network_parse_mask(struct network *network, const char *text);
/* An IPv4-mapped address counts as IPv4. */
bool network_contains(const struct network *network, const struct sockaddr *address);
