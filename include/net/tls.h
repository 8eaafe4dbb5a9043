/* tls.h: the TLS contexts of one configuration, and the sessions made from them. Reading and writing is in conn.h.
 * Threads:   a tls_contexts never changes, so any thread may use it. An SSL belongs to one thread at a time.
 * Ownership: contexts are counted. An SSL keeps alive what it needs, and the caller frees it with SSL_free. */
#pragma once

#include "base/error.h"

#include <openssl/ssl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TLS_HASH_MAX = EVP_MAX_MD_SIZE, TLS_TEXT_MAX = 128 };

struct settings;
struct tls_contexts;

/* Reads every client_tls_* and server_tls_* setting and file. Any bad one fails the whole. Blocks on the files. */
struct tls_contexts *tls_contexts_new(const struct settings *settings, struct error *error);
struct tls_contexts *tls_contexts_hold(struct tls_contexts *contexts);
/* Accepts NULL. */
void tls_contexts_drop(struct tls_contexts *contexts);
/* Whether the server_tls_* settings and the contents of their files are equal, so that no server need be retired. */
bool tls_contexts_same_for_servers(const struct tls_contexts *a, const struct tls_contexts *b);

/* Each returns a session in the right handshake state and with no socket yet.
 * NULL: out of memory, or the settings have no TLS there. */
SSL *tls_new_accepting(const struct tls_contexts *contexts);
SSL *tls_new_http(const struct tls_contexts *contexts);
/* `host` is the name or address as configured. It is sent as SNI if a name, and checked under verify-full. */
SSL *tls_new_connecting(const struct tls_contexts *contexts, const char *host);

/* Why a call on `ssl` has just failed with `ssl_error` (from SSL_get_error). Reads errno, empties the error queue. */
void tls_explain(const SSL *ssl, int ssl_error, struct error *error);

/* The rest is for a finished handshake. */

/* Whether ALPN chose `postgresql`, which a client that starts TLS directly must have done. */
bool tls_alpn_agreed(const SSL *ssl);
/* The tls-server-end-point data (RFC 5929) of the accepting end's certificate, on either end. Returns its length,
 * or 0 if the certificate's signature names no hash, in which case channel binding must not be offered. */
size_t tls_end_point_hash(const SSL *ssl, uint8_t hash[TLS_HASH_MAX]);
/* Whether the peer has shown a certificate that a trusted authority signed. This and the next two accept NULL. */
bool tls_peer_verified(const SSL *ssl);
/* The common name in that certificate. False unless there is exactly one, which fits and holds no zero byte. */
bool tls_peer_name(const SSL *ssl, char *name, size_t size);
/* Its whole subject in the form of RFC 2253, as in "CN=alice,O=Example". False unless it fits. */
bool tls_peer_subject(const SSL *ssl, char *name, size_t size);
/* The `tls` column of SHOW CLIENTS, as in "TLSv1.3/TLS_AES_256_GCM_SHA384/ECDH=X25519". Empty for NULL. */
const char *tls_describe(SSL *ssl, char text[TLS_TEXT_MAX]);
