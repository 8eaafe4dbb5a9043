/* tls_contexts.c: turns the TLS settings into OpenSSL contexts, and those into sessions. */
#include "net/tls.h"

#include "base/list.h"
#include "config/settings.h"
#include "net/tls_host.h"
#include "net/tls_identity.h"

#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define NO_CONTEXT "could not create a TLS context: out of memory"

static const unsigned char alpn[] = "\012postgresql";

struct tls_contexts {
	atomic_uint refs;
	SSL_CTX *accepting, *connecting; /* NULL where sslmode is `disable` */
	SSL_CTX *http;                   /* NULL without http_tls */
	bool check_host, send_sni;
	unsigned char server_digest[SHA256_DIGEST_LENGTH];
};

/* The settings that both sides have. */
struct side {
	const char *prefix;
	int mode;
	const char *protocols, *ciphers, *tls13_ciphers, *cert_file, *key_file, *ca_file;
};

#define SIDE(s, name) \
	((struct side){#name, (s)->name##_tls_sslmode, (s)->name##_tls_protocols, (s)->name##_tls_ciphers, \
	               (s)->name##_tls13_ciphers, (s)->name##_tls_cert_file, (s)->name##_tls_key_file, \
	               (s)->name##_tls_ca_file})

static bool given(const char *value)
{
	return *value != '\0';
}

static bool refuse(const struct side *side, const char *key, const char *value, struct error *error)
{
	return tls_refuse_setting(side->prefix, key, value, error);
}

/* A set of protocol versions is the OR of the options that would turn them off. */
#define SECURE_VERSIONS (SSL_OP_NO_TLSv1_2 | SSL_OP_NO_TLSv1_3)
#define ALL_VERSIONS (SSL_OP_NO_TLSv1 | SSL_OP_NO_TLSv1_1 | SECURE_VERSIONS)

static uint64_t versions_named(const char *word, size_t len)
{
	static const struct {
		const char *name;
		uint64_t versions;
	} names[] = {
		{"tlsv1.0", SSL_OP_NO_TLSv1},   {"tlsv1.1", SSL_OP_NO_TLSv1_1}, {"tlsv1.2", SSL_OP_NO_TLSv1_2},
		{"tlsv1.3", SSL_OP_NO_TLSv1_3}, {"tlsv1", ALL_VERSIONS},        {"all", ALL_VERSIONS},
		{"secure", SECURE_VERSIONS},    {"default", SECURE_VERSIONS},
	};

	for (size_t i = 0; i < lengthof(names); i++)
		if (strlen(names[i].name) == len && !strncasecmp(names[i].name, word, len))
			return names[i].versions;
	return 0;
}

static bool set_protocols(SSL_CTX *ctx, const struct side *side, struct error *error)
{
	static const char separators[] = ",: \t";
	const char *word = given(side->protocols) ? side->protocols : "secure";
	uint64_t allowed = 0;

	for (bool first = true; *(word += strspn(word, separators)); first = false) {
		bool negated = *word == '!';
		size_t len = strcspn(word, separators);
		uint64_t versions = versions_named(word + negated, len - negated);

		if (!versions)
			return error_set(error, "%s_tls_protocols: unknown protocol \"%.*s\"", side->prefix, (int)len,
			                 word);
		allowed = negated ? (first ? ALL_VERSIONS : allowed) & ~versions : allowed | versions;
		word += len;
	}
	if (!allowed)
		return error_set(error, "%s_tls_protocols \"%s\" allows no protocol", side->prefix, side->protocols);
	SSL_CTX_set_min_proto_version(ctx, TLS1_VERSION);
	SSL_CTX_set_options(ctx, ALL_VERSIONS & ~allowed);
	return true;
}

static bool set_ciphers(SSL_CTX *ctx, const struct side *side, struct error *error)
{
	static const char *const defaults[] = {"default", "secure", "fast", "normal"};
	const char *list = side->ciphers;

	for (size_t i = 0; i < lengthof(defaults); i++)
		if (!strcasecmp(list, defaults[i]))
			list = "";
	if (given(list) && !SSL_CTX_set_cipher_list(ctx, strcasecmp(list, "all") ? list : "ALL:!aNULL:!eNULL"))
		return refuse(side, "tls_ciphers", list, error);
	if (given(side->tls13_ciphers) && !SSL_CTX_set_ciphersuites(ctx, side->tls13_ciphers))
		return refuse(side, "tls13_ciphers", side->tls13_ciphers, error);
	return true;
}

static bool set_identity(SSL_CTX *ctx, const struct side *side, const char *passphrase, struct error *error)
{
	const struct tls_identity identity = {side->prefix, side->cert_file, side->key_file, passphrase};

	return tls_identity_use(ctx, &identity, error);
}

static bool set_common(SSL_CTX *ctx, const struct side *side, struct error *error)
{
	if (!ctx)
		return error_set(error, NO_CONTEXT);
	/* The protocol frames its own messages, so a missing close_notify hides nothing. */
	SSL_CTX_set_options(ctx, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
	                                 SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_CIPHER_SERVER_PREFERENCE);
	SSL_CTX_set_mode(ctx, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
	                              SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_read_ahead(ctx, 1);
	SSL_CTX_set_session_cache_mode(ctx, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(ctx, 0);
	if (given(side->ca_file) && SSL_CTX_load_verify_file(ctx, side->ca_file) != 1)
		return refuse(side, "tls_ca_file", side->ca_file, error);
	return set_protocols(ctx, side, error) && set_ciphers(ctx, side, error);
}

static int choose_protocol(SSL *ssl, const unsigned char **out, unsigned char *out_len, const unsigned char *offer,
                           unsigned int offer_len, void *arg)
{
	(void)ssl;
	(void)arg;
	if (offer_len && SSL_select_next_proto((unsigned char **)out, out_len, alpn, sizeof alpn - 1, offer,
	                                       offer_len) == OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_OK;
	return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* Lets the handshake go on. The verdict stays in SSL_get_verify_result, where tls_peer_name looks. */
static int accept_any_certificate(int ok, X509_STORE_CTX *store)
{
	(void)ok;
	(void)store;
	return 1;
}

static bool set_up_accepting(SSL_CTX *ctx, const struct settings *settings, struct error *error)
{
	const struct side side = SIDE(settings, client);
	const char *curve = settings->client_tls_ecdhcurve, *dhe = settings->client_tls_dheparams;

	if (!set_common(ctx, &side, error) || !set_identity(ctx, &side, NULL, error))
		return false;
	if (given(curve) && strcasecmp(curve, "auto") != 0 && strcasecmp(curve, "none") != 0 &&
	    SSL_CTX_set1_groups_list(ctx, curve) != 1)
		return error_set(error, "client_tls_ecdhcurve: unknown curve \"%s\"", curve);
	if (given(dhe) && !strcasecmp(dhe, "auto"))
		SSL_CTX_set_dh_auto(ctx, 1);
	else if (given(dhe) && strcasecmp(dhe, "none") != 0)
		return error_set(error, "client_tls_dheparams must be \"auto\" or \"none\", not \"%s\"", dhe);
	SSL_CTX_set_alpn_select_cb(ctx, choose_protocol, NULL);

	if (given(side.ca_file))
		SSL_CTX_set_client_CA_list(ctx, SSL_load_client_CA_file(side.ca_file));
	if (side.mode >= SSLMODE_VERIFY_CA) {
		if (!given(side.ca_file))
			return error_set(error, "verifying clients' certificates needs client_tls_ca_file");
		SSL_CTX_set_verify(ctx, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
	} else if (given(side.ca_file)) {
		SSL_CTX_set_verify(ctx, SSL_VERIFY_PEER, accept_any_certificate);
	}
	return true;
}

/* Only the certificate is shared with the pooler's own port: browsers know neither its ALPN name nor its authorities.
 */
static bool set_up_http(SSL_CTX *ctx, const struct side *side, struct error *error)
{
	if (!ctx)
		return error_set(error, NO_CONTEXT);
	SSL_CTX_set_min_proto_version(ctx, TLS1_2_VERSION);
	return set_identity(ctx, side, NULL, error);
}

static bool trust_system(SSL_CTX *ctx, const struct url_settings *url, struct error *error)
{
	const char *bundle = getenv(X509_get_default_cert_file_env());

	/* SSL_CTX_set_default_verify_paths passes over a missing file, but also reads the system's directory. */
	return (url->system_roots
	                ? SSL_CTX_set_default_verify_paths(ctx)
	                : SSL_CTX_load_verify_file(ctx, bundle ? bundle : X509_get_default_cert_file())) == 1 ||
	       error_set(error, "server_tls_ca_file is empty and the system's certificates cannot be loaded");
}

/* As in libpq, every certificate of the chain then needs a current list from its issuer. */
static bool load_revocations(SSL_CTX *ctx, const struct url_settings *url, struct error *error)
{
	X509_STORE *store = SSL_CTX_get_cert_store(ctx);

	if (url->crl_file && X509_STORE_load_file(store, url->crl_file) != 1)
		return error_set(error, "could not read a revocation list from \"%s\"", url->crl_file);
	if (url->crl_dir && (access(url->crl_dir, X_OK) != 0 || X509_STORE_load_path(store, url->crl_dir) != 1))
		return error_set(error, "could not use sslcrldir \"%s\": %m", url->crl_dir);
	if (url->crl_file || url->crl_dir)
		X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
	return true;
}

static bool set_up_connecting(SSL_CTX *ctx, const struct side *side, const struct url_settings *url,
                              struct error *error)
{
	if (!set_common(ctx, side, error))
		return false;
	if ((given(side->cert_file) || given(side->key_file)) && !set_identity(ctx, side, url->key_password, error))
		return false;
	if (SSL_CTX_set_alpn_protos(ctx, alpn, sizeof alpn - 1) != 0)
		return error_set(error, "could not set the TLS application protocol: out of memory");
	if (side->mode < SSLMODE_VERIFY_CA && !url->verifies_chain)
		return true;
	SSL_CTX_set_verify(ctx, SSL_VERIFY_PEER, tls_host_verify);
	return (given(side->ca_file) || trust_system(ctx, url, error)) && load_revocations(ctx, url, error);
}

/* An unreadable file counts as empty; loading it reports the cause. */
static bool digest_file(EVP_MD_CTX *digest, const char *path)
{
	FILE *file = given(path) ? fopen(path, "re") : NULL;
	unsigned char block[4096];
	bool ok = true;

	if (!file)
		return true;
	for (size_t len = sizeof block; ok && len == sizeof block;) {
		len = fread(block, 1, sizeof block, file);
		ok = EVP_DigestUpdate(digest, block, len);
	}
	OPENSSL_cleanse(block, sizeof block);
	return fclose(file) == 0 && ok;
}

static bool digest_side(const struct side *side, const struct url_settings *url, unsigned char *out,
                        struct error *error)
{
	const char *texts[] = {side->protocols,
	                       side->ciphers,
	                       side->tls13_ciphers,
	                       side->cert_file,
	                       side->key_file,
	                       side->ca_file,
	                       url->crl_dir ? url->crl_dir : ""};
	const char *files[] = {side->cert_file, side->key_file, side->ca_file, url->crl_file ? url->crl_file : ""};
	EVP_MD_CTX *digest = EVP_MD_CTX_new();
	bool ok = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL) &&
	          EVP_DigestUpdate(digest, &side->mode, sizeof side->mode);

	for (size_t i = 0; ok && i < lengthof(texts); i++)
		ok = EVP_DigestUpdate(digest, texts[i], strlen(texts[i]) + 1);
	for (size_t i = 0; ok && i < lengthof(files); i++)
		ok = digest_file(digest, files[i]);
	ok = ok && EVP_DigestFinal_ex(digest, out, NULL);
	EVP_MD_CTX_free(digest);
	return ok || error_set(error, "could not hash the server TLS settings");
}

static bool set_up(struct tls_contexts *contexts, const struct settings *settings, struct error *error)
{
	const struct side server = SIDE(settings, server);

	if (settings->client_tls_sslmode != SSLMODE_DISABLE) {
		contexts->accepting = SSL_CTX_new(TLS_server_method());
		if (!set_up_accepting(contexts->accepting, settings, error))
			return false;
	}
	if (settings->http_tls) {
		contexts->http = SSL_CTX_new(TLS_server_method());
		if (!set_up_http(contexts->http, &SIDE(settings, client), error))
			return false;
	}
	if (server.mode == SSLMODE_DISABLE)
		return true;
	contexts->check_host = server.mode == SSLMODE_VERIFY_FULL;
	contexts->send_sni = !settings->url.no_sni;
	contexts->connecting = SSL_CTX_new(TLS_client_method());
	return digest_side(&server, &settings->url, contexts->server_digest, error) &&
	       set_up_connecting(contexts->connecting, &server, &settings->url, error);
}

struct tls_contexts *tls_contexts_new(const struct settings *settings, struct error *error)
{
	struct tls_contexts *contexts = calloc(1, sizeof *contexts);

	if (!contexts) {
		error_set(error, "could not set up TLS: out of memory");
		return NULL;
	}
	atomic_init(&contexts->refs, 1);
	ERR_clear_error();
	if (!set_up(contexts, settings, error)) {
		tls_contexts_drop(contexts);
		contexts = NULL;
	}
	ERR_clear_error();
	return contexts;
}

struct tls_contexts *tls_contexts_hold(struct tls_contexts *contexts)
{
	atomic_fetch_add(&contexts->refs, 1);
	return contexts;
}

void tls_contexts_drop(struct tls_contexts *contexts)
{
	if (!contexts || atomic_fetch_sub(&contexts->refs, 1) != 1)
		return;
	SSL_CTX_free(contexts->accepting);
	SSL_CTX_free(contexts->connecting);
	SSL_CTX_free(contexts->http);
	free(contexts);
}

bool tls_contexts_same_for_servers(const struct tls_contexts *a, const struct tls_contexts *b)
{
	return !memcmp(a->server_digest, b->server_digest, sizeof a->server_digest);
}

static SSL *new_accepting(SSL_CTX *ctx)
{
	SSL *ssl = ctx ? SSL_new(ctx) : NULL;

	if (ssl)
		SSL_set_accept_state(ssl);
	else
		ERR_clear_error();
	return ssl;
}

SSL *tls_new_accepting(const struct tls_contexts *contexts)
{
	return new_accepting(contexts->accepting);
}

SSL *tls_new_http(const struct tls_contexts *contexts)
{
	return new_accepting(contexts->http);
}

SSL *tls_new_connecting(const struct tls_contexts *contexts, const char *host)
{
	SSL *ssl = contexts->connecting ? SSL_new(contexts->connecting) : NULL;

	if (!ssl || !tls_host_expect(ssl, host, contexts->send_sni, contexts->check_host)) {
		SSL_free(ssl);
		ERR_clear_error();
		return NULL;
	}
	SSL_set_connect_state(ssl);
	return ssl;
}
