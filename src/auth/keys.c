#include "auth/keys.h"

#include "auth/saslprep.h"
#include "wire/reader.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>

enum { CACHE_SETS = 1024, CACHE_WAYS = 4, INVENTED_SALT_SIZE = 16 };

/* The tag is a keyed digest of password and salt, so the cache holds no password and nobody can aim at a set. */
struct entry {
	uint8_t tag[SHA256_SIZE];
	struct scram_keys keys;
	uint64_t used; /* 0 while empty */
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry cache[CACHE_SETS][CACHE_WAYS];
static uint64_t cache_clock;

bool scram_salt_equal(const struct scram_salt *a, const struct scram_salt *b)
{
	return a->iterations == b->iterations && a->len == b->len && !memcmp(a->bytes, b->bytes, a->len);
}

bool scram_salt_parse(struct scram_salt *salt, const char *iterations, size_t iterations_len, const char *base64,
                      size_t base64_len)
{
	salt->iterations = 0;
	for (size_t i = 0; i < iterations_len; i++) {
		if (iterations[i] < '0' || iterations[i] > '9')
			return false;
		salt->iterations = salt->iterations * 10 + (uint32_t)(iterations[i] - '0');
		if (salt->iterations > SCRAM_ITERATIONS_MAX)
			return false;
	}
	salt->len = (uint32_t)base64_read(base64, base64_len, salt->bytes, sizeof(salt->bytes));
	return salt->iterations && salt->len;
}

bool scram_salt_invent(struct scram_salt *salt, const char *user, uint32_t iterations)
{
	salt->iterations = iterations;
	salt->len = INVENTED_SALT_SIZE;
	return crypto_private_digest("salt", 4, user, salt->bytes);
}

static bool tag_of(const char *password, const struct scram_salt *salt, uint8_t tag[SHA256_SIZE])
{
	return crypto_private_digest(salt, offsetof(struct scram_salt, bytes) + salt->len, password, tag);
}

/* The entry with this tag, or else the one of its set that was used longest ago. */
static struct entry *slot_locked(const uint8_t tag[SHA256_SIZE], bool *found)
{
	struct entry *set = cache[load_u32(tag) % CACHE_SETS], *oldest = set;

	for (struct entry *entry = set; entry < set + CACHE_WAYS; entry++) {
		*found = entry->used && crypto_equal(entry->tag, tag, SHA256_SIZE);
		if (*found)
			return entry;
		if (entry->used < oldest->used)
			oldest = entry;
	}
	return oldest;
}

bool scram_keys_cached(const char *password, const struct scram_salt *salt, struct scram_keys *keys)
{
	uint8_t tag[SHA256_SIZE];
	bool found;

	if (!tag_of(password, salt, tag))
		return false;
	pthread_mutex_lock(&cache_lock);
	struct entry *entry = slot_locked(tag, &found);
	if (found) {
		entry->used = ++cache_clock;
		*keys = entry->keys;
	}
	pthread_mutex_unlock(&cache_lock);
	return found;
}

static void remember(const char *password, const struct scram_salt *salt, const struct scram_keys *keys)
{
	uint8_t tag[SHA256_SIZE];
	bool found;

	if (!tag_of(password, salt, tag))
		return;
	pthread_mutex_lock(&cache_lock);
	struct entry *entry = slot_locked(tag, &found);
	memcpy(entry->tag, tag, sizeof(tag));
	entry->keys = *keys;
	entry->used = ++cache_clock;
	pthread_mutex_unlock(&cache_lock);
}

static bool salt_password(const char *password, const struct scram_salt *salt, uint8_t salted[SHA256_SIZE])
{
	char *prepared = saslprep(password);
	bool ok = prepared && PKCS5_PBKDF2_HMAC(prepared, (int)strlen(prepared), salt->bytes, (int)salt->len,
	                                        (int)salt->iterations, EVP_sha256(), SHA256_SIZE, salted);

	if (prepared)
		crypto_wipe(prepared, strlen(prepared));
	free(prepared);
	return ok;
}

static bool compute(const char *password, const struct scram_salt *salt, struct scram_keys *keys)
{
	uint8_t salted[SHA256_SIZE];
	bool ok = salt_password(password, salt, salted) && crypto_hmac(salted, "Client Key", 10, keys->client_key) &&
	          crypto_hmac(salted, "Server Key", 10, keys->server_key) &&
	          crypto_sha256(keys->client_key, SHA256_SIZE, keys->stored_key);

	crypto_wipe(salted, sizeof(salted));
	return ok;
}

bool scram_keys_derive(const char *password, const struct scram_salt *salt, struct scram_keys *keys)
{
	if (scram_keys_cached(password, salt, keys))
		return true;
	if (!compute(password, salt, keys))
		return false;
	remember(password, salt, keys);
	return true;
}

bool scram_password_matches(const char *password, const struct scram_credential *secret)
{
	struct scram_keys keys;
	bool right = (scram_keys_cached(password, &secret->salt, &keys) || compute(password, &secret->salt, &keys)) &&
	             crypto_equal(keys.stored_key, secret->keys.stored_key, SHA256_SIZE);

	if (right)
		remember(password, &secret->salt, &keys);
	crypto_wipe(&keys, sizeof(keys));
	return right;
}
