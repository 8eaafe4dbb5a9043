/* No pair of client messages proves knowledge of a key that the client never had. */
#include <stdlib.h>

#include "auth/scram.h"
#include "auth/secret.h"
#include "two_messages.h"
#include "wire/build.h"

enum { OFFER_BINDING = 1, CHOOSE_BINDING = 2, AS_SECRET = 4 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct two_messages input = two_messages(data, size);
	struct scram_server server = {.exchange.own = "server", .binding.len = input.options & OFFER_BINDING ? 3 : 0};
	struct scram_credential stored = {.salt = {.iterations = 1, .len = 4}};
	struct buf initial = {0}, out = {0};
	struct error error;

	if (input.options & AS_SECRET) {
		buf_add(&initial, input.first.pos, input.first.left);
		if (secret_parse_scram(buf_string(&initial), &stored) !=
		    (secret_kind(buf_string(&initial)) == SECRET_SCRAM))
			abort();
		buf_free(&initial);
		return 0;
	}
	put_string(&initial, input.options & CHOOSE_BINDING ? "SCRAM-SHA-256-PLUS" : "SCRAM-SHA-256");
	put_u32(&initial, (uint32_t)input.first.left);
	buf_add(&initial, input.first.pos, input.first.left);

	struct reader first = {buf_bytes(&initial), buf_len(&initial), false};
	if (scram_server_first(&server, first, &stored.salt, &out, &error) &&
	    scram_server_final(&server, input.second, &error) && scram_server_verify(&server, &stored.keys, &out))
		abort();
	scram_server_free(&server);
	buf_free(&initial);
	buf_free(&out);
	return 0;
}
