/* tls_identity.h: loads a certificate and its key. Threads: any; these functions block on the files. */
#pragma once

#include "base/error.h"

#include <openssl/ssl.h>

struct tls_identity {
	const char *side; /* "client" or "server", as in the names of the settings */
	const char *cert_file, *key_file;
	const char *passphrase; /* of the key, or NULL */
};

/* Load the context's authorities first: a certificate that comes alone gets its intermediates from them. */
bool tls_identity_use(SSL_CTX *ctx, const struct tls_identity *identity, struct error *error);
/* Whether each name is empty or that of a good file, and yet the two make no pair: one has changed before the other. */
bool tls_identity_half_changed(const char *cert_file, const char *key_file);
/* Names the setting SIDE_KEY, with OpenSSL's first complaint, which is the most specific. Returns false. */
bool tls_refuse_setting(const char *side, const char *key, const char *value, struct error *error);
