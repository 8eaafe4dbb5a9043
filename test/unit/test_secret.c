#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include <pthread.h>

#include "auth/secret.h"
#include "base/list.h"

/* The password "pencil", with the salt of RFC 7677. */
#define SCRAM_SECRET \
	"SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:" \
	"wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="
/* The password "a" of the user "bc": RFC 1321's digest of "abc". */
#define MD5_SECRET "md5900150983cd24fb0d6963f7d28e17f72"

static const struct scram_salt cheap = {.iterations = 1, .len = 4};

static void test_kinds(void **state)
{
	(void)state;
	assert_int_equal(secret_kind(NULL), SECRET_NONE);
	assert_int_equal(secret_kind(""), SECRET_NONE);
	assert_int_equal(secret_kind("md5"), SECRET_PLAIN);
	assert_int_equal(secret_kind(MD5_SECRET), SECRET_MD5);
	assert_int_equal(secret_kind(MD5_SECRET "0"), SECRET_PLAIN);
	assert_int_equal(secret_kind(SCRAM_SECRET), SECRET_SCRAM);
	assert_int_equal(secret_kind(SCRAM_SECRET "A"), SECRET_NONE);
	assert_int_equal(secret_kind("SCRAM-SHA-256$4096"), SECRET_NONE);
}

static void test_a_password_matches_and_its_hash_does_not(void **state)
{
	(void)state;
	assert_true(secret_matches("pencil", "u", "pencil"));
	assert_false(secret_matches("pencil", "u", "penci"));
	assert_true(secret_matches(MD5_SECRET, "bc", "a"));
	assert_false(secret_matches(MD5_SECRET, "c", "a"));
	assert_false(secret_matches(MD5_SECRET, "bc", MD5_SECRET));
	assert_false(secret_matches(SCRAM_SECRET, "u", SCRAM_SECRET));
	assert_false(secret_matches("", "u", ""));
	assert_false(secret_matches(NULL, "u", "x"));
}

static void test_only_a_right_password_is_cached(void **state)
{
	(void)state;
	assert_int_equal(secret_try(SCRAM_SECRET, "u", "pencil"), SECRET_SLOW);
	assert_true(secret_matches(SCRAM_SECRET, "u", "pencil"));
	assert_int_equal(secret_try(SCRAM_SECRET, "u", "pencil"), SECRET_RIGHT);
	assert_false(secret_matches(SCRAM_SECRET, "u", "pen"));
	assert_int_equal(secret_try(SCRAM_SECRET, "u", "pen"), SECRET_SLOW);
}

static void test_md5_response(void **state)
{
	char from_plain[MD5_TEXT_SIZE], from_hash[MD5_TEXT_SIZE];
	const uint8_t *salt = (const uint8_t *)"salt";

	(void)state;
	assert_true(secret_md5_response("a", "bc", salt, from_plain));
	assert_true(secret_md5_response(MD5_SECRET, "other", salt, from_hash));
	assert_string_equal(from_plain, "md5313dcf4333e2de70a4f5617131606e33");
	assert_string_equal(from_hash, from_plain);
	assert_false(secret_md5_response(SCRAM_SECRET, "bc", salt, from_hash));
	assert_false(secret_md5_response("", "bc", salt, from_hash));
}

static bool same_keys(const char *a, const char *b)
{
	struct scram_keys first, second;

	assert_true(scram_keys_derive(a, &cheap, &first));
	assert_true(scram_keys_derive(b, &cheap, &second));
	return !memcmp(&first, &second, sizeof(first));
}

/* The examples of RFC 4013, section 3, and passwords that are used as they are. */
static void test_saslprep(void **state)
{
	(void)state;
	assert_true(same_keys("I\u00adX", "IX"));
	assert_true(same_keys("\u00aa", "a"));
	assert_true(same_keys("\u2168", "IX"));
	assert_true(same_keys("a\u00a0b", "a b"));
	assert_false(same_keys("USER", "user"));
	assert_false(same_keys("\u00aa\a", "a\a"));
	assert_false(same_keys("\u00aa\xff", "a\xff"));
	assert_false(same_keys("\u00ad", ""));
}

