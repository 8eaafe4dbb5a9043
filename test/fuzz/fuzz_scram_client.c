/* No pair of server messages passes for a server that holds the secret, or gets a salt past its limits. */
#include <stdlib.h>

#include "auth/scram.h"
#include "two_messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char mechanisms[] = "SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0";
	struct two_messages input = two_messages(data, size);
	struct reader offer = {(const uint8_t *)mechanisms, sizeof(mechanisms), false};
	struct scram_client client = {.exchange.own = "client"};
	struct scram_binding binding = {.len = input.options & 1 ? SHA256_SIZE : 0};
	struct scram_keys keys = {0};
	struct buf out = {0};
	struct error error;

	if (!scram_client_start(&client, offer, &binding, &out, &error))
		abort();
	if (scram_client_challenge(&client, input.first, &error)) {
		if (client.salt.len > SCRAM_SALT_MAX || client.salt.iterations - 1 >= SCRAM_ITERATIONS_MAX ||
		    !scram_client_prove(&client, &keys, &out, &error))
			abort();
	}
	if (scram_client_verify(&client, input.second, &error) || !scram_client_unfinished(&client))
		abort();
	scram_client_free(&client);
	buf_free(&out);
	return 0;
}
