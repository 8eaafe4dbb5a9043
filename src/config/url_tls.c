/* What libpq's TLS parameters and default files mean for the server_tls_* settings.
 * A setting that the environment gives as PGTALLY_<SETTING> goes before the URL, and keeps the meaning of a setting. */
#include "base/log.h"
#include "config/conninfo.h"
#include "config/file.h"

#include <stdio.h>

enum certificate_mode { CERTIFICATE_DISABLE, CERTIFICATE_ALLOW, CERTIFICATE_REQUIRE };

static const struct value_kind kind_negotiation = VALUE_WORDS({"postgres", false}, {"direct", true});
static const struct value_kind kind_certificate_mode =
	VALUE_WORDS({"disable", CERTIFICATE_DISABLE}, {"allow", CERTIFICATE_ALLOW}, {"require", CERTIFICATE_REQUIRE});
/* The number is the n of TLS 1.n. */
static const struct value_kind kind_version = VALUE_WORDS({"TLSv1", 0}, {"TLSv1.1", 1}, {"TLSv1.2", 2}, {"TLSv1.3", 3});

static bool set_unless_given(struct draft *draft, int index, const char *text)
{
	return draft->given[index] || draft_assign(draft, &setting_table[index], text);
}

static bool apply_word(const struct conninfo *info, enum conninfo_keyword keyword, int index, int64_t number)
{
	const struct value_kind *kind = setting_table[index].kind;

	return conninfo_number(info, keyword, kind, &number) &&
	       set_unless_given(info->draft, index, value_print(kind, number, NULL));
}

static bool apply_versions(const struct conninfo *info)
{
	int64_t min = 2, max = 3;
	char list[4 * sizeof("tlsv1.0,")] = "";

	if (!conninfo_number(info, PQ_ssl_min_protocol_version, &kind_version, &min) ||
	    !conninfo_number(info, PQ_ssl_max_protocol_version, &kind_version, &max))
		return false;
	if (min > max)
		return error_set(info->draft->error, "ssl_max_protocol_version is below ssl_min_protocol_version");
	for (int64_t minor = min; minor <= max; minor++)
		snprintf(list + strlen(list), sizeof(list) - strlen(list), "%stlsv1.%c", *list ? "," : "",
		         (char)('0' + minor));
	return (min == 2 && max == 3) || set_unless_given(info->draft, SETTING_INDEX_server_tls_protocols, list);
}

/* Sets *found to the keyword's file, or else to the default one if that exists, or else to NULL. A named file counts
 * even if it is missing, as does a default one that is `in_use`: loading it then fails, where libpq would verify less.
 */
static bool find_trust_file(const struct conninfo *info, enum conninfo_keyword keyword, const char *default_name,
                            const char *in_use, const char **found)
{
	const char *path = *found = conninfo_text(info, keyword);

	if (path)
		return true;
	path = conninfo_home_file(info, default_name);
	if (path && *path &&
	    (file_status(info->draft, path, &(struct stat){0}) || (in_use && strcmp(in_use, path) == 0)))
		*found = path;
	return path != NULL;
}

static bool apply_revocations(const struct conninfo *info, bool has_roots)
{
	const struct config *running = info->draft->running;
	struct url_settings *url = &info->draft->config->settings.url;
	bool has_file = conninfo_text(info, PQ_sslcrl) != NULL;

	url->crl_dir = conninfo_text(info, PQ_sslcrldir);
	if (!has_roots && (has_file || url->crl_dir))
		return error_set(info->draft->error,
		                 "sslcrl and sslcrldir need a root certificate: name one with sslrootcert");
	if (!has_roots || (!has_file && (url->crl_dir || url->system_roots)))
		return true;
	return find_trust_file(info, PQ_sslcrl, ".postgresql/root.crl", running ? running->settings.url.crl_file : NULL,
	                       &url->crl_file);
}

static bool apply_roots(const struct conninfo *info)
{
	struct draft *draft = info->draft;
	struct settings *settings = &draft->config->settings;
	bool verifies = settings->server_tls_sslmode >= SSLMODE_VERIFY_CA;
	const char *file = NULL;

	if (draft->given[SETTING_INDEX_server_tls_ca_file] || settings->url.system_roots)
		return apply_revocations(info, verifies);
	if (!find_trust_file(info, PQ_sslrootcert, ".postgresql/root.crt",
	                     draft->running ? draft->running->settings.server_tls_ca_file : NULL, &file))
		return false;
	if (!file && verifies && !draft->given[SETTING_INDEX_server_tls_sslmode])
		return error_set(draft->error,
		                 "~/.postgresql/root.crt does not exist: name a root certificate with sslrootcert, or "
		                 "use the system's authorities with sslrootcert=system");
	settings->url.verifies_chain = file != NULL;
	return (!file || set_unless_given(draft, SETTING_INDEX_server_tls_ca_file, file)) &&
	       apply_revocations(info, file || verifies);
}

