#include "config/network.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static size_t address_size(int family)
{
	return family == AF_INET ? 4 : family == AF_INET6 ? 16 : 0;
}

bool network_parse(struct network *network, const char *text)
{
	char address[INET6_ADDRSTRLEN] = "";
	size_t length = strcspn(text, "/");

	if (length >= sizeof(address))
		return false;
	memcpy(address, text, length);
	*network = (struct network){.family = strchr(address, ':') ? AF_INET6 : AF_INET};
	if (inet_pton(network->family, address, network->address) != 1)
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

bool network_parse_mask(struct network *network, const char *text)
{
	return inet_pton(network->family, text, network->mask) == 1;
}

bool network_contains(const struct network *network, const struct sockaddr *address)
{
	int family = address->sa_family;
	const uint8_t *bytes = NULL;

	if (family == AF_INET) {
		bytes = (const uint8_t *)&((const struct sockaddr_in *)(const void *)address)->sin_addr;
	} else if (family == AF_INET6) {
		const struct in6_addr *v6 = &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
		bool mapped = IN6_IS_ADDR_V4MAPPED(v6);

		family = mapped ? AF_INET : AF_INET6;
		bytes = v6->s6_addr + (mapped ? 12 : 0);
	}
	if (family != network->family)
		return false;
	for (size_t i = 0; bytes && i < address_size(family); i++) {
		if ((bytes[i] ^ network->address[i]) & network->mask[i])
			return false;
	}
	return true;
}
