/* Splits postgres://user:password@host:port,host/database?key=value into connection parameters.
 * No error repeats the URL's first part, since a password with a stray '/' may have spilled into it. */
#include "config/conninfo.h"
#include "config/file.h"

#include <ctype.h>
#include <stdlib.h>

#define ENCODING_HINT "; write @ : / ? % in a name or password as %40 %3A %2F %3F %25"

/* In place. Blanks at the ends are dropped unless they are escaped. NULL after an error. */
static char *decode(struct conninfo *info, char *text)
{
	char *out = text = trim_blanks(text);

	for (const char *in = text; *in; in++, out++) {
		*out = *in;
		if (*in != '%')
			continue;
		bool complete = isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);
		*out = (char)(complete ? strtol((char[]){in[1], in[2], '\0'}, NULL, 16) : 0);
		if (!*out) {
			error_set(info->draft->error, "invalid %%-escape%s", ENCODING_HINT);
			return NULL;
		}
		in += 2;
	}
	*out = '\0';
	return text;
}

/* Before the "?", an empty part is one that was left out. */
static bool set_part(struct conninfo *info, enum conninfo_keyword keyword, char *text)
{
	return !text || !*text || (info->values[keyword] = decode(info, text)) != NULL;
}

/* The "@" that ends the user and password, or NULL. They may hold a bare "?" that starts no parameter, or a bare "@".
 */
static char *end_of_account(char *text)
{
	char *at = NULL;

	for (; *text && *text != '/'; text++) {
		size_t word = strcspn(text + 1, "=?");

		if (*text == '?' && (at || (text[word + 1] == '=' && conninfo_knows(text + 1, word))))
			break;
		if (*text == '@')
			at = text;
		if (*text != '?')
			text += strcspn(text + 1, "/?@");
	}
	return at;
}

/* Splits "a:1,[::1],b:2" into the lists "a,::1,b" and "1,,2". */
static bool read_hosts(struct conninfo *info, char *list)
{
	struct draft *draft = info->draft;
	char *hosts = arena_alloc(draft->store->entries, strlen(list) + 1);
	char *ports = arena_alloc(draft->store->entries, strlen(list) + 1);
	char *hosts_end = hosts, *ports_end = ports;

	if (!hosts || !ports)
		return draft_out_of_memory(draft);
	for (char *item; (item = strsep(&list, ","));) {
		bool bracketed = *item == '[';
		item += bracketed;
		const char *host = strsep(&item, bracketed ? "]" : ":");
		if (bracketed && (!*host || !item || (*item && *item++ != ':')))
			return error_set(draft->error, "invalid IPv6 address: expected [address]:port");
		const char *port = item ? decode(info, item) : "";
		if (!port)
			return false;
		if (port[strspn(port, "+0123456789")])
			return error_set(draft->error, "the port is not a number%s", ENCODING_HINT);
		hosts_end = stpcpy(stpcpy(hosts_end, host), list ? "," : "");
		ports_end = stpcpy(stpcpy(ports_end, port), list ? "," : "");
	}
	return set_part(info, PQ_host, hosts) && set_part(info, PQ_port, ports);
}

static bool read_parameter(struct conninfo *info, char *value)
{
	char *keyword = strsep(&value, "=");

	if (!value)
		return error_set(info->draft->error, "expected key=value after \"?\"%s", ENCODING_HINT);
	keyword = decode(info, keyword);
	value = keyword ? decode(info, value) : NULL;
	return value && conninfo_set(info, keyword, value);
}

bool url_split(struct conninfo *info, char *text)
{
	const char *scheme = strsep(&text, ":");

	if (!text || strncmp(text, "//", 2) != 0 ||
	    (strcasecmp(scheme, "postgres") != 0 && strcasecmp(scheme, "postgresql") != 0))
		return error_set(info->draft->error, "expected postgres://user:password@host/database");

	char *account = text + 2;
	char *at = end_of_account(account);
	char *query = at ? at + 1 : account;
	if (at) {
		*at = '\0';
		char *user = strsep(&account, ":");
		if (!set_part(info, PQ_user, user) || !set_part(info, PQ_password, account))
			return false;
	}

	char *path = strsep(&query, "?");
	char *hosts = strsep(&path, "/");
	/* As in "app:12/34@host/shop", where the port and the database are the halves of a password. */
	if (!at && path && strchr(hosts, ':') && strchr(strchrnul(path, '@'), '/'))
		return error_set(info->draft->error, "\"@\" comes after \"/\"%s", ENCODING_HINT);
	if (!read_hosts(info, hosts) || !set_part(info, PQ_dbname, path))
		return false;
	for (char *parameter; (parameter = strsep(&query, "&"));) {
		if (*parameter && !read_parameter(info, parameter))
			return false;
	}
	return true;
}
