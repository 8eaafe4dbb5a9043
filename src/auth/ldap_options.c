#include "auth/ldap_options.h"

#include "auth/crypto.h"

#include <stdlib.h>

#define BLANKS " \t\r\n"
#define SEPARATORS BLANKS ","

static const char **field_named(struct ldap_options *options, const char *word)
{
#define AS_MATCH(name) \
	if (!strcmp(word, "ldap" #name)) \
		return &options->name;
	LDAP_OPTION_NAMES(AS_MATCH)
#undef AS_MATCH
	return NULL;
}

/* A comma belongs to the value, as in a distinguished name, unless another option or nothing follows it. */
static bool ends_word(const char *at)
{
	if (*at != ',')
		return strchr(BLANKS, *at) != NULL;
	at += strspn(at, SEPARATORS);
	return !*at || *at == '#' || !strncmp(at + (*at == '"'), "ldap", 4);
}

/* Removes the quotes in place and terminates the word. Returns what follows, or NULL if a quote stays open. */
static char *cut_word(char *word)
{
	char *in = word, *out = word;
	bool quoted = false;

	for (; *in && (quoted || !ends_word(in)); in++) {
		if (*in != '"')
			*out++ = *in;
		else if (quoted && in[1] == '"')
			*out++ = *in++;
		else
			quoted = !quoted;
	}
	in += *in != 0;
	*out = 0;
	return quoted ? NULL : in;
}

bool ldap_options_parse(struct ldap_options *options, const char *text, struct error *error)
{
	*options = (struct ldap_options){.storage = strdup(text), .storage_size = strlen(text)};
	if (!options->storage)
		return error_set(error, "out of memory");
	for (char *word = options->storage, *rest; *(word += strspn(word, SEPARATORS)) && *word != '#'; word = rest) {
		rest = cut_word(word);
		if (!rest)
			return error_set(error, "LDAP options have an unclosed quote");

		char *value = strchr(word, '=');
		if (!value)
			return error_set(error, "LDAP options must have the form name=value");
		*value++ = 0;

		const char **field = field_named(options, word);
		if (!field)
			return error_set(error, "unknown LDAP option \"%s\"", word);
		*field = value;
	}
	return true;
}

static bool port_valid(const char *text)
{
	char *end;
	long port = strtol(text, &end, 10);

	return !*end && port >= 1 && port <= UINT16_MAX;
}

static bool unset_or(const char *value, const char *first, const char *second)
{
	return !value || !strcmp(value, first) || !strcmp(value, second);
}

bool ldap_options_check(const struct ldap_options *o, struct error *error)
{
	bool simple = o->prefix || o->suffix;

	if (!o->server || !o->server[strspn(o->server, BLANKS)])
		return error_set(error, "LDAP authentication needs ldapserver or ldapurl");
	if (o->port && !port_valid(o->port))
		return error_set(error, "invalid ldapport \"%s\"", o->port);
	if (!unset_or(o->scheme, "ldap", "ldaps"))
		return error_set(error, "ldapscheme must be ldap or ldaps");
	if (!unset_or(o->tls, "0", "1"))
		return error_set(error, "ldaptls must be 0 or 1");
	if (simple && (o->basedn || o->binddn || o->bindpasswd || o->searchattribute || o->searchfilter))
		return error_set(error, "ldapprefix and ldapsuffix cannot be combined with the options of a search");
	if (!simple && !o->basedn)
		return error_set(error, "LDAP authentication needs ldapbasedn, ldapprefix or ldapsuffix");
	if (o->searchattribute && o->searchfilter)
		return error_set(error, "ldapsearchattribute cannot be combined with ldapsearchfilter");
	return true;
}

void ldap_options_free(struct ldap_options *options)
{
	if (options->storage)
		crypto_wipe(options->storage, options->storage_size);
	free(options->storage);
}

void ldap_options_uris(const struct ldap_options *options, struct buf *out)
{
	for (const char *host = options->server; *(host += strspn(host, BLANKS));) {
		size_t len = strcspn(host, BLANKS);
		bool ipv6 = *host != '[' && memchr(host, ':', len) != memrchr(host, ':', len);

		buf_printf(out, ipv6 ? "%s://[%.*s]" : "%s://%.*s", options->scheme ? options->scheme : "ldap",
		           (int)len, host);
		if (options->port && (ipv6 || host[len - 1] == ']' || !memchr(host, ':', len)))
			buf_printf(out, ":%s", options->port);
		buf_add_text(out, " ");
		host += len;
	}
}

static void add_escaped(struct buf *out, const char *text, const char *special)
{
	for (; *text; text++) {
		if (strchr(special, *text))
			buf_printf(out, "\\%02x", (unsigned)*text);
		else
			buf_add(out, text, 1);
	}
}

/* Active Directory also takes DOMAIN\user and user@domain, which are no distinguished names and have no escapes. */
void ldap_options_bind_name(const struct ldap_options *options, const char *user, struct buf *out)
{
	const char *prefix = options->prefix ? options->prefix : "";

	buf_add_text(out, prefix);
	add_escaped(out, user, strchr(prefix, '=') ? " \"#+,;<=>\\" : "");
	buf_add_text(out, options->suffix ? options->suffix : "");
}

void ldap_options_filter(const struct ldap_options *options, const char *user, struct buf *out)
{
	static const char placeholder[] = "$username";
	const char *rest = options->searchfilter;

	if (!rest) {
		buf_printf(out, "(%s=", options->searchattribute ? options->searchattribute : "uid");
		rest = "$username)";
	}
	for (const char *found; (found = strstr(rest, placeholder)); rest = found + strlen(placeholder)) {
		buf_add(out, rest, (size_t)(found - rest));
		add_escaped(out, user, "*()\\");
	}
	buf_add_text(out, rest);
}
