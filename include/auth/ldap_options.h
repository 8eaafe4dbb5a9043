/* ldap_options.h: the LDAP options of an HBA line or of auth_ldap_options, and the names built from them. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define LDAP_OPTION_NAMES(X) \
	X(server) \
	X(port) \
	X(scheme) X(tls) X(prefix) X(suffix) X(basedn) X(binddn) X(bindpasswd) X(searchattribute) X(searchfilter) X(url)

/* Each is the value of "ldap" and that name, or NULL. */
struct ldap_options {
#define AS_FIELD(name) const char *name;
	LDAP_OPTION_NAMES(AS_FIELD)
#undef AS_FIELD
	char *storage;
	size_t storage_size;
};

/* Free the options whatever the result. */
bool ldap_options_parse(struct ldap_options *options, const char *text, struct error *error);
/* Whether they are complete and consistent, once the parts of `url` have been filled in. */
bool ldap_options_check(const struct ldap_options *options, struct error *error);
void ldap_options_free(struct ldap_options *options);

/* Each appends to `out`. The user's name is escaped, so it stays one value. */
void ldap_options_uris(const struct ldap_options *options, struct buf *out);
void ldap_options_bind_name(const struct ldap_options *options, const char *user, struct buf *out);
void ldap_options_filter(const struct ldap_options *options, const char *user, struct buf *out);
