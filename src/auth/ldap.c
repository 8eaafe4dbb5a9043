#include "auth/external.h"

#ifdef HAVE_LDAP

#include "auth/ldap_options.h"

#include <ldap.h>
#include <pthread.h>
#include <stdio.h>

struct directory {
	struct ldap_options options;
	LDAPURLDesc *url; /* owns the options that came from ldapurl */
	char port[12];
	int scope;
	struct timeval timeout;
	LDAP *ldap;
};

/* libldap reads its configuration at the first call, which must not race with another. */
static void set_up_library(void)
{
	int version;

	ldap_get_option(NULL, LDAP_OPT_PROTOCOL_VERSION, &version);
}

static void fill(const char **option, const char *value)
{
	if (!*option && value && *value)
		*option = value;
}

static bool read_url(struct directory *directory, struct error *error)
{
	struct ldap_options *options = &directory->options;

	if (ldap_url_parse(options->url, &directory->url) != LDAP_URL_SUCCESS)
		return error_set(error, "could not parse ldapurl \"%s\"", options->url);

	const LDAPURLDesc *url = directory->url;
	(void)snprintf(directory->port, sizeof(directory->port), "%d", url->lud_port);
	fill(&options->scheme, url->lud_scheme);
	fill(&options->server, url->lud_host);
	fill(&options->port, directory->port);
	fill(&options->basedn, url->lud_dn);
	fill(&options->searchattribute, url->lud_attrs ? url->lud_attrs[0] : NULL);
	fill(&options->searchfilter, url->lud_filter);
	directory->scope = url->lud_scope;
	return true;
}

static bool configure(struct directory *directory, const char *text, struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, set_up_library);
	directory->scope = LDAP_SCOPE_SUBTREE;
	return ldap_options_parse(&directory->options, text ? text : "", error) &&
	       (!directory->options.url || read_url(directory, error)) &&
	       ldap_options_check(&directory->options, error);
}

static void release(struct directory *directory)
{
	if (directory->ldap)
		ldap_unbind_ext_s(directory->ldap, NULL, NULL);
	if (directory->url)
		ldap_free_urldesc(directory->url);
	ldap_options_free(&directory->options);
}

static bool succeeded(int result, const char *what, const char *subject, struct error *error)
{
	return result == LDAP_SUCCESS || error_set(error, "%s \"%s\": %s", what, subject, ldap_err2string(result));
}

/* libldap 2.5 applies its timeout to a TLS handshake only in asynchronous mode, and otherwise spins until the server
 * answers. But it tries a list of servers only in synchronous mode, so the mode changes once one has accepted.
 * Later versions keep the timeout by themselves, and would leave an asynchronous handshake unfinished. */
static int on_connected(LDAP *ldap, Sockbuf *socket, LDAPURLDesc *url, struct sockaddr *address, ldap_conncb *hooks)
{
	(void)url, (void)address, (void)hooks;
	if (ber_sockbuf_ctrl(socket, LBER_SB_OPT_SET_NONBLOCK, LBER_OPT_ON) != 1)
		return -1;
	return ldap_set_option(ldap, LDAP_OPT_CONNECT_ASYNC, LDAP_OPT_ON);
}

static void on_disconnected(LDAP *ldap, Sockbuf *socket, ldap_conncb *hooks)
{
	(void)ldap, (void)socket, (void)hooks;
}