static bool check_key_file(struct draft *draft, const char *path)
{
	struct stat status;

	if (!file_status(draft, path, &status))
		return error_set(draft->error, "there is a client certificate, but its key \"%s\" cannot be read: %m",
		                 path);
	if (status.st_mode & (S_IRWXO | (status.st_uid == 0 ? S_IWGRP | S_IXGRP : S_IRWXG)))
		return error_set(draft->error,
		                 "the key file \"%s\" must have permissions 0600 or less, or 0640 if root owns it",
		                 path);
	return true;
}

static bool apply_identity(const struct conninfo *info)
{
	struct draft *draft = info->draft;
	const char *certificate = conninfo_text(info, PQ_sslcert), *key = conninfo_text(info, PQ_sslkey);

	if (draft->given[SETTING_INDEX_server_tls_cert_file])
		return !key || set_unless_given(draft, SETTING_INDEX_server_tls_key_file, key);
	certificate = certificate ? certificate : conninfo_home_file(info, ".postgresql/postgresql.crt");
	if (!certificate)
		return false;
	/* Naming a file that does not exist is the usual way to tell libpq to send no certificate. */
	if (!file_status(draft, certificate, &(struct stat){0}))
		return true;
	key = key ? key : conninfo_home_file(info, ".postgresql/postgresql.key");
	return key && (draft->given[SETTING_INDEX_server_tls_key_file] || check_key_file(draft, key)) &&
	       set_unless_given(draft, SETTING_INDEX_server_tls_cert_file, certificate) &&
	       set_unless_given(draft, SETTING_INDEX_server_tls_key_file, key);
}

static bool uses_tcp(const struct config_database *database)
{
	for (size_t i = 0; i < database->host_count; i++) {
		if (!config_host_is_socket(&database->hosts[i]))
			return true;
	}
	return false;
}

static const char *find_conflict(const struct config *config)
{
	const struct settings *settings = &config->settings;
	enum sslmode mode = settings->server_tls_sslmode;

	if (settings->url.system_roots && mode != SSLMODE_VERIFY_FULL)
		return "sslrootcert=system needs sslmode=verify-full";
	if (settings->url.direct_tls && mode < SSLMODE_REQUIRE)
		return "sslnegotiation=direct needs sslmode=require, verify-ca or verify-full";
	if (settings->url.must_send_certificate && !*settings->server_tls_cert_file)
		return "sslcertmode=require needs TLS and a client certificate";
	for (size_t i = 0; mode == SSLMODE_VERIFY_FULL && i < config->databases->host_count; i++) {
		if (config->databases->hosts[i].name == config->databases->hosts[i].address)
			return "sslmode=verify-full needs a host name beside each hostaddr";
	}
	return NULL;
}

bool url_apply_tls(const struct conninfo *info)
{
	struct draft *draft = info->draft;
	struct settings *settings = &draft->config->settings;
	const char *roots = conninfo_text(info, PQ_sslrootcert), *sni = conninfo_text(info, PQ_sslsni);
	int64_t direct = false, certificate = CERTIFICATE_ALLOW;

	settings->url.system_roots =
		roots && strcmp(roots, "system") == 0 && !draft->given[SETTING_INDEX_server_tls_ca_file];
	if (!apply_word(info, PQ_sslmode, SETTING_INDEX_server_tls_sslmode,
	                settings->url.system_roots ? SSLMODE_VERIFY_FULL : SSLMODE_PREFER) ||
	    !apply_word(info, PQ_channel_binding, SETTING_INDEX_server_tls_channel_binding, CHANNEL_BINDING_PREFER) ||
	    !conninfo_number(info, PQ_sslnegotiation, &kind_negotiation, &direct) ||
	    !conninfo_number(info, PQ_sslcertmode, &kind_certificate_mode, &certificate) || !apply_versions(info))
		return false;
	settings->url.direct_tls = direct;
	settings->url.must_send_certificate = certificate == CERTIFICATE_REQUIRE;
	settings->url.no_sni = sni && *sni != '1';
	settings->url.key_password = conninfo_text(info, PQ_sslpassword);
	if (conninfo_text(info, PQ_sslkeylogfile))
		log_warning("sslkeylogfile has no effect: pgtally never writes session keys");
	if (settings->server_tls_sslmode != SSLMODE_DISABLE && uses_tcp(draft->config->databases) &&
	    (!apply_roots(info) || (certificate != CERTIFICATE_DISABLE && !apply_identity(info))))
		return false;

	const char *conflict = find_conflict(draft->config);
	return !conflict || error_set(draft->error, "%s", conflict);
}
