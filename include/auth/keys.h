/* keys.h: SCRAM-SHA-256 keys, their derivation from a password, and a bounded cache of derivations.
 * Threads: any. Deriving takes milliseconds or more, so a worker asks the cache and leaves a miss to a job thread. */
#pragma once

#include "auth/crypto.h"

enum { SCRAM_SALT_MAX = 256, SCRAM_ITERATIONS_MAX = 10000000 };

struct scram_salt {
	uint32_t iterations, len;
	uint8_t bytes[SCRAM_SALT_MAX];
};

/* As good as a password: wipe after use. */
struct scram_keys {
	uint8_t client_key[SHA256_SIZE], stored_key[SHA256_SIZE], server_key[SHA256_SIZE];
};

/* What a client's login reveals (pass-through): enough to log in to a server that holds the same secret. */
struct scram_credential {
	struct scram_salt salt;
	struct scram_keys keys;
};

bool scram_salt_equal(const struct scram_salt *a, const struct scram_salt *b);
/* Reads an iteration count in decimal and a salt in base64. False if either is malformed or past its limit. */
bool scram_salt_parse(struct scram_salt *salt, const char *iterations, size_t iterations_len, const char *base64,
                      size_t base64_len);
/* The salt offered for a user with no stored one, known or not. It stays the same while the process runs. */
bool scram_salt_invent(struct scram_salt *salt, const char *user, uint32_t iterations);

/* Quick. False on a miss. */
bool scram_keys_cached(const char *password, const struct scram_salt *salt, struct scram_keys *keys);
/* Slow on a miss: applies SASLprep and PBKDF2, and fills the cache. False only when out of memory. */
bool scram_keys_derive(const char *password, const struct scram_salt *salt, struct scram_keys *keys);
/* Slow: whether `password` gives the stored key of `secret`. Only a right password enters the cache. */
bool scram_password_matches(const char *password, const struct scram_credential *secret);
