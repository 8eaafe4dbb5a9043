/* Finds out what rules with a host name, samehost or samenet need to know of a client's address. */
#include "config/hba.h"
#include "config/network.h"

#include <ifaddrs.h>
#include <netdb.h>

static enum hba_answer compare_interfaces(struct hba_host *host, const struct sockaddr *address)
{
	struct ifaddrs *interfaces;

	if (getifaddrs(&interfaces) != 0)
		return HBA_NO_ANSWER;
	for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
		struct network network;

		if (!interface->ifa_addr || !network_around(&network, interface->ifa_addr, NULL))
			continue;
		host->same_host |= network_contains(&network, address);
		network_around(&network, interface->ifa_addr, interface->ifa_netmask);
		host->same_net |= network_contains(&network, address);
	}
	freeifaddrs(interfaces);
	return HBA_ANSWERED;
}

/* Whoever controls an address can give it any name, so a name counts only if it leads back to the address.
 * Returns a result of getaddrinfo. */
static int confirm_name(const char *name, const struct network *client)
{
	struct addrinfo *addresses;
	struct network numeric;

	/* A "name" that spells an address would lead to that address without any lookup. */
	if (network_parse_loosely(&numeric, name))
		return EAI_NONAME;

	int result = getaddrinfo(
		name, NULL, &(struct addrinfo){.ai_family = client->family, .ai_socktype = SOCK_STREAM}, &addresses);
	if (result)
		return result;
	result = EAI_NONAME;
	for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
		if (network_contains(client, address->ai_addr))
			result = 0;
	}
	freeaddrinfo(addresses);
	return result;
}

static enum hba_answer find_name(struct hba_host *host, const struct sockaddr *address)
{
	socklen_t size = address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
	struct network client;

	network_around(&client, address, NULL);

	int result = getnameinfo(address, size, host->name, sizeof(host->name), NULL, 0, NI_NAMEREQD);
	if (!result)
		result = confirm_name(host->name, &client);
	if (result)
		*host->name = '\0';
	return !result || result == EAI_NONAME || result == EAI_NODATA ? HBA_ANSWERED : HBA_NO_ANSWER;
}

void hba_host_learn(struct hba_host *host, const struct sockaddr *address)
{
	if (host->question == HBA_ASK_INTERFACES)
		host->interfaces = compare_interfaces(host, address);
	else
		host->naming = find_name(host, address);
}
