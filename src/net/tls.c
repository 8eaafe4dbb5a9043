/* tls.c: what a TLS session can tell about itself and its peer. */
#include "net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>

void tls_explain(const SSL *ssl, int ssl_error, struct error *error)
{
	int cause = errno;
	unsigned long code = ERR_get_error();
	const char *reason = ERR_reason_error_string(code);
	char text[128];

	if (ERR_GET_LIB(code) == ERR_LIB_SSL && ERR_GET_REASON(code) == SSL_R_CERTIFICATE_VERIFY_FAILED)
		error_set(error, "certificate verify failed: %s",
		          X509_verify_cert_error_string(SSL_get_verify_result(ssl)));
	else if (code && reason)
		error_set(error, "%s", reason);
	else if (ssl_error == SSL_ERROR_SYSCALL && cause)
		error_set(error, "%s", strerror_r(cause, text, sizeof text));
	else if (code)
		error_set(error, "OpenSSL error %lx", code);
	else
		error_set(error, "connection closed by the peer");
	ERR_clear_error();
}

bool tls_alpn_agreed(const SSL *ssl)
{
	const unsigned char *name;
	unsigned int len;

	SSL_get0_alpn_selected(ssl, &name, &len); /* only one is ever offered or chosen */
	return len > 0;
}

size_t tls_end_point_hash(const SSL *ssl, uint8_t hash[TLS_HASH_MAX])
{
	X509 *cert = SSL_is_server(ssl) ? SSL_get_certificate(ssl) : SSL_get0_peer_certificate(ssl);
	const EVP_MD *digest = NULL;
	unsigned int len = 0;
	int nid;

	if (cert && X509_get_signature_info(cert, &nid, NULL, NULL, NULL))
		digest = nid == NID_md5 || nid == NID_sha1 ? EVP_sha256() : EVP_get_digestbynid(nid);
	if (!digest || !X509_digest(cert, digest, hash, &len))
		len = 0;
	ERR_clear_error();
	return len;
}

bool tls_peer_verified(const SSL *ssl)
{
	return ssl && SSL_get0_peer_certificate(ssl) && SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER &&
	       SSL_get_verify_result(ssl) == X509_V_OK;
}

static bool copy_name(char *name, size_t size, const void *text, long len)
{
	if (len <= 0 || (size_t)len >= size || memchr(text, 0, (size_t)len))
		return false;
	memcpy(name, text, (size_t)len);
	name[len] = '\0';
	return true;
}

bool tls_peer_name(const SSL *ssl, char *name, size_t size)
{
	unsigned char *text = NULL;

	if (!tls_peer_verified(ssl))
		return false;

	const X509_NAME *subject = X509_get_subject_name(SSL_get0_peer_certificate(ssl));
	int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
	if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
		return false;

	int len = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
	bool usable = copy_name(name, size, text, len);
	OPENSSL_free(text);
	ERR_clear_error();
	return usable;
}

bool tls_peer_subject(const SSL *ssl, char *name, size_t size)
{
	BIO *printed = tls_peer_verified(ssl) ? BIO_new(BIO_s_mem()) : NULL;
	char *text = NULL;
	long len = 0;

	if (printed &&
	    X509_NAME_print_ex(printed, X509_get_subject_name(SSL_get0_peer_certificate(ssl)), 0, XN_FLAG_RFC2253) > 0)
		len = BIO_get_mem_data(printed, &text);

	bool usable = copy_name(name, size, text, len);
	BIO_free(printed);
	ERR_clear_error();
	return usable;
}

const char *tls_describe(SSL *ssl, char text[TLS_TEXT_MAX])
{
	if (!ssl || !SSL_is_init_finished(ssl)) {
		*text = '\0';
		return text;
	}

	int exchange = SSL_CIPHER_get_kx_nid(SSL_get_current_cipher(ssl));
	int nid = exchange == NID_kx_ecdhe || exchange == NID_kx_any ? (int)SSL_get_negotiated_group(ssl) : NID_undef;
	const char *group = NULL;
	if (nid != NID_undef)
		group = nid & TLSEXT_nid_unknown ? SSL_group_to_name(ssl, nid) : OBJ_nid2sn(nid);
	(void)snprintf(text, TLS_TEXT_MAX, "%s/%s%s%s", SSL_get_version(ssl), SSL_get_cipher_name(ssl),
	               group ? "/ECDH=" : "", group ? group : "");
	return text;
}
