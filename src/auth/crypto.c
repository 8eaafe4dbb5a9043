#include "auth/crypto.h"

#include "base/once.h"

#include <limits.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

/* Looking an algorithm up costs more than using it on a short message, so that happens once. */
static struct once once = {.lock = PTHREAD_MUTEX_INITIALIZER};
static EVP_MD *sha256;
static EVP_MAC_CTX *private_hmac; /* keyed at random; only ever copied */

static bool set_up(void *unused)
{
	char name[] = "SHA256";
	OSSL_PARAM digest[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name, 0), OSSL_PARAM_END};
	EVP_MAC *mac = EVP_MAC_fetch(NULL, "HMAC", NULL);
	EVP_MAC_CTX *context = mac ? EVP_MAC_CTX_new(mac) : NULL;
	uint8_t key[SHA256_SIZE];

	(void)unused;
	if (!sha256)
		sha256 = EVP_MD_fetch(NULL, name, NULL);
	if (sha256 && context && crypto_random(key, sizeof(key)) && EVP_MAC_init(context, key, sizeof(key), digest))
		private_hmac = context;
	else
		EVP_MAC_CTX_free(context);
	EVP_MAC_free(mac);
	crypto_wipe(key, sizeof(key));
	return private_hmac != NULL;
}

bool crypto_sha256(const void *bytes, size_t len, uint8_t out[SHA256_SIZE])
{
	return once_run(&once, set_up, NULL) && EVP_Digest(bytes, len, out, NULL, sha256, NULL);
}

static EVP_MAC_CTX *hmac_begin(void)
{
	return once_run(&once, set_up, NULL) ? EVP_MAC_CTX_dup(private_hmac) : NULL;
}

static bool hmac_end(EVP_MAC_CTX *context, bool ok, const void *bytes, size_t len, uint8_t out[SHA256_SIZE])
{
	size_t written;

	ok = ok && EVP_MAC_update(context, bytes, len) && EVP_MAC_final(context, out, &written, SHA256_SIZE);
	EVP_MAC_CTX_free(context);
	return ok;
}

bool crypto_hmac(const uint8_t key[SHA256_SIZE], const void *bytes, size_t len, uint8_t out[SHA256_SIZE])
{
	EVP_MAC_CTX *context = hmac_begin();

	return hmac_end(context, context && EVP_MAC_init(context, key, SHA256_SIZE, NULL), bytes, len, out);
}

bool crypto_private_digest(const void *first, size_t first_len, const char *second, uint8_t out[SHA256_SIZE])
{
	EVP_MAC_CTX *context = hmac_begin();
	bool ok = context && EVP_MAC_update(context, (const uint8_t *)second, strlen(second) + 1);

	return hmac_end(context, ok, first, first_len, out);
}

bool crypto_md5_text(const void *first, size_t first_len, const void *second, size_t second_len, char *out)
{
	static const char hex[] = "0123456789abcdef";
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	uint8_t digest[16];
	bool ok = context && EVP_DigestInit_ex(context, EVP_md5(), NULL) &&
	          EVP_DigestUpdate(context, first, first_len) && EVP_DigestUpdate(context, second, second_len) &&
	          EVP_DigestFinal_ex(context, digest, NULL);

	EVP_MD_CTX_free(context);
	if (!ok)
		return false;
	out = stpcpy(out, "md5");
	for (size_t i = 0; i < sizeof(digest); i++) {
		*out++ = hex[digest[i] >> 4];
		*out++ = hex[digest[i] & 15];
	}
	*out = 0;
	crypto_wipe(digest, sizeof(digest));
	return true;
}

/* A call of OpenSSL's generator costs thousands of instructions, however few bytes it gives. */
bool crypto_random(void *out, size_t len)
{
	static _Thread_local uint8_t drawn[1024];
	static _Thread_local size_t left;

	if (len > sizeof(drawn))
		return len <= INT_MAX && RAND_bytes(out, (int)len) == 1;
	if (len > left) {
		left = RAND_bytes(drawn, sizeof(drawn)) == 1 ? sizeof(drawn) : 0;
		if (!left)
			return false;
	}
	left -= len;
	memcpy(out, drawn + left, len);
	crypto_wipe(drawn + left, len);
	return true;
}

bool crypto_equal(const void *a, const void *b, size_t len)
{
	return CRYPTO_memcmp(a, b, len) == 0;
}

bool crypto_text_equal(const char *a, const char *b)
{
	uint8_t digests[2][SHA256_SIZE];
	bool equal = crypto_sha256(a, strlen(a), digests[0]) && crypto_sha256(b, strlen(b), digests[1]) &&
	             crypto_equal(digests[0], digests[1], SHA256_SIZE);

	crypto_wipe(digests, sizeof(digests));
	return equal;
}

void crypto_wipe(void *bytes, size_t len)
{
	OPENSSL_cleanse(bytes, len);
}

void base64_put(struct buf *out, const void *bytes, size_t len)
{
	uint8_t *room = buf_reserve(out, (len + 2) / 3 * 4 + 1);

	if (room)
		out->tail += (uint32_t)EVP_EncodeBlock(room, bytes, (int)len);
}

size_t base64_read(const char *text, size_t len, uint8_t *out, size_t room)
{
	if (!len || len % 4 || len > INT_MAX)
		return 0;

	const uint8_t *digits = (const uint8_t *)text, *last_group = digits + len - 4;
	size_t padding = last_group[3] != '=' ? 0 : 1 + (size_t)(last_group[2] == '=');
	size_t whole = len / 4 * 3 - 3, size = whole + 3 - padding;
	uint8_t last[3];

	/* OpenSSL takes '=' anywhere for a zero, and writes out the padding, for which `out` may have no room. */
	if (size > room || memchr(text, '=', len - padding) ||
	    EVP_DecodeBlock(out, digits, (int)len - 4) != (int)whole || EVP_DecodeBlock(last, last_group, 4) != 3)
		return 0;
	memcpy(out + whole, last, 3 - padding);
	return size;
}
