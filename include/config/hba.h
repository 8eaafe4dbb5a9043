/* hba.h: the rules of auth_hba_file and the maps of auth_ident_file. They are part of a snapshot and never change.
 * Threads: any. */
#pragma once

#include "config/settings.h"

#include <sys/socket.h>

struct hba;

/* What some rules need to know of a client's address, and takes time to find out. */
enum hba_question { HBA_ASK_NOTHING, HBA_ASK_INTERFACES, HBA_ASK_HOST_NAME };
enum hba_answer { HBA_NOT_ASKED, HBA_ANSWERED, HBA_NO_ANSWER };

/* Starts zeroed. */
struct hba_host {
	enum hba_question question; /* what hba_host_learn is to find out */
	enum hba_answer interfaces, naming;
	bool same_host, same_net;
	char name[256]; /* empty unless the address has a name that leads back to it */
};

struct hba_login {
	const struct sockaddr *address; /* AF_UNIX, AF_INET or AF_INET6; an IPv4-mapped address counts as IPv4 */
	bool tls;
	bool physical_replication;
	const char *database, *user;
	const struct hba_host *host;
};

enum hba_certificate { HBA_CERTIFICATE_IGNORED, HBA_CERTIFICATE_TRUSTED, HBA_CERTIFICATE_NAMES_USER };

struct hba_rule {
	enum auth_type method;            /* never ANY or HBA */
	enum hba_certificate certificate; /* clientcert= */
	bool by_distinguished_name;       /* clientname=DN */
	const char *map;                  /* map=, or NULL */
	const char *options;              /* for ldap, in the syntax of auth_ldap_options */
	const char *pam_service;          /* pamservice=, or NULL */
	const char *path;
	unsigned line;
};

struct hba_verdict {
	const struct hba_rule *rule; /* the first that matches or might match; NULL if there is none */
	enum hba_question question;  /* unless HBA_ASK_NOTHING: call hba_host_learn, then match again */
	const char *doubt;           /* why the rule cannot be judged, so that the login must be refused; or NULL */
};

struct hba_verdict hba_match(const struct hba *hba, const struct hba_login *login);
/* Blocks, on the name service or the kernel, so it belongs on a job thread. */
void hba_host_learn(struct hba_host *host, const struct sockaddr *address);
/* Whether a system user or certificate name may log in as `user` under the rule: by its map, else by being equal. */
bool hba_allows_identity(const struct hba *hba, const struct hba_rule *rule, const char *identity, const char *user);
