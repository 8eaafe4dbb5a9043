/* A server's side of a login. The first byte chooses the terms, and the rest is its messages.
 * Whatever they are, no login succeeds without AuthenticationOk, or without binding where that is required, and the
 * password is sent only in answer to a request for it. */
#include <stdlib.h>

#include "dial/handshake.h"

static const char password[] = "the password";

static struct handshake_terms terms_from(uint8_t choice)
{
	return (struct handshake_terms){
		.user = "app",
		.secret = password,
		.connect_query = choice & 1 ? "select 1" : NULL,
		.binding.len = choice & 2 ? SHA256_SIZE : 0,
		.binding_required = choice & 4,
		.no_sql = choice & 8,
		.minor = choice & 16 ? 0 : HANDSHAKE_MINOR_NEWEST,
		.wanted = (enum session_attrs)((choice >> 5) % SESSION_ATTRS_PREFER_STANDBY),
	};
}

static bool requests(const struct message *message, uint32_t code)
{
	struct reader body = message_body(message);

	return message->type == 'R' && read_u32(&body) == code && !body.failed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = {data, size, false};
	struct handshake handshake = {.terms = terms_from(read_u8(&input)), .scram.exchange.own = "nonce"};
	enum handshake_verdict verdict = HANDSHAKE_GOING;
	bool accepted = false, asked = false;
	struct buf out = {0};
	struct message message;

	while (verdict < HANDSHAKE_DONE && message_frame(&message, input.pos, input.left, INT32_MAX) == FRAME_WHOLE) {
		accepted |= requests(&message, AUTH_REQUEST_OK);
		asked |= requests(&message, AUTH_REQUEST_PASSWORD) && !handshake.terms.binding_required;
		verdict = handshake_step(&handshake, &message, &out);
		if (verdict == HANDSHAKE_NEEDS_KEYS)
			verdict = handshake_prove(&handshake, &(struct scram_keys){0}, &out);
		read_bytes(&input, message.size);
	}
	if (verdict == HANDSHAKE_DONE && (!accepted || (handshake.terms.binding_required && !handshake.bound)))
		abort();
	if (!asked && buf_len(&out) && memmem(buf_bytes(&out), buf_len(&out), password, sizeof password) &&
	    !memmem(data, size, password, sizeof password - 1))
		abort();
	handshake_free(&handshake);
	buf_free(&out);
	return 0;
}
