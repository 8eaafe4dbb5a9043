/* Reads auth_hba_file and auth_ident_file, in the syntax of PostgreSQL's pg_hba.conf and pg_ident.conf. What is valid
 * there but beyond a pooler gets a warning, and stays in the list so that it refuses the logins that it might match. */
#include "base/log.h"
#include "config/hba_lines.h"
#include "config/hba_options.h"
#include "config/value.h"

#include <stdio.h>

enum { METHOD_IDENT = -1, METHOD_UNSUPPORTED = -2 };

/* clang-format off */
/* GSS encryption is always declined. */
static const struct value_kind transports = {.form = FORM_WORD, .words = (const struct value_word[]){
	{"local", HBA_LOCAL}, {"host", HBA_PLAIN | HBA_TLS}, {"hostssl", HBA_TLS}, {"hostnossl", HBA_PLAIN},
	{"hostgssenc", 0}, {"hostnogssenc", HBA_PLAIN | HBA_TLS}, {NULL, 0}}};
static const struct value_kind methods = {.form = FORM_WORD, .words = (const struct value_word[]){
	{"trust", AUTH_TYPE_TRUST}, {"reject", AUTH_TYPE_REJECT}, {"md5", AUTH_TYPE_MD5}, {"password", AUTH_TYPE_PLAIN},
	{"scram-sha-256", AUTH_TYPE_SCRAM}, {"peer", AUTH_TYPE_PEER}, {"cert", AUTH_TYPE_CERT},
	{"ldap", AUTH_TYPE_LDAP}, {"pam", AUTH_TYPE_PAM}, {"ident", METHOD_IDENT}, {"gss", METHOD_UNSUPPORTED},
	{"sspi", METHOD_UNSUPPORTED}, {"radius", METHOD_UNSUPPORTED}, {"bsd", METHOD_UNSUPPORTED},
	{"oauth", METHOD_UNSUPPORTED}, {NULL, 0}}};
/* clang-format on */

enum column { COLUMN_DATABASE, COLUMN_USER, COLUMN_SYSTEM_USER };

struct builder {
	struct hba *hba;
	struct hba_entry **next_entry;
	struct hba_mapping **next_mapping;
	const char *path; /* the latest that a rule was given */
};

static const char refuses[] = "logins that reach this rule and might match it are refused";
static const char passed_over[] = "this line lets nobody in";

static const struct hba_token *take_word(struct hba_line *line, const char *what, const struct value_kind *kind,
                                         int64_t *value)
{
	const struct hba_token *token = hba_take_single(line, what);
	char key[32];

	snprintf(key, sizeof(key), "the %s", what);
	return token && value_parse(kind, key, token->text, value, line->draft->error) ? token : NULL;
}

/* A slash starts a regular expression even in quotes, which are the only way to give one a comma. */
static enum hba_name_kind kind_of(const struct hba_token *token, enum column column)
{
	if (*token->text == '/')
		return HBA_NAME_REGEX;
	if (column != COLUMN_SYSTEM_USER && hba_is_keyword(token, "all"))
		return HBA_NAME_ALL;
	if (column == COLUMN_USER && !token->quoted && *token->text == '+')
		return HBA_NAME_MEMBERSHIP;
	if (column != COLUMN_DATABASE)
		return HBA_NAME_EXACT;
	if (hba_is_keyword(token, "samerole") || hba_is_keyword(token, "samegroup"))
		return HBA_NAME_MEMBERSHIP;
	if (hba_is_keyword(token, "sameuser"))
		return HBA_NAME_SAME_AS_USER;
	return hba_is_keyword(token, "replication") ? HBA_NAME_REPLICATION : HBA_NAME_EXACT;
}

static bool read_name(struct hba_line *line, const struct hba_token *token, enum column column, struct hba_name *name)
{
	struct draft *draft = line->draft;

	name->kind = kind_of(token, column);
	if (name->kind == HBA_NAME_REGEX) {
		name->regex = hba_regex_compile(draft->store->access, token->text + 1, draft->error);
		if (!name->regex && token + 1 < line->end && token[1].field == token->field && !token->quoted)
			return draft_fail_in(draft, "a comma ends a regular expression that is not in double quotes");
		if (!name->regex)
			return false;
	}
	return hba_keep(line, token->text, &name->text);
}

static void warn_if_unjudgeable(const struct hba_line *line, const struct hba_name *name, bool capturing,
                                const char *outcome)
{
	const char *obstacle = name->regex ? hba_regex_obstacle(name->regex, capturing) : NULL;

	if (name->kind == HBA_NAME_MEMBERSHIP)
		obstacle = "membership of a role";
	if (obstacle)
		log_warning("%s:%u: \"%s\": %s is not supported; %s", line->path, line->number, name->text, obstacle,
		            outcome);
}

static bool read_names(struct hba_line *line, enum column column, struct hba_name **names)
{
	const struct hba_token *token;

	if (!hba_take_list(line, column == COLUMN_DATABASE ? "database" : "user", &token))
		return false;
	for (; token < line->next; token++, names = &(*names)->next) {
		*names = arena_alloc(line->draft->store->access, sizeof(**names));
		if (!*names)
			return draft_out_of_memory(line->draft);
		if (!read_name(line, token, column, *names))
			return false;
		warn_if_unjudgeable(line, *names, false, refuses);
	}
	return true;
}

static bool read_mask(struct hba_line *line, struct network *network)
{
	const struct hba_token *token = hba_take_single(line, "mask");

	return token && (network_parse_mask(network, token->text) ||
	                 error_set(line->draft->error,
	                           "invalid mask \"%.100s\": an address needs /bits or a mask after it", token->text));
}

