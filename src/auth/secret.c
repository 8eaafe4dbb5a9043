#include "auth/secret.h"

#include <stdlib.h>

#define SCRAM_PREFIX "SCRAM-SHA-256$"

static bool read_key(const char *text, size_t len, uint8_t key[SHA256_SIZE])
{
	return base64_read(text, len, key, SHA256_SIZE) == SHA256_SIZE;
}

bool secret_parse_scram(const char *secret, struct scram_credential *out)
{
	if (!secret || strncmp(secret, SCRAM_PREFIX, strlen(SCRAM_PREFIX)) != 0)
		return false;

	const char *iterations = secret + strlen(SCRAM_PREFIX);
	const char *salt = strchr(iterations, ':');
	const char *stored = salt ? strchr(salt, '$') : NULL;
	const char *server = stored ? strchr(stored, ':') : NULL;

	return server &&
	       scram_salt_parse(&out->salt, iterations, (size_t)(salt - iterations), salt + 1,
	                        (size_t)(stored - salt - 1)) &&
	       read_key(stored + 1, (size_t)(server - stored - 1), out->keys.stored_key) &&
	       read_key(server + 1, strlen(server + 1), out->keys.server_key);
}

enum secret_kind secret_kind(const char *secret)
{
	struct scram_credential parsed;

	if (!secret || !*secret)
		return SECRET_NONE;
	if (!strncmp(secret, "md5", 3) && strspn(secret + 3, "0123456789abcdef") == 32 && !secret[35])
		return SECRET_MD5;
	if (strncmp(secret, SCRAM_PREFIX, strlen(SCRAM_PREFIX)) != 0)
		return SECRET_PLAIN;

	/* A SCRAM secret that is damaged or past a limit must not turn into a password that anyone who saw it can type.
	 */
	bool ok = secret_parse_scram(secret, &parsed);
	crypto_wipe(&parsed.keys, sizeof(parsed.keys));
	return ok ? SECRET_SCRAM : SECRET_NONE;
}

bool secret_md5_response(const char *secret, const char *user, const uint8_t salt[MD5_SALT_SIZE],
                         char out[MD5_TEXT_SIZE])
{
	enum secret_kind kind = secret_kind(secret);
	char hashed[MD5_TEXT_SIZE];

	if (kind == SECRET_MD5)
		return crypto_md5_text(secret + 3, 32, salt, MD5_SALT_SIZE, out);

	bool ok = kind == SECRET_PLAIN && crypto_md5_text(secret, strlen(secret), user, strlen(user), hashed) &&
	          crypto_md5_text(hashed + 3, 32, salt, MD5_SALT_SIZE, out);
	crypto_wipe(hashed, sizeof(hashed));
	return ok;
}

static bool md5_matches(const char *secret, const char *user, const char *password)
{
	char hashed[MD5_TEXT_SIZE];
	bool right = crypto_md5_text(password, strlen(password), user, strlen(user), hashed) &&
	             crypto_equal(hashed, secret, MD5_TEXT_SIZE);

	crypto_wipe(hashed, sizeof(hashed));
	return right;
}

static enum secret_match scram_try(const char *secret, const char *password)
{
	struct scram_credential stored;
	struct scram_keys keys;
	enum secret_match match = SECRET_SLOW;

	if (secret_parse_scram(secret, &stored) && scram_keys_cached(password, &stored.salt, &keys))
		match = crypto_equal(keys.stored_key, stored.keys.stored_key, SHA256_SIZE) ? SECRET_RIGHT
		                                                                           : SECRET_WRONG;
	crypto_wipe(&stored.keys, sizeof(stored.keys));
	crypto_wipe(&keys, sizeof(keys));
	return match;
}

enum secret_match secret_try(const char *secret, const char *user, const char *password)
{
	switch (*password ? secret_kind(secret) : SECRET_NONE) {
	case SECRET_PLAIN:
		return crypto_text_equal(secret, password) ? SECRET_RIGHT : SECRET_WRONG;
	case SECRET_MD5:
		return md5_matches(secret, user, password) ? SECRET_RIGHT : SECRET_WRONG;
	case SECRET_SCRAM:
		return scram_try(secret, password);
	default:
		return SECRET_WRONG;
	}
}

bool secret_matches(const char *secret, const char *user, const char *password)
{
	enum secret_match match = secret_try(secret, user, password);
	struct scram_credential stored;

	if (match != SECRET_SLOW)
		return match == SECRET_RIGHT;

	bool right = secret_parse_scram(secret, &stored) && scram_password_matches(password, &stored);
	crypto_wipe(&stored.keys, sizeof(stored.keys));
	return right;
}

void secret_free(char *secret)
{
	if (secret)
		crypto_wipe(secret, strlen(secret));
	free(secret);
}
