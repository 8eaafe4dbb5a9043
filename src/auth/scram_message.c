#include "auth/scram_message.h"

enum { NONCE_RANDOM_BYTES = 18 };

bool scram_message_check(struct reader message, struct error *error)
{
	if (message.failed || !message.left)
		return error_set(error, "malformed SCRAM message: it is empty");
	if (message.left > SCRAM_MESSAGE_MAX)
		return error_set(error, "SCRAM message is longer than %d bytes", SCRAM_MESSAGE_MAX);
	if (memchr(message.pos, 0, message.left))
		return error_set(error, "malformed SCRAM message: it holds a zero byte");
	return true;
}

bool scram_skip(struct reader *message, const char *text)
{
	size_t len = strlen(text);

	return message->left >= len && !memcmp(message->pos, text, len) && read_bytes(message, len);
}

struct scram_value scram_read(struct reader *message, char name)
{
	if (!scram_skip(message, (char[]){name, '=', 0})) {
		message->failed = true;
		return (struct scram_value){"", 0};
	}

	const uint8_t *comma = memchr(message->pos, ',', message->left);
	struct scram_value value = {(const char *)message->pos, comma ? (size_t)(comma - message->pos) : message->left};

	read_bytes(message, value.len + (comma != NULL));
	if (comma && !message->left)
		message->failed = true;
	return value;
}

void scram_skip_extensions(struct reader *message, char stop)
{
	while (!message->failed && message->left && (char)*message->pos != stop) {
		int letter = *message->pos | 0x20;

		if (letter < 'a' || letter > 'z')
			message->failed = true;
		scram_read(message, (char)*message->pos);
	}
}

bool scram_nonce_valid(struct scram_value nonce)
{
	for (size_t i = 0; i < nonce.len; i++) {
		if (nonce.text[i] < '!' || nonce.text[i] > '~')
			return false;
	}
	return nonce.len > 0;
}

bool scram_value_is(struct scram_value value, const struct buf *expected)
{
	return value.len && value.len == buf_len(expected) && !memcmp(value.text, buf_bytes(expected), value.len);
}

bool scram_add_nonce(struct scram_exchange *exchange)
{
	uint8_t random[NONCE_RANDOM_BYTES];

	if (*exchange->own)
		buf_add_text(&exchange->nonce, exchange->own);
	else if (crypto_random(random, sizeof(random)))
		base64_put(&exchange->nonce, random, sizeof(random));
	else
		return false;
	return true;
}

void scram_set_channel(struct scram_exchange *exchange, const char *header, const struct scram_binding *binding)
{
	char input[sizeof(SCRAM_BINDING_HEADER) + sizeof(binding->hash)];
	char *end = stpcpy(input, header);

	if (binding)
		end = mempcpy(end, binding->hash, binding->len);
	base64_put(&exchange->channel, input, (size_t)(end - input));
}

bool scram_sign(const struct scram_exchange *exchange, const uint8_t key[SHA256_SIZE], uint8_t out[SHA256_SIZE])
{
	return crypto_hmac(key, buf_bytes(&exchange->transcript), buf_len(&exchange->transcript), out);
}

bool scram_mask(const struct scram_exchange *exchange, const uint8_t stored_key[SHA256_SIZE],
                const uint8_t in[SHA256_SIZE], uint8_t out[SHA256_SIZE])
{
	if (!scram_sign(exchange, stored_key, out))
		return false;
	for (size_t i = 0; i < SHA256_SIZE; i++)
		out[i] ^= in[i];
	return true;
}

bool scram_intact(const struct scram_exchange *exchange, struct error *error)
{
	if (exchange->transcript.failed || exchange->channel.failed || exchange->nonce.failed)
		return error_set(error, "out of memory");
	return true;
}

void scram_exchange_free(struct scram_exchange *exchange)
{
	buf_free(&exchange->transcript);
	buf_free(&exchange->channel);
	buf_free(&exchange->nonce);
}