/* U+0341 is prohibited but normalises to a character that is not; U+2122 has no direction but normalises to "TM". */
static void test_saslprep_checks_before_it_normalises(void **state)
{
	(void)state;
	assert_false(same_keys("a\u0341b", "\u00e1b"));
	assert_true(same_keys("\u05d0\u2122\u05d1", "\u05d0TM\u05d1"));
	assert_false(same_keys("\ufb1d\u00ad1", "\u05d9\u05b41"));
}

static void test_saslprep_normalises_by_corrected_unicode(void **state)
{
	(void)state;
	assert_true(same_keys("\U0002f868", "\u36fc"));
	assert_false(same_keys("\u1100\u0300\u1161", "\uac00\u0300"));
}

static void test_invented_salts_are_steady_and_differ_by_user(void **state)
{
	struct scram_salt first, again, other;

	(void)state;
	assert_true(scram_salt_invent(&first, "a", 4096));
	assert_true(scram_salt_invent(&again, "a", 4096));
	assert_true(scram_salt_invent(&other, "b", 4096));
	assert_true(scram_salt_equal(&first, &again));
	assert_false(scram_salt_equal(&first, &other));
}

enum { PASSWORDS = 12000 };

/* Returns NULL if the cache ever gave keys that are not the password's. */
static void *churn(void *good)
{
	for (int i = 0; i < PASSWORDS; i++) {
		struct scram_keys keys;
		uint8_t digest[SHA256_SIZE];
		char password[16];

		(void)snprintf(password, sizeof(password), "%d", i);
		if (!scram_keys_derive(password, &cheap, &keys) ||
		    !crypto_sha256(keys.client_key, SHA256_SIZE, digest) ||
		    !crypto_equal(digest, keys.stored_key, SHA256_SIZE))
			return NULL;
	}
	return good;
}

static void test_the_cache_is_bounded_and_shared(void **state)
{
	struct scram_salt other = cheap;
	struct scram_keys keys;
	pthread_t thread;
	void *result;
	int kept = 0;

	(void)state;
	assert_int_equal(pthread_create(&thread, NULL, churn, &kept), 0);
	assert_non_null(churn(&kept));
	assert_int_equal(pthread_join(thread, &result), 0);
	assert_non_null(result);
	other.iterations++;
	for (int i = 0; i < PASSWORDS; i++) {
		char password[16];

		(void)snprintf(password, sizeof(password), "%d", i);
		kept += scram_keys_cached(password, &cheap, &keys);
		assert_false(scram_keys_cached(password, &other, &keys));
	}
	assert_in_range(kept, 3500, 4096);
}

/* RFC 4648, section 10. */
static void test_base64(void **state)
{
	static const char *const good[] = {"Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
	static const char *const bad[] = {"",         "Zg",   "Z===",  "====",        "Zg=a",
	                                  "Zg==Zg==", " Zg=", "Zm9\n", "Zm9vYmFyYg=="};
	uint8_t bytes[6];

	(void)state;
	for (size_t i = 0; i < lengthof(good); i++) {
		assert_int_equal(base64_read(good[i], strlen(good[i]), bytes, sizeof(bytes)), i + 1);
		assert_memory_equal(bytes, "foobar", i + 1);
	}
	for (size_t i = 0; i < lengthof(bad); i++)
		assert_int_equal(base64_read(bad[i], strlen(bad[i]), bytes, sizeof(bytes)), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_kinds),
		cmocka_unit_test(test_a_password_matches_and_its_hash_does_not),
		cmocka_unit_test(test_only_a_right_password_is_cached),
		cmocka_unit_test(test_md5_response),
		cmocka_unit_test(test_saslprep),
		cmocka_unit_test(test_saslprep_checks_before_it_normalises),
		cmocka_unit_test(test_saslprep_normalises_by_corrected_unicode),
		cmocka_unit_test(test_invented_salts_are_steady_and_differ_by_user),
		cmocka_unit_test(test_the_cache_is_bounded_and_shared),
		cmocka_unit_test(test_base64),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
