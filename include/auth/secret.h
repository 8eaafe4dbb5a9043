/* secret.h: a stored secret, which is a plain password, "md5" and 32 hex digits, or
 * "SCRAM-SHA-256$iterations:salt$StoredKey:ServerKey". Threads: any. */
#pragma once

#include "auth/keys.h"

enum { MD5_TEXT_SIZE = 36, MD5_SALT_SIZE = 4 };

enum secret_kind { SECRET_NONE /* NULL or empty: never matches */, SECRET_PLAIN, SECRET_MD5, SECRET_SCRAM };

enum secret_kind secret_kind(const char *secret);
/* Fills in everything but the client key. False if this is no SCRAM secret. */
bool secret_parse_scram(const char *secret, struct scram_credential *out);
/* The answer to an MD5 challenge. False unless the secret is plain or md5. */
bool secret_md5_response(const char *secret, const char *user, const uint8_t salt[MD5_SALT_SIZE],
                         char out[MD5_TEXT_SIZE]);

enum secret_match { SECRET_WRONG, SECRET_RIGHT, SECRET_SLOW /* ask secret_matches on a job thread */ };

/* Quick: compares a password as typed with a secret of any kind. */
enum secret_match secret_try(const char *secret, const char *user, const char *password);
/* The same, but may take long. Never on a worker. */
bool secret_matches(const char *secret, const char *user, const char *password);
/* Wipes and frees a string from malloc. Takes NULL. */
void secret_free(char *secret);
