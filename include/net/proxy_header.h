/* proxy_header.h: the header of the PROXY protocol, versions 1 and 2. No I/O. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

enum { PROXY_HEADER_MAX = 4096 };

struct proxy_header {
	size_t size;
	/* AF_UNSPEC when the connection's own addresses stand: LOCAL, UNKNOWN or a transport other than TCP. */
	struct sockaddr_storage source, destination;
};

enum proxy_header_result {
	PROXY_HEADER_WHOLE,
	PROXY_HEADER_PARTIAL,
	PROXY_HEADER_ABSENT, /* the bytes are something else */
	PROXY_HEADER_BAD,
};

/* Bytes after the header are left alone. */
enum proxy_header_result proxy_header_parse(struct proxy_header *header, const uint8_t *bytes, size_t len);
