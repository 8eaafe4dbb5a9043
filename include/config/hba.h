/* hba.h: the rules of auth_hba_file and the maps of auth_ident_file. They are part of a snapshot and never change. */
#pragma once

#include "config/settings.h"

#include <sys/socket.h>

struct hba;

struct hba_login {
	const struct sockaddr *address; /* AF_UNIX, AF_INET or AF_INET6; an IPv4-mapped address counts as IPv4 */
	bool tls;
	bool physical_replication;
	const char *database, *user;
};

struct hba_rule {
	enum auth_type method; /* never ANY or HBA */
	const char *map;       /* the map= option, or NULL */
	const char *options;   /* for ldap: the rest of the line as written, in the syntax of auth_ldap_options */
	unsigned line;
};

/* The first rule that matches, or NULL. */
const struct hba_rule *hba_match(const struct hba *hba, const struct hba_login *login);
/* Whether a system user or certificate name may log in as `user` under the rule: by its map, else by being equal. */
bool hba_allows_identity(const struct hba *hba, const struct hba_rule *rule, const char *identity, const char *user);
