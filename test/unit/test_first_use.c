/* What is set up on first use must survive a lack of memory at that moment. */
#include "auth/crypto.h"
#include "net/cipher.h"

#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

static bool starved;

static void *allocate(size_t size, const char *file, int line)
{
	(void)file, (void)line;
	return starved ? NULL : malloc(size);
}

static void test_digests(void **state)
{
	uint8_t key[SHA256_SIZE], digest[SHA256_SIZE];

	(void)state;
	/* OpenSSL's own first uses are not the subject. */
	assert_true(RAND_bytes(key, sizeof key));
	EVP_MAC_free(EVP_MAC_fetch(NULL, "HMAC", NULL));
	EVP_MD_free(EVP_MD_fetch(NULL, "SHA256", NULL));

	starved = true;
	bool worked = crypto_hmac(key, "text", 4, digest);
	starved = false;
	assert_false(worked);
	assert_true(crypto_hmac(key, "text", 4, digest));
	assert_true(crypto_sha256("text", 4, digest));
}

static void test_tls(void **state)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	SSL *ssl = SSL_new(context);

	(void)state;
	starved = true;
	struct cipher *cipher = cipher_new(ssl, -1);
	starved = false;
	assert_null(cipher);
	cipher = cipher_new(SSL_new(context), -1);
	assert_non_null(cipher);
	cipher_free(cipher);
	SSL_CTX_free(context);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(test_digests), cmocka_unit_test(test_tls)};

	if (!CRYPTO_set_mem_functions(allocate, NULL, NULL))
		return EXIT_FAILURE;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
