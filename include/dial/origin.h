/* origin.h: where a logged-in server came from, which is what cancelling its query and retiring it depend on.
 * It is one allocation, belongs to its server and holds nothing of any thread. */
#pragma once

#include "dial/handshake.h"
#include "dial/locator.h"

struct origin {
	struct endpoint endpoint;
	struct backend_key key; /* of length 0 if the server gave none */
	struct dns_name *name;  /* held; NULL unless the host is a name */
	struct dns_address address;
	size_t index;  /* in the host list */
	unsigned rank; /* see struct ranked_endpoint */
	bool encrypted;
	bool chosen_as_standby, chosen_as_writer;
	char host[];
};
