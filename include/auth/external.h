/* external.h: asks PAM or an LDAP server whether a password is right.
 * Threads: the checks block, so they belong on job threads. In a build without the library they fail and say so. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

/* `host` is the client's address, or NULL. */
bool auth_pam_check(const char *service, const char *user, const char *password, const char *host, struct error *error);
/* `options` is a list such as `ldapserver=a ldapprefix="cn="`. `timeout` bounds each exchange with the server. */
bool auth_ldap_check(const char *options, const char *user, const char *password, usec_t timeout, struct error *error);
/* Quick: whether the list is complete and consistent, for checking a configuration. */
bool auth_ldap_options_valid(const char *options, struct error *error);
