#include "config/network.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

static size_t address_size(int family)
{
	return family == AF_INET ? 4 : family == AF_INET6 ? 16 : 0;
}

static const uint8_t *address_bytes(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return (const uint8_t *)&((const struct sockaddr_in *)(const void *)address)->sin_addr;
	return ((const struct sockaddr_in6 *)(const void *)address)->sin6_addr.s6_addr;
}

static bool parse(struct network *network, const char *text, bool loosely)
{
	char address[INET6_ADDRSTRLEN + IF_NAMESIZE] = "";
	size_t length = strcspn(text, "/");
	struct in_addr v4;

	if (length >= sizeof(address))
		return false;
	memcpy(address, text, length);
	*network = (struct network){.family = strchr(address, ':') ? AF_INET6 : AF_INET};
	if (loosely && network->family == AF_INET6)
		address[strcspn(address, "%")] = '\0';
	if (loosely && !strchr(address, ' ') && inet_aton(address, &v4))
		memcpy(network->address, &v4, sizeof(v4));
	else if (inet_pton(network->family, address, network->address) != 1)
		return false;

	unsigned long most = 8 * address_size(network->family);
	unsigned long bits = most;
	if (text[length]) {
		char *end;

		bits = strtoul(text + length + 1, &end, 10);
		if (!isdigit((unsigned char)text[length + 1]) || *end || bits > most)
			return false;
	}
	for (unsigned long bit = 0; bit < bits; bit++)
		network->mask[bit / 8] |= 0x80U >> bit % 8;
	return true;
}

bool network_parse(struct network *network, const char *text)
{
	return parse(network, text, false);
}

bool network_parse_loosely(struct network *network, const char *text)
{
	return parse(network, text, true);
}

bool network_parse_mask(struct network *network, const char *text)
{
	struct network mask;

	if (strchr(text, '/') || !network_parse_loosely(&mask, text) || mask.family != network->family)
		return false;
	memcpy(network->mask, mask.address, sizeof(network->mask));
	return true;
}

bool network_around(struct network *network, const struct sockaddr *address, const struct sockaddr *mask)
{
	*network = (struct network){.family = address->sa_family};
	if (!address_size(network->family))
		return false;

	const uint8_t *bytes = address_bytes(address);
	if (network->family == AF_INET6 && IN6_IS_ADDR_V4MAPPED((const void *)bytes)) {
		network->family = AF_INET;
		bytes += 12;
	}

	size_t size = address_size(network->family);
	memcpy(network->address, bytes, size);
	/* A mask of zeros is one that was never set, and must not make the whole world a neighbour. */
	if (mask && mask->sa_family == network->family && *address_bytes(mask))
		memcpy(network->mask, address_bytes(mask), size);
	else
		memset(network->mask, 0xff, size);
	return true;
}

bool network_contains(const struct network *network, const struct sockaddr *address)
{
	struct network single;

	network_around(&single, address, NULL);
	for (size_t i = 0; i < address_size(single.family); i++) {
		if ((single.address[i] ^ network->address[i]) & network->mask[i])
			return false;
	}
	return single.family == network->family;
}
