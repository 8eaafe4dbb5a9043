#include "config/hba_options.h"

#include <strings.h>

static bool has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The value, if the option has this name. */
static const char *value_of(const char *option, const char *name)
{
	size_t length = strlen(name);

	return strncasecmp(option, name, length) == 0 && option[length] == '=' ? option + length + 1 : NULL;
}

/* PostgreSQL 13 also has 1, 0 and no-verify. */
static bool read_clientcert(const char *value, struct hba_rule *rule, struct error *error)
{
	if (!strcmp(value, "verify-full"))
		rule->certificate = HBA_CERTIFICATE_NAMES_USER;
	else if (!strcmp(value, "verify-ca") || !strcmp(value, "1"))
		rule->certificate = HBA_CERTIFICATE_TRUSTED;
	else if (!strcmp(value, "no-verify") || !strcmp(value, "0"))
		rule->certificate = HBA_CERTIFICATE_IGNORED;
	else
		return error_set(error, "invalid value \"%.100s\" for clientcert: expected verify-ca or verify-full",
		                 value);
	return true;
}

static bool read_option(struct hba_line *line, const char *option, struct hba_entry *entry)
{
	struct hba_rule *rule = &entry->rule;
	struct error *error = line->draft->error;
	const char *certificate = value_of(option, "clientcert"), *name = value_of(option, "clientname");
	const char *map = value_of(option, "map"), *service = value_of(option, "pamservice");
	const char *use_host_name = value_of(option, "pam_use_hostname");

	if ((certificate || name) && entry->transports != HBA_TLS)
		return error_set(error, "%s needs a hostssl rule", name ? "clientname" : "clientcert");
	if (certificate)
		return read_clientcert(certificate, rule, error);
	if (name) {
		rule->by_distinguished_name = !strcmp(name, "DN");
		return rule->by_distinguished_name || !strcmp(name, "CN") ||
		       error_set(error, "invalid value \"%.100s\" for clientname: expected CN or DN", name);
	}
	if (map && (rule->method == AUTH_TYPE_PEER || rule->method == AUTH_TYPE_CERT))
		return hba_keep(line, map, &rule->map);
	if (service && rule->method == AUTH_TYPE_PAM)
		return hba_keep(line, service, &rule->pam_service);
	if (use_host_name && rule->method == AUTH_TYPE_PAM) {
		entry->unsupported = strcmp(use_host_name, "1") == 0 ? "pam_use_hostname is not supported" : NULL;
		return true;
	}
	return error_set(error, "option \"%.*s\" is not supported with %s", (int)strcspn(option, "="), option,
	                 auth_type_name(rule->method));
}

/* Writes a token as auth_ldap_options would have it. */
static void add_ldap_text(struct buf *out, char separator, const char *text)
{
	size_t plain = strcspn(text, "= \t\",#");

	plain += text[plain] == '=';
	buf_add(out, &separator, buf_len(out) ? 1 : 0);
	if (!text[plain + strcspn(text + plain, " \t\",#")]) {
		buf_add_text(out, text);
		return;
	}
	buf_add(out, text, plain);
	buf_add_text(out, "\"");
	for (text += plain; *text; text++)
		buf_add(out, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
	buf_add_text(out, "\"");
}

static bool keep_ldap_options(struct hba_line *line, struct buf *options, struct hba_entry *entry)
{
	const struct config_source *source = &line->draft->store->source;
	const char *text = buf_string(options);

	if (!text)
		return draft_out_of_memory(line->draft);
	if (strstr(text, "ldapbasedn=") && !strstr(text, "ldapserver=") && !strstr(text, "ldapurl=")) {
		entry->unsupported = "finding an LDAP server by DNS is not supported";
		return true;
	}
	return hba_keep(line, text, &entry->rule.options) &&
	       (!source->check_ldap || source->check_ldap(text, line->draft->error));
}

bool hba_read_options(struct hba_line *line, struct hba_entry *entry)
{
	bool is_ldap = entry->rule.method == AUTH_TYPE_LDAP, ok = true;
	struct buf ldap = {0};

	for (const struct hba_token *token = line->next; ok && token < line->end; token++) {
		if (!is_ldap || has_prefix(token->text, "client"))
			ok = read_option(line, token->text, entry);
		else /* a comma that no option follows is part of a value, as in a distinguished name without quotes */
			add_ldap_text(&ldap,
			              token[-1].field == token->field && !has_prefix(token->text, "ldap") ? ',' : ' ',
			              token->text);
	}
	ok = ok && (!is_ldap || keep_ldap_options(line, &ldap, entry));
	if (ldap.data)
		explicit_bzero(ldap.data, ldap.tail);
	buf_free(&ldap);
	return ok;
}
