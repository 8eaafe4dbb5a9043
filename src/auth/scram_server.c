#include "auth/scram_message.h"
#include "wire/build.h"

void scram_server_offer(const struct scram_server *server, struct buf *out)
{
	size_t mark = message_begin(out, 'R');

	put_u32(out, AUTH_REQUEST_SASL);
	if (server->binding.len)
		put_string(out, SCRAM_MECHANISM_PLUS);
	put_string(out, SCRAM_MECHANISM);
	put_u8(out, 0);
	message_end(out, mark);
}

static bool read_gs2_header(struct scram_server *server, struct reader *body, struct error *error)
{
	if (server->plus) {
		if (!scram_skip(body, SCRAM_BINDING_HEADER))
			return error_set(error,
			                 SCRAM_MECHANISM_PLUS " needs channel binding of type tls-server-end-point");
		scram_set_channel(&server->exchange, SCRAM_BINDING_HEADER, &server->binding);
	} else if (scram_skip(body, "n,,")) {
		scram_set_channel(&server->exchange, "n,,", NULL);
	} else if (scram_skip(body, "y,,")) {
		if (server->binding.len)
			return error_set(error, "the client did not see the offer of SCRAM channel binding");
		scram_set_channel(&server->exchange, "y,,", NULL);
	} else {
		return error_set(error, "malformed SCRAM header, or one that names an identity or a channel binding");
	}
	return true;
}

static void send_challenge(struct buf *out, const uint8_t *text, size_t len)
{
	size_t mark = message_begin(out, 'R');

	put_u32(out, AUTH_REQUEST_SASL_CONTINUE);
	buf_add(out, text, len);
	message_end(out, mark);
}

static void challenge(struct scram_exchange *exchange, const struct scram_salt *salt, struct buf *out)
{
	struct buf *transcript = &exchange->transcript;
	size_t start = buf_len(transcript);

	buf_add_text(transcript, "r=");
	buf_add(transcript, buf_bytes(&exchange->nonce), buf_len(&exchange->nonce));
	buf_add_text(transcript, ",s=");
	base64_put(transcript, salt->bytes, salt->len);
	buf_printf(transcript, ",i=%u", salt->iterations);
	if (transcript->failed)
		return;
	send_challenge(out, buf_bytes(transcript) + start, buf_len(transcript) - start);
	put_u8(transcript, ',');
}

static bool read_choice(struct scram_server *server, struct reader *body, struct error *error)
{
	const char *mechanism = read_string(body);
	uint32_t len = read_u32(body);

	server->plus = server->binding.len && !strcmp(mechanism, SCRAM_MECHANISM_PLUS);
	server->prompted = len == UINT32_MAX;
	if (body->failed || body->left != (server->prompted ? 0 : len))
		return error_set(error, "malformed SASLInitialResponse");
	if (!server->plus && strcmp(mechanism, SCRAM_MECHANISM) != 0)
		return error_set(error, "client selected an invalid SASL authentication mechanism");
	return true;
}

bool scram_server_challenged(const struct scram_server *server)
{
	return buf_len(&server->exchange.nonce);
}

bool scram_server_first(struct scram_server *server, struct reader body, const struct scram_salt *salt, struct buf *out,
                        struct error *error)
{
	struct scram_exchange *exchange = &server->exchange;

	if (!server->prompted) {
		if (!read_choice(server, &body, error))
			return false;
		if (server->prompted) {
			send_challenge(out, (const uint8_t *)"", 0);
			return true;
		}
	}
	if (!scram_message_check(body, error) || !read_gs2_header(server, &body, error))
		return false;
	buf_add(&exchange->transcript, body.pos, body.left);
	put_u8(&exchange->transcript, ',');

	scram_read(&body, 'n'); /* the startup packet names the user */
	struct scram_value nonce = scram_read(&body, 'r');
	scram_skip_extensions(&body, 0);
	if (!read_done(&body) || !scram_nonce_valid(nonce))
		return error_set(error, "malformed first SCRAM message");
	buf_add(&exchange->nonce, nonce.text, nonce.len);
	if (!scram_add_nonce(exchange))
		return error_set(error, "could not generate a nonce");
	challenge(exchange, salt, out);
	return scram_intact(exchange, error);
}

bool scram_server_final(struct scram_server *server, struct reader body, struct error *error)
{
	struct scram_exchange *exchange = &server->exchange;
	const uint8_t *start = body.pos;

	if (!scram_message_check(body, error))
		return false;

	struct scram_value channel = scram_read(&body, 'c');
	struct scram_value nonce = scram_read(&body, 'r');
	scram_skip_extensions(&body, 'p');
	const uint8_t *end = body.pos;
	struct scram_value proof = scram_read(&body, 'p');

	if (!read_done(&body) || base64_read(proof.text, proof.len, server->proof, SHA256_SIZE) != SHA256_SIZE)
		return error_set(error, "malformed final SCRAM message");
	if (!scram_value_is(channel, &exchange->channel))
		return error_set(error, "SCRAM channel binding check failed");
	if (!scram_value_is(nonce, &exchange->nonce))
		return error_set(error, "SCRAM nonce does not match");
	buf_add(&exchange->transcript, start, (size_t)(end - start) - 1);
	return scram_intact(exchange, error);
}

bool scram_server_verify(struct scram_server *server, struct scram_keys *keys, struct buf *out)
{
	uint8_t client_key[SHA256_SIZE], digest[SHA256_SIZE];
	bool right = scram_mask(&server->exchange, keys->stored_key, server->proof, client_key) &&
	             crypto_sha256(client_key, SHA256_SIZE, digest) &&
	             crypto_equal(digest, keys->stored_key, SHA256_SIZE) &&
	             scram_sign(&server->exchange, keys->server_key, digest);

	if (right) {
		size_t mark = message_begin(out, 'R');

		memcpy(keys->client_key, client_key, SHA256_SIZE);
		put_u32(out, AUTH_REQUEST_SASL_FINAL);
		buf_add_text(out, "v=");
		base64_put(out, digest, SHA256_SIZE);
		message_end(out, mark);
	}
	crypto_wipe(client_key, sizeof(client_key));
	return right;
}

void scram_server_free(struct scram_server *server)
{
	scram_exchange_free(&server->exchange);
	crypto_wipe(server, sizeof(*server));
}
