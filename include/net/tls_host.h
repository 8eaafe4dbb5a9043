/* tls_host.h: which host a connecting TLS session expects, and whether a certificate names it, by libpq's rules.
 * For tls_contexts.c. Threads: any; there is no state outside the session. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* `host` is a name or an address. An address is never sent as SNI. False if no certificate could name it. */
bool tls_host_expect(SSL *ssl, const char *host, bool send_sni, bool check);
/* The callback for SSL_CTX_set_verify. It replaces OpenSSL's verdict on the host, and no other. */
int tls_host_verify(int ok, X509_STORE_CTX *store);
