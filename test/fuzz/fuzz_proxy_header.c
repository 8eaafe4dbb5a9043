/* A PROXY header is read only within its size, and the same whatever follows it. */
#include <stdlib.h>
#include <string.h>

#include "net/proxy_header.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct proxy_header header, again;

	if (proxy_header_parse(&header, data, size) != PROXY_HEADER_WHOLE)
		return 0;
	if (header.size > size || header.size > PROXY_HEADER_MAX ||
	    header.source.ss_family != header.destination.ss_family)
		abort();
	if (proxy_header_parse(&again, data, header.size - 1) != PROXY_HEADER_PARTIAL)
		abort();
	if (proxy_header_parse(&again, data, header.size) != PROXY_HEADER_WHOLE || again.size != header.size ||
	    again.source.ss_family != header.source.ss_family)
		abort();
	return 0;
}
