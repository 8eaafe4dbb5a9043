/* url_settings.h: what a database URL asks of server connections and no setting can say. It is part of the settings,
 * and all zero if the configuration is a file. A text is NULL where there is none. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* How a server has the pooler prove itself, as bits. */
enum server_auth {
	SERVER_AUTH_NONE = 1,
	SERVER_AUTH_PASSWORD = 2,
	SERVER_AUTH_MD5 = 4,
	SERVER_AUTH_SCRAM = 8,
	SERVER_AUTH_ALL = 15,
};

struct url_settings {
	const char *user; /* the URL's account; never NULL with a URL, which makes hosts be tried as libpq tries them */

	bool verifies_chain; /* whatever the sslmode is, because a root certificate file exists */
	bool system_roots;   /* sslrootcert=system */
	bool direct_tls;     /* sslnegotiation=direct */
	bool no_sni;
	bool must_send_certificate;
	const char *crl_file, *crl_dir, *key_password;

	unsigned refused_auth;    /* enum server_auth, from require_auth */
	bool only_3_0, needs_3_2; /* versions of PostgreSQL's protocol */
	bool checks_peer;         /* a server on a Unix socket must run as peer_uid */
	uid_t peer_uid;

	/* For server connections, these go before the tcp_* settings. 0 leaves the setting in force. */
	bool no_keepalive;
	int keepidle, keepintvl, keepcnt, user_timeout;
};