static bool read_address(struct hba_line *line, struct hba_entry *entry)
{
	const struct hba_token *token = hba_take_single(line, "address");

	if (!token)
		return false;
	if (hba_is_keyword(token, "all")) {
		entry->address = HBA_ADDRESS_ALL;
	} else if (hba_is_keyword(token, "samehost")) {
		entry->address = HBA_ADDRESS_SAME_HOST;
	} else if (hba_is_keyword(token, "samenet")) {
		entry->address = HBA_ADDRESS_SAME_NET;
	} else if (network_parse_loosely(&entry->network, token->text)) {
		entry->address = HBA_ADDRESS_NETWORK;
		return strchr(token->text, '/') || read_mask(line, &entry->network);
	} else if (strchr(token->text, '/')) {
		return error_set(line->draft->error,
		                 "invalid address \"%.100s\": expected a network such as 10.0.0.0/8", token->text);
	} else {
		entry->address = HBA_ADDRESS_NAME;
		return hba_keep(line, token->text, &entry->host_name);
	}
	return true;
}

static bool has_map(const struct hba *hba, const char *name)
{
	const struct hba_mapping *mapping = hba->mappings;

	while (mapping && strcmp(mapping->map, name) != 0)
		mapping = mapping->next;
	return mapping != NULL;
}

static bool read_method(struct hba_line *line, const struct hba *hba, struct hba_entry *entry)
{
	int64_t method;
	const struct hba_token *token = take_word(line, "method", &methods, &method);
	char reason[160];

	if (!token)
		return false;
	if (method == METHOD_IDENT && entry->transports == HBA_LOCAL)
		method = AUTH_TYPE_PEER;
	if (method < 0) {
		entry->rule.method = AUTH_TYPE_REJECT;
		snprintf(reason, sizeof(reason), "the method %s is not supported", token->text);
		return hba_keep(line, reason, &entry->unsupported);
	}
	entry->rule.method = (enum auth_type)method;
	if (!hba_read_options(line, entry))
		return false;
	if (!entry->rule.map || has_map(hba, entry->rule.map))
		return true;
	snprintf(reason, sizeof(reason), "map \"%.100s\" is not in auth_ident_file", entry->rule.map);
	return hba_keep(line, reason, &entry->unsupported);
}

static bool read_rule(struct hba_line *line, void *context)
{
	struct builder *builder = context;
	struct hba_entry *entry = arena_alloc(line->draft->store->access, sizeof(*entry));
	int64_t transport;

	if (!entry)
		return draft_out_of_memory(line->draft);
	if (!take_word(line, "connection type", &transports, &transport) ||
	    (strcmp(builder->path, line->path) != 0 && !hba_keep(line, line->path, &builder->path)))
		return false;
	entry->transports = (unsigned)transport;
	entry->rule.path = builder->path;
	entry->rule.line = line->number;
	*builder->next_entry = entry;
	builder->next_entry = &entry->next;
	if (!read_names(line, COLUMN_DATABASE, &entry->databases) || !read_names(line, COLUMN_USER, &entry->users) ||
	    (transport != HBA_LOCAL && !read_address(line, entry)) || !read_method(line, builder->hba, entry))
		return false;
	if (!transport)
		log_warning("%s:%u: hostgssenc matches no login, since GSS encryption is declined", line->path,
		            line->number);
	else if (entry->unsupported)
		log_warning("%s:%u: %s; %s", line->path, line->number, entry->unsupported, refuses);
	else if (entry->rule.certificate && !*line->draft->config->settings.client_tls_ca_file)
		log_warning("%s:%u: clientcert needs client_tls_ca_file; %s", line->path, line->number, refuses);
	return true;
}

static bool read_mapping(struct hba_line *line, void *context)
{
	struct builder *builder = context;
	struct hba_mapping *mapping = arena_alloc(line->draft->store->access, sizeof(*mapping));
	const struct hba_token *map = hba_take_single(line, "map name");
	const struct hba_token *identity = map ? hba_take_single(line, "system user") : NULL;
	const struct hba_token *user = identity ? hba_take_single(line, "database user") : NULL;

	if (!mapping)
		return draft_out_of_memory(line->draft);
	if (!user || !hba_keep(line, map->text, &mapping->map) ||
	    !read_name(line, identity, COLUMN_SYSTEM_USER, &mapping->identity) ||
	    !read_name(line, user, COLUMN_USER, &mapping->user))
		return false;
	if (line->next < line->end)
		return error_set(line->draft->error, "unexpected text after the database user");
	if (mapping->identity.regex && mapping->user.kind == HBA_NAME_EXACT)
		mapping->placeholder = strstr(mapping->user.text, "\\1");
	warn_if_unjudgeable(line, &mapping->identity, mapping->placeholder,
	                    mapping->placeholder ? "this line and the rest of its map let nobody in" : passed_over);
	warn_if_unjudgeable(line, &mapping->user, false, passed_over);
	*builder->next_mapping = mapping;
	builder->next_mapping = &mapping->next;
	return true;
}

bool hba_read(struct draft *draft, const char *hba_path, const char *ident_path)
{
	struct hba *hba = arena_alloc(draft->store->access, sizeof(*hba));

	if (!hba)
		return draft_out_of_memory(draft);
	draft->config->hba = hba;

	struct builder builder = {hba, &hba->entries, &hba->mappings, ""};
	return (!*ident_path || hba_each_line(draft, ident_path, read_mapping, &builder)) &&
	       hba_each_line(draft, hba_path, read_rule, &builder);
}
