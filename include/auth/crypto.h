/* crypto.h: the OpenSSL primitives that authentication uses. Threads: any. False means that OpenSSL failed. */
#pragma once

#include "base/buf.h"

enum { SHA256_SIZE = 32 };

bool crypto_sha256(const void *bytes, size_t len, uint8_t out[SHA256_SIZE]);
bool crypto_hmac(const uint8_t key[SHA256_SIZE], const void *bytes, size_t len, uint8_t out[SHA256_SIZE]);
/* A digest of two parts under a random key that lasts as long as the process. */
bool crypto_private_digest(const void *first, size_t first_len, const char *second, uint8_t out[SHA256_SIZE]);
/* Writes "md5" and the hex digest of both parts, terminated: 36 bytes. */
bool crypto_md5_text(const void *first, size_t first_len, const void *second, size_t second_len, char *out);
bool crypto_random(void *out, size_t len);
/* Constant time. */
bool crypto_equal(const void *a, const void *b, size_t len);
/* The time taken does not depend on where the texts differ. */
bool crypto_text_equal(const char *a, const char *b);
void crypto_wipe(void *bytes, size_t len);

void base64_put(struct buf *out, const void *bytes, size_t len);
/* Strict: padded, with no blanks. Returns the length, or 0 if the text is empty, malformed or gives over `room`. */
size_t base64_read(const char *text, size_t len, uint8_t *out, size_t room);
