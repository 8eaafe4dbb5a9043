/* scram_message.h: what the two SCRAM roles share. Private to auth. */
#pragma once

#include "auth/scram.h"

#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define SCRAM_MECHANISM_PLUS "SCRAM-SHA-256-PLUS"
#define SCRAM_BINDING_HEADER "p=tls-server-end-point,,"

struct scram_value {
	const char *text;
	size_t len;
};

/* Refuses a message that is empty, too long or holds a zero byte. */
bool scram_message_check(struct reader message, struct error *error);
/* Skips `text` if the message goes on with it. */
bool scram_skip(struct reader *message, const char *text);
/* Reads "name=value" and the comma after it, or fails the reader. */
struct scram_value scram_read(struct reader *message, char name);
/* Skips optional attributes, up to the end or the one called `stop`. */
void scram_skip_extensions(struct reader *message, char stop);
bool scram_nonce_valid(struct scram_value nonce);
bool scram_value_is(struct scram_value value, const struct buf *expected);

/* Appends this side's half to exchange->nonce. */
bool scram_add_nonce(struct scram_exchange *exchange);
/* Sets exchange->channel to the base64 form of the GS2 header and the binding data (NULL for none). */
void scram_set_channel(struct scram_exchange *exchange, const char *header, const struct scram_binding *binding);
/* The HMAC of the transcript. */
bool scram_sign(const struct scram_exchange *exchange, const uint8_t key[SHA256_SIZE], uint8_t out[SHA256_SIZE]);
/* Turns a client key into a proof, or a proof into the client key. */
bool scram_mask(const struct scram_exchange *exchange, const uint8_t stored_key[SHA256_SIZE],
                const uint8_t in[SHA256_SIZE], uint8_t out[SHA256_SIZE]);
/* Fails if memory ran out for any part of the exchange. */
bool scram_intact(const struct scram_exchange *exchange, struct error *error);
void scram_exchange_free(struct scram_exchange *exchange);
