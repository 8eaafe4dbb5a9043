#include "net/tls_identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

bool tls_refuse_setting(const char *side, const char *key, const char *value, struct error *error)
{
	unsigned long code = ERR_get_error();
	char text[128];
	const char *reason = ERR_SYSTEM_ERROR(code) ? strerror_r(ERR_GET_REASON(code), text, sizeof text)
	                                            : ERR_reason_error_string(code);

	return error_set(error, "could not use %s_%s \"%s\": %s", side, key, value, reason ? reason : "invalid value");
}

struct passphrase {
	const char *text; /* or NULL */
	bool asked;
};

/* Without this, OpenSSL would ask the terminal for the passphrase of an encrypted key. */
static int give_passphrase(char *text, int size, int writing, void *arg)
{
	struct passphrase *passphrase = arg;

	(void)writing;
	if (!passphrase)
		return -1;
	passphrase->asked = true;
	if (!passphrase->text || strlen(passphrase->text) >= (size_t)size)
		return -1;
	return (int)(stpcpy(text, passphrase->text) - text);
}

/* PEM or DER. NULL after a failure. */
static EVP_PKEY *read_key(const char *path, struct passphrase *passphrase)
{
	BIO *file = BIO_new_file(path, "rb");
	EVP_PKEY *key = file ? PEM_read_bio_PrivateKey(file, NULL, give_passphrase, passphrase) : NULL;

	if (file && !key && !passphrase->asked && BIO_reset(file) == 0 && (key = d2i_PrivateKey_bio(file, NULL)))
		ERR_clear_error();
	BIO_free(file);
	return key;
}

/* Otherwise OpenSSL would look for the intermediates, and check their signatures, in every handshake. */
static bool complete_chain(SSL_CTX *ctx)
{
	STACK_OF(X509) *chain = NULL;

	SSL_CTX_set_mode(ctx, SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_get0_chain_certs(ctx, &chain);
	return sk_X509_num(chain) > 0 ||
	       SSL_CTX_build_cert_chain(ctx, SSL_BUILD_CHAIN_FLAG_NO_ROOT | SSL_BUILD_CHAIN_FLAG_IGNORE_ERROR |
	                                             SSL_BUILD_CHAIN_FLAG_CLEAR_ERROR) > 0;
}

bool tls_identity_use(SSL_CTX *ctx, const struct tls_identity *identity, struct error *error)
{
	const char *side = identity->side, *cert_file = identity->cert_file, *key_file = identity->key_file;
	struct passphrase passphrase = {.text = identity->passphrase};

	if (!*cert_file || !*key_file)
		return error_set(error, "TLS needs both %s_tls_cert_file and %s_tls_key_file", side, side);
	SSL_CTX_set_default_passwd_cb(ctx, give_passphrase);
	if (SSL_CTX_use_certificate_chain_file(ctx, cert_file) != 1)
		return tls_refuse_setting(side, "tls_cert_file", cert_file, error);

	EVP_PKEY *key = read_key(key_file, &passphrase);
	if (!key && passphrase.asked)
		return error_set(error, "%s_tls_key_file \"%s\" needs %s", side, key_file,
		                 passphrase.text ? "another passphrase than sslpassword" : "a passphrase");
	if (!key)
		return tls_refuse_setting(side, "tls_key_file", key_file, error);

	bool matches = SSL_CTX_use_PrivateKey(ctx, key) == 1 && SSL_CTX_check_private_key(ctx) == 1;
	EVP_PKEY_free(key);
	if (!matches)
		return error_set(error, "%s_tls_key_file \"%s\" does not match the certificate in \"%s\"", side,
		                 key_file, cert_file);
	return complete_chain(ctx) || tls_refuse_setting(side, "tls_cert_file", cert_file, error);
}

bool tls_identity_half_changed(const char *cert_file, const char *key_file)
{
	BIO *file = *cert_file ? BIO_new_file(cert_file, "r") : NULL;
	X509 *cert = file ? PEM_read_bio_X509_AUX(file, NULL, give_passphrase, NULL) : NULL;
	EVP_PKEY *key = *key_file ? read_key(key_file, &(struct passphrase){0}) : NULL;
	bool half = cert && key ? X509_check_private_key(cert, key) != 1 : (cert && !*key_file) || (key && !*cert_file);

	EVP_PKEY_free(key);
	X509_free(cert);
	BIO_free(file);
	ERR_clear_error();
	return half;
}