static bool open_directory(struct directory *directory, struct error *error)
{
	static const ldap_conncb hooks = {.lc_add = on_connected, .lc_del = on_disconnected};
	const struct ldap_options *options = &directory->options;
	const int version = LDAP_VERSION3;
	struct buf uris = {0};

	ldap_options_uris(options, &uris);
	const char *text = buf_string(&uris);
	int result = text ? ldap_initialize(&directory->ldap, text) : LDAP_NO_MEMORY;
	buf_free(&uris);
	if (!succeeded(result, "could not use LDAP server", options->server, error))
		return false;

	LDAP *ldap = directory->ldap;
	if (ldap_set_option(ldap, LDAP_OPT_PROTOCOL_VERSION, &version) ||
	    (LDAP_VENDOR_VERSION_MINOR == 5 && ldap_set_option(ldap, LDAP_OPT_CONNECT_CB, &hooks)) ||
	    ldap_set_option(ldap, LDAP_OPT_REFERRALS, LDAP_OPT_OFF) ||
	    ldap_set_option(ldap, LDAP_OPT_RESTART, LDAP_OPT_ON) ||
	    ldap_set_option(ldap, LDAP_OPT_NETWORK_TIMEOUT, &directory->timeout) ||
	    ldap_set_option(ldap, LDAP_OPT_TIMEOUT, &directory->timeout))
		return error_set(error, "could not set LDAP options");
	if (!options->tls || *options->tls == '0')
		return true;
	return succeeded(ldap_start_tls_s(ldap, NULL, NULL), "could not start TLS with", options->server, error);
}

static bool bind_as(LDAP *ldap, const char *name, const char *password, struct error *error)
{
	struct berval credential = {strlen(password), (char *)password};

	return succeeded(ldap_sasl_bind_s(ldap, name, LDAP_SASL_SIMPLE, &credential, NULL, NULL, NULL),
	                 "could not bind to LDAP as", name, error);
}

static bool find_name(struct directory *directory, const char *filter, struct buf *name, struct error *error)
{
	char *no_attributes[] = {LDAP_NO_ATTRS, NULL};
	LDAPMessage *answer = NULL;
	int result = ldap_search_ext_s(directory->ldap, directory->options.basedn, directory->scope, filter,
	                               no_attributes, 0, NULL, NULL, &directory->timeout, 2, &answer);
	int count = result == LDAP_SUCCESS ? ldap_count_entries(directory->ldap, answer) : 0;
	char *found = count == 1 ? ldap_get_dn(directory->ldap, ldap_first_entry(directory->ldap, answer)) : NULL;
	bool ok = found && *found;

	if (ok)
		buf_add_text(name, found);
	else if (succeeded(result, "could not search LDAP for", filter, error))
		error_set(error, "LDAP search for \"%s\" found %d entries instead of one", filter, count);
	ldap_memfree(found);
	ldap_msgfree(answer);
	return ok;
}

static bool name_of(struct directory *directory, const char *user, struct buf *name, struct error *error)
{
	const struct ldap_options *options = &directory->options;
	struct buf filter = {0};

	if (!options->basedn) {
		ldap_options_bind_name(options, user, name);
		return true;
	}
	if (!bind_as(directory->ldap, options->binddn ? options->binddn : "",
	             options->bindpasswd ? options->bindpasswd : "", error))
		return false;
	ldap_options_filter(options, user, &filter);
	const char *text = buf_string(&filter);
	bool ok = text ? find_name(directory, text, name, error) : error_set(error, "out of memory");
	buf_free(&filter);
	return ok;
}

bool auth_ldap_check(const char *options, const char *user, const char *password, usec_t timeout, struct error *error)
{
	struct directory directory = {.timeout = {timeout / USEC_PER_SEC, timeout % USEC_PER_SEC}};
	struct buf name = {0};

	/* Many servers take an empty password for an anonymous bind, and report success. */
	if (!*password)
		return error_set(error, "empty password");

	bool ok = configure(&directory, options, error) && open_directory(&directory, error) &&
	          name_of(&directory, user, &name, error);
	if (ok) {
		const char *text = buf_string(&name);

		ok = text ? bind_as(directory.ldap, text, password, error) : error_set(error, "out of memory");
	}
	buf_free(&name);
	release(&directory);
	return ok;
}

bool auth_ldap_options_valid(const char *options, struct error *error)
{
	struct directory directory = {0};
	bool ok = configure(&directory, options, error);

	release(&directory);
	return ok;
}

#else

bool auth_ldap_check(const char *options, const char *user, const char *password, usec_t timeout, struct error *error)
{
	(void)user, (void)password, (void)timeout;
	return auth_ldap_options_valid(options, error);
}

bool auth_ldap_options_valid(const char *options, struct error *error)
{
	(void)options;
	return error_set(error, "this build has no LDAP support");
}

#endif
