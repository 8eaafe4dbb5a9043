#include "net/proxy_header.h"

#include "wire/reader.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdlib.h>

enum { V1_MAX = 107, V1_WORDS = 6, V2_FIXED = 16, V2_LOCAL = 0x20, V2_PROXY = 0x21, V2_TCP4 = 0x11, V2_TCP6 = 0x21 };

static const char v1_signature[] = "PROXY ";
static const char v2_signature[] = "\r\n\r\n\0\r\nQUIT\n";

static void set_address(struct sockaddr_storage *out, sa_family_t family, const void *address, uint16_t port)
{
	if (family == AF_INET) {
		struct sockaddr_in in = {.sin_family = family, .sin_port = htons(port)};

		memcpy(&in.sin_addr, address, sizeof(in.sin_addr));
		memcpy(out, &in, sizeof(in));
	} else {
		struct sockaddr_in6 in = {.sin6_family = family, .sin6_port = htons(port)};

		memcpy(&in.sin6_addr, address, sizeof(in.sin6_addr));
		memcpy(out, &in, sizeof(in));
	}
}

static bool read_text_address(struct sockaddr_storage *out, sa_family_t family, const char *host, const char *port)
{
	struct in6_addr address;
	unsigned long number = strtoul(port, NULL, 10);

	if (!*port || port[strspn(port, "0123456789")] || number > UINT16_MAX || inet_pton(family, host, &address) != 1)
		return false;
	set_address(out, family, &address, (uint16_t)number);
	return true;
}

static enum proxy_header_result parse_v1(struct proxy_header *header, const uint8_t *bytes, size_t len)
{
	const uint8_t *end = memmem(bytes, len < V1_MAX ? len : V1_MAX, "\r\n", 2);
	char line[V1_MAX] = {0}, *rest = line, *words[V1_WORDS];

	if (!end)
		return len < V1_MAX ? PROXY_HEADER_PARTIAL : PROXY_HEADER_BAD;
	header->size = (size_t)(end - bytes) + 2;
	memcpy(line, bytes, header->size - 2);
	if (strlen(line) != header->size - 2)
		return PROXY_HEADER_BAD;
	for (size_t i = 0; i < V1_WORDS; i++)
		words[i] = strsep(&rest, " ");
	if (words[1] && !strcmp(words[1], "UNKNOWN"))
		return PROXY_HEADER_WHOLE;
	if (rest || !words[5] || (strcmp(words[1], "TCP4") != 0 && strcmp(words[1], "TCP6") != 0))
		return PROXY_HEADER_BAD;

	sa_family_t family = words[1][3] == '4' ? AF_INET : AF_INET6;
	bool ok = read_text_address(&header->source, family, words[2], words[4]) &&
	          read_text_address(&header->destination, family, words[3], words[5]);
	return ok ? PROXY_HEADER_WHOLE : PROXY_HEADER_BAD;
}

static enum proxy_header_result parse_v2(struct proxy_header *header, const uint8_t *bytes, size_t len)
{
	struct reader r = {bytes, len, false};

	read_bytes(&r, sizeof(v2_signature) - 1);
	uint8_t command = read_u8(&r);
	uint8_t transport = read_u8(&r);
	size_t body = read_u16(&r);

	if (r.failed)
		return PROXY_HEADER_PARTIAL;
	header->size = V2_FIXED + body;
	if ((command != V2_LOCAL && command != V2_PROXY) || header->size > PROXY_HEADER_MAX)
		return PROXY_HEADER_BAD;
	if (len < header->size)
		return PROXY_HEADER_PARTIAL;
	if (command == V2_LOCAL)
		return PROXY_HEADER_WHOLE;
	if (transport != V2_TCP4 && transport != V2_TCP6)
		return transport >> 4 <= 3 && (transport & 15) <= 2 ? PROXY_HEADER_WHOLE : PROXY_HEADER_BAD;

	sa_family_t family = transport == V2_TCP4 ? AF_INET : AF_INET6;
	size_t width = transport == V2_TCP4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	r.left = body;
	const uint8_t *addresses = read_bytes(&r, 2 * width);
	uint16_t source_port = read_u16(&r);
	uint16_t destination_port = read_u16(&r);

	if (r.failed || !addresses)
		return PROXY_HEADER_BAD;
	set_address(&header->source, family, addresses, source_port);
	set_address(&header->destination, family, addresses + width, destination_port);
	return PROXY_HEADER_WHOLE;
}

static bool could_be(const uint8_t *bytes, size_t len, const char *signature, size_t signature_len)
{
	return !memcmp(bytes, signature, len < signature_len ? len : signature_len);
}

enum proxy_header_result proxy_header_parse(struct proxy_header *header, const uint8_t *bytes, size_t len)
{
	*header = (struct proxy_header){0};
	if (!len)
		return PROXY_HEADER_PARTIAL;
	if (could_be(bytes, len, v1_signature, sizeof(v1_signature) - 1))
		return parse_v1(header, bytes, len);
	if (could_be(bytes, len, v2_signature, sizeof(v2_signature) - 1))
		return parse_v2(header, bytes, len);
	return PROXY_HEADER_ABSENT;
}
