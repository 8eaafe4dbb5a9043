/* A name service for the addresses 192.0.2.N, which asks no server. Other addresses have no name.
 *   1  one.apps.test, which leads back to it       4  fails, as when no name server answers
 *   2  two.apps.test, which leads elsewhere        5  a "name" that spells the address
 *   3  evilapps.test, which leads back to it       6  slow.apps.test, once the file $HOST_NAMES_GATE is gone */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
	const char *name, *address;
} hosts[] = {[1] = {"one.apps.test", "192.0.2.1"},
             [2] = {"two.apps.test", "192.0.2.200"},
             [3] = {"evilapps.test", "192.0.2.3"},
             [5] = {"192.0.2.5", "192.0.2.5"},
             [6] = {"slow.apps.test", "192.0.2.6"}};
enum { HOSTS = sizeof(hosts) / sizeof(*hosts), FAILING = 4, SLOW = 6 };

int getnameinfo(const struct sockaddr *sa, socklen_t salen, char *host, socklen_t hostlen, char *serv,
                socklen_t servlen, int flags)
{
	const struct sockaddr_in *address = (const void *)sa;
	uint32_t number = sa->sa_family == AF_INET ? ntohl(address->sin_addr.s_addr) - 0xC0000200 : 0;
	const char *gate = getenv("HOST_NAMES_GATE");
	__typeof__(getnameinfo) *real = dlsym(RTLD_NEXT, "getnameinfo");

	if (flags & NI_NUMERICHOST)
		return real(sa, salen, host, hostlen, serv, servlen, flags);
	while (number == SLOW && gate && access(gate, F_OK) == 0)
		usleep(10000);
	if (number >= HOSTS || !hosts[number].name)
		return number == FAILING ? EAI_AGAIN : EAI_NONAME;
	(void)snprintf(host, hostlen, "%s", hosts[number].name);
	return 0;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req, struct addrinfo **pai)
{
	__typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");

	for (size_t i = 0; name && i < HOSTS; i++) {
		if (hosts[i].name && strcmp(name, hosts[i].name) == 0)
			return real(hosts[i].address, service, req, pai);
	}
	return real(name, service, req, pai);
}
