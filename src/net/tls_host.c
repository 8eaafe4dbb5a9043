/* OpenSSL's own rules differ from libpq's: its wildcard matches no underscore, it tries every common name, and it finds
 * an address nowhere but among the IP alternative names. */
#include "net/tls_host.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <strings.h>

struct host {
	const char *text;
	unsigned char address[sizeof(struct in6_addr)];
	size_t address_size; /* 0 for a name */
};

static struct host read_host(const char *text)
{
	struct host host = {.text = text};

	if (inet_pton(AF_INET, text, host.address) == 1)
		host.address_size = sizeof(struct in_addr);
	else if (inet_pton(AF_INET6, text, host.address) == 1)
		host.address_size = sizeof(struct in6_addr);
	return host;
}

/* A leading "*." stands for exactly one label of a name. A pattern with a zero byte inside matches nothing. */
static bool matches_text(const struct host *host, const ASN1_STRING *name)
{
	const char *pattern = (const char *)ASN1_STRING_get0_data(name), *text = host->text;
	size_t length = (size_t)ASN1_STRING_length(name);

	if (!host->address_size && length > 2 && memcmp(pattern, "*.", 2) == 0) {
		text += strcspn(text, ".");
		pattern++;
		length--;
	}
	return strlen(text) == length && strncasecmp(text, pattern, length) == 0;
}

static bool matches_address(const struct host *host, const ASN1_OCTET_STRING *address)
{
	return host->address_size && (size_t)ASN1_STRING_length(address) == host->address_size &&
	       memcmp(ASN1_STRING_get0_data(address), host->address, host->address_size) == 0;
}

/* The first common name counts only if no alternative name is of the host's own kind. */
static bool names_host(const X509 *cert, const struct host *host)
{
	int critical;
	GENERAL_NAMES *names = X509_get_ext_d2i(cert, NID_subject_alt_name, &critical, NULL);
	bool found = false, use_common_name = names || critical == -1; /* -1: there is no such extension */

	for (int i = 0; !found && i < sk_GENERAL_NAME_num(names); i++) {
		const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);

		use_common_name &= name->type != (host->address_size ? GEN_IPADD : GEN_DNS);
		found = (name->type == GEN_DNS && matches_text(host, name->d.dNSName)) ||
		        (name->type == GEN_IPADD && matches_address(host, name->d.iPAddress));
	}
	GENERAL_NAMES_free(names);

	const X509_NAME *subject = X509_get_subject_name(cert);
	int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
	return found || (use_common_name && index >= 0 &&
	                 matches_text(host, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index))));
}

int tls_host_verify(int ok, X509_STORE_CTX *store)
{
	const char *expected = X509_VERIFY_PARAM_get0_host(X509_STORE_CTX_get0_param(store), 0);

	if (!expected || (!ok && X509_STORE_CTX_get_error(store) != X509_V_ERR_HOSTNAME_MISMATCH))
		return ok;

	const struct host host = read_host(expected);
	if (!names_host(X509_STORE_CTX_get0_cert(store), &host)) {
		X509_STORE_CTX_set_error(store, host.address_size ? X509_V_ERR_IP_ADDRESS_MISMATCH
		                                                  : X509_V_ERR_HOSTNAME_MISMATCH);
		return 0;
	}
	X509_STORE_CTX_set_error(store, X509_V_OK);
	return 1;
}

bool tls_host_expect(SSL *ssl, const char *host, bool send_sni, bool check)
{
	char name[TLSEXT_MAXLEN_host_name + 1];
	size_t length = strcspn(host, "%"); /* neither an IPv6 zone nor a final dot appears in certificates */

	if (length && host[length - 1] == '.')
		length--;
	if (!length || length >= sizeof name || *host == '.')
		return false;
	memcpy(name, host, length);
	name[length] = '\0';
	return (!send_sni || read_host(name).address_size || SSL_set_tlsext_host_name(ssl, name) == 1) &&
	       (!check || X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), name, length) == 1);
}
