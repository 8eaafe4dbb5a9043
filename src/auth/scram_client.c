#include "auth/scram_message.h"
#include "wire/build.h"

enum { FRESH, STARTED, CHALLENGED, PROVED, VERIFIED };

static void add_buf(struct buf *out, const struct buf *part)
{
	buf_add(out, buf_bytes(part), buf_len(part));
}

static bool expect(const struct scram_client *client, uint8_t steps, struct error *error)
{
	return client->steps == steps || error_set(error, "SCRAM message out of order");
}

static bool advance(struct scram_client *client, struct error *error)
{
	if (!scram_intact(&client->exchange, error))
		return false;
	client->steps++;
	return true;
}

bool scram_client_start(struct scram_client *client, struct reader body, const struct scram_binding *binding,
                        struct buf *out, struct error *error)
{
	struct scram_exchange *exchange = &client->exchange;
	bool can_bind = binding && binding->len, plain = false, plus = false;

	if (!expect(client, FRESH, error))
		return false;
	for (const char *name; (name = read_string(&body)) && *name;) {
		plain |= !strcmp(name, SCRAM_MECHANISM);
		plus |= can_bind && !strcmp(name, SCRAM_MECHANISM_PLUS);
	}
	if (!read_done(&body))
		return error_set(error, "malformed list of SASL mechanisms");
	if (!plain && !plus)
		return error_set(error, "none of the server's SASL mechanisms is supported");
	if (!scram_add_nonce(exchange))
		return error_set(error, "could not generate a nonce");

	/* "y" tells a server that did offer binding that somebody removed the offer. */
	const char *unbound = can_bind ? "y,," : "n,,";
	const char *header = plus ? SCRAM_BINDING_HEADER : unbound;
	scram_set_channel(exchange, header, plus ? binding : NULL);
	buf_add_text(&exchange->transcript, "n=,r=");
	add_buf(&exchange->transcript, &exchange->nonce);

	size_t mark = message_begin(out, 'p');
	put_string(out, plus ? SCRAM_MECHANISM_PLUS : SCRAM_MECHANISM);
	put_u32(out, (uint32_t)(strlen(header) + buf_len(&exchange->transcript)));
	buf_add_text(out, header);
	add_buf(out, &exchange->transcript);
	message_end(out, mark);
	return advance(client, error);
}

bool scram_client_challenge(struct scram_client *client, struct reader body, struct error *error)
{
	struct scram_exchange *exchange = &client->exchange;
	size_t own = buf_len(&exchange->nonce);

	if (!expect(client, STARTED, error) || !scram_message_check(body, error))
		return false;
	put_u8(&exchange->transcript, ',');
	buf_add(&exchange->transcript, body.pos, body.left);
	put_u8(&exchange->transcript, ',');

	struct scram_value nonce = scram_read(&body, 'r');
	struct scram_value salt = scram_read(&body, 's');
	struct scram_value iterations = scram_read(&body, 'i');
	scram_skip_extensions(&body, 0);
	if (!read_done(&body) || !scram_nonce_valid(nonce))
		return error_set(error, "malformed SCRAM challenge");
	if (nonce.len <= own || !scram_value_is((struct scram_value){nonce.text, own}, &exchange->nonce))
		return error_set(error, "SCRAM nonce does not match");
	if (!scram_salt_parse(&client->salt, iterations.text, iterations.len, salt.text, salt.len))
		return error_set(error, "SCRAM challenge needs a salt of 1 to %d bytes and 1 to %d iterations",
		                 SCRAM_SALT_MAX, SCRAM_ITERATIONS_MAX);
	buf_add(&exchange->nonce, nonce.text + own, nonce.len - own);
	return advance(client, error);
}

bool scram_client_prove(struct scram_client *client, const struct scram_keys *keys, struct buf *out,
                        struct error *error)
{
	struct scram_exchange *exchange = &client->exchange;
	struct buf *transcript = &exchange->transcript;
	size_t start = buf_len(transcript);
	uint8_t proof[SHA256_SIZE];

	if (!expect(client, CHALLENGED, error))
		return false;
	buf_add_text(transcript, "c=");
	add_buf(transcript, &exchange->channel);
	buf_add_text(transcript, ",r=");
	add_buf(transcript, &exchange->nonce);
	if (!scram_mask(exchange, keys->stored_key, keys->client_key, proof) ||
	    !scram_sign(exchange, keys->server_key, client->server_signature))
		return error_set(error, "could not compute the SCRAM proof");

	size_t mark = message_begin(out, 'p');
	buf_add(out, buf_bytes(transcript) + start, buf_len(transcript) - start);
	buf_add_text(out, ",p=");
	base64_put(out, proof, sizeof(proof));
	message_end(out, mark);
	return advance(client, error);
}

bool scram_client_verify(struct scram_client *client, struct reader body, struct error *error)
{
	uint8_t signature[SHA256_SIZE];

	if (!expect(client, PROVED, error) || !scram_message_check(body, error))
		return false;
	if (scram_skip(&body, "e="))
		return error_set(error, "SCRAM error from the server: %.*s", (int)body.left, (const char *)body.pos);

	struct scram_value value = scram_read(&body, 'v');
	scram_skip_extensions(&body, 0);
	if (!read_done(&body) || base64_read(value.text, value.len, signature, SHA256_SIZE) != SHA256_SIZE)
		return error_set(error, "malformed SCRAM server signature");
	if (!crypto_equal(signature, client->server_signature, SHA256_SIZE))
		return error_set(error, "wrong SCRAM server signature");
	return advance(client, error);
}

bool scram_client_unfinished(const struct scram_client *client)
{
	return client->steps != FRESH && client->steps != VERIFIED;
}

void scram_client_free(struct scram_client *client)
{
	scram_exchange_free(&client->exchange);
	crypto_wipe(client, sizeof(*client));
}
