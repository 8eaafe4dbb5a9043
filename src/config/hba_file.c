/* Reads auth_hba_file and auth_ident_file, in the syntax of PostgreSQL's pg_hba.conf and pg_ident.conf. */
#include "config/file.h"
#include "config/hba_rules.h"
#include "config/value.h"

#include <limits.h>
#include <stdio.h>

enum { NAME_FILE_DEPTH_MAX = 10 };

/* clang-format off */
static const struct value_kind transports = {.form = FORM_WORD, .words = (const struct value_word[]){
	{"local", HBA_LOCAL}, {"host", HBA_PLAIN | HBA_TLS}, {"hostssl", HBA_TLS}, {"hostnossl", HBA_PLAIN}, {NULL, 0}}};
static const struct value_kind methods = {.form = FORM_WORD, .words = (const struct value_word[]){
	{"trust", AUTH_TYPE_TRUST}, {"reject", AUTH_TYPE_REJECT}, {"md5", AUTH_TYPE_MD5}, {"password", AUTH_TYPE_PLAIN},
	{"scram-sha-256", AUTH_TYPE_SCRAM}, {"peer", AUTH_TYPE_PEER}, {"cert", AUTH_TYPE_CERT},
	{"ldap", AUTH_TYPE_LDAP}, {"pam", AUTH_TYPE_PAM}, {NULL, 0}}};
/* clang-format on */

struct token {
	char *text;
	bool quoted; /* so it is not a keyword */
	bool comma;  /* a comma follows */
};

struct line_reader {
	struct draft *draft;
	const char *path;
	char *cursor;
};

static bool at_end(struct line_reader *reader)
{
	reader->cursor = skip_blanks(reader->cursor);
	return !*reader->cursor || *reader->cursor == '#';
}

/* Quotes may enclose any part of a token, and a doubled quote inside them stands for one. */
static bool take_token(struct line_reader *reader, const char *what, struct token *token)
{
	bool missing = at_end(reader) || *reader->cursor == ',';
	char *in = reader->cursor;
	char *out = in;
	bool inside = false;

	*token = (struct token){.text = in, .quoted = *in == '"'};
	if (missing)
		return error_set(reader->draft->error, "the %s is missing", what);
	for (; *in && (inside || !strchr(BLANKS ",#", *in)); in++) {
		if (*in != '"')
			*out++ = *in;
		else if (inside && in[1] == '"')
			*out++ = *in++;
		else
			inside = !inside;
	}
	if (inside)
		return error_set(reader->draft->error, "the %s has no closing quote", what);
	char *after = skip_blanks(in);
	token->comma = *after == ',';
	if (*after == '#')
		*after = '\0';
	reader->cursor = after + token->comma;
	*out = '\0';
	return true;
}

static bool take_single(struct line_reader *reader, const char *what, struct token *token)
{
	return take_token(reader, what, token) &&
	       (!token->comma || error_set(reader->draft->error, "the %s cannot be a list", what));
}

static bool take_word(struct line_reader *reader, const char *what, const struct value_kind *kind, int64_t *value)
{
	struct token token;
	char key[32];

	snprintf(key, sizeof(key), "the %s", what);
	return take_single(reader, what, &token) && value_parse(kind, key, token.text, value, reader->draft->error);
}

/* Keywords are lower case only, as in PostgreSQL: a role may be called ALL. */
static bool is_keyword(const struct token *token, const char *keyword)
{
	return !token->quoted && strcmp(token->text, keyword) == 0;
}

static bool keep(struct draft *draft, const char *text, const char **copy)
{
	*copy = arena_copy(draft->store->access, text);
	return *copy || draft_out_of_memory(draft);
}

static bool check_plain_name(struct draft *draft, const struct token *token)
{
	if (token->quoted || (*token->text != '+' && *token->text != '/'))
		return true;
	return error_set(draft->error, "\"%.100s\": %s are not supported", token->text,
	                 *token->text == '+' ? "groups" : "regular expressions");
}

struct column {
	struct hba_names *names;
	bool of_databases;
	int depth;
};

static file_line_handler read_name_line;

static bool read_name_file(struct line_reader *reader, struct column *column, const char *name)
{
	const char *slash = *name == '/' ? NULL : strrchr(reader->path, '/');
	int directory = slash ? (int)(slash + 1 - reader->path) : 0;
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%.*s%s", directory, reader->path, name) >= (int)sizeof(path))
		return error_set(reader->draft->error, "the name of an @file is too long");
	if (column->depth == NAME_FILE_DEPTH_MAX)
		return error_set(reader->draft->error, "@files are nested more than %d deep", NAME_FILE_DEPTH_MAX);
	column->depth++;
	bool ok = file_each_line(reader->draft, path, read_name_line, column);
	column->depth--;
	return ok;
}

static bool add_plain_name(struct draft *draft, struct hba_names *names, const struct token *token)
{
	struct hba_name *item = arena_alloc(draft->store->access, sizeof(*item));

	if (!item)
		return draft_out_of_memory(draft);
	item->next = names->names;
	names->names = item;
	return check_plain_name(draft, token) && keep(draft, token->text, &item->name);
}

static bool add_name(struct line_reader *reader, struct column *column, const struct token *token)
{
	if (is_keyword(token, "all"))
		column->names->all = true;
	else if (column->of_databases && is_keyword(token, "sameuser"))
		column->names->sameuser = true;
	else if (column->of_databases && is_keyword(token, "replication"))
		column->names->replication = true;
	else if (column->of_databases && (is_keyword(token, "samerole") || is_keyword(token, "samegroup")))
		return error_set(reader->draft->error, "%s is not supported", token->text);
	else if (!token->quoted && *token->text == '@')
		return read_name_file(reader, column, token->text + 1);
	else
		return add_plain_name(reader->draft, column->names, token);
	return true;
}

static bool read_name_line(struct draft *draft, const struct file_line *line, void *context)
{
	struct line_reader reader = {draft, line->path, line->text};
	struct token token;

	while (!at_end(&reader)) {
		if (!take_token(&reader, "name", &token) || !add_name(&reader, context, &token))
			return false;
	}
	return true;
}

static bool read_hba_column(struct line_reader *reader, struct hba_names *names, bool of_databases)
{
	struct column column = {names, of_databases, 0};
	struct token token;

	do {
		if (!take_token(reader, of_databases ? "database" : "user", &token) ||
		    !add_name(reader, &column, &token))
			return false;
	} while (token.comma);
	return true;
}

static bool read_address(struct line_reader *reader, struct hba_entry *entry)
{
	struct token token;

	entry->any_address = entry->transports == HBA_LOCAL;
	if (entry->any_address)
		return true;
	if (!take_single(reader, "address", &token))
		return false;
	entry->any_address = is_keyword(&token, "all");
	if (entry->any_address)
		return true;
	if (!network_parse(&entry->network, token.text))
		return error_set(
			reader->draft->error,
			"invalid address \"%.100s\": expected all, a network such as 10.0.0.0/8, or an address "
			"and a mask; host names, samehost and samenet are not supported",
			token.text);
	if (strchr(token.text, '/'))
		return true;
	return take_single(reader, "mask", &token) &&
	       (network_parse_mask(&entry->network, token.text) ||
	        error_set(reader->draft->error, "invalid mask \"%.100s\": an address needs /bits or a mask after it",
	                  token.text));
}

static bool read_ldap_options(struct line_reader *reader, struct hba_rule *rule)
{
	const struct config_source *source = &reader->draft->store->source;
	bool inside = false;
	char *end = reader->cursor;

	for (; *end && (inside || *end != '#'); end++)
		inside ^= *end == '"';
	*end = '\0';
	return keep(reader->draft, trim_blanks(reader->cursor), &rule->options) &&
	       (!source->check_ldap || source->check_ldap(rule->options, reader->draft->error));
}

static bool read_map_option(struct line_reader *reader, const struct hba *hba, struct hba_rule *rule)
{
	struct token token;

	if (!take_single(reader, "option", &token))
		return false;
	char *value = token.text;
	const char *name = strsep(&value, "=");
	if (!value || strcasecmp(name, "map") != 0 ||
	    (rule->method != AUTH_TYPE_PEER && rule->method != AUTH_TYPE_CERT))
		return error_set(reader->draft->error, "option \"%.100s\" is not supported with %s", name,
		                 auth_type_name(rule->method));
	for (const struct hba_mapping *mapping = hba->mappings; mapping; mapping = mapping->next) {
		if (strcmp(mapping->map, value) == 0) {
			rule->map = mapping->map;
			return true;
		}
	}
	return error_set(reader->draft->error, "map \"%.100s\" is not in auth_ident_file", value);
}

static bool read_method(struct line_reader *reader, const struct hba *hba, struct hba_rule *rule)
{
	int64_t method;

	if (!take_word(reader, "method", &methods, &method))
		return false;
	rule->method = (enum auth_type)method;
	if (rule->method == AUTH_TYPE_LDAP)
		return read_ldap_options(reader, rule);
	while (!at_end(reader)) {
		if (!read_map_option(reader, hba, rule))
			return false;
	}
	return true;
}

struct rule_list {
	struct hba *hba;
	struct hba_entry **end;
};

static bool read_rule(struct draft *draft, const struct file_line *line, void *context)
{
	struct line_reader reader = {draft, line->path, line->text};
	struct hba_entry *entry = arena_alloc(draft->store->access, sizeof(*entry));
	struct rule_list *list = context;
	int64_t transport;

	if (!entry)
		return draft_out_of_memory(draft);
	if (!take_word(&reader, "connection type", &transports, &transport))
		return false;
	entry->transports = (unsigned)transport;
	entry->rule.line = line->number;
	*list->end = entry;
	list->end = &entry->next;
	return read_hba_column(&reader, &entry->databases, true) && read_hba_column(&reader, &entry->users, false) &&
	       read_address(&reader, entry) && read_method(&reader, list->hba, &entry->rule);
}

static bool read_mapping(struct draft *draft, const struct file_line *line, void *context)
{
	struct line_reader reader = {draft, line->path, line->text};
	struct hba_mapping *mapping = arena_alloc(draft->store->access, sizeof(*mapping));
	struct hba *hba = context;
	struct token map, identity, user;

	if (!mapping)
		return draft_out_of_memory(draft);
	if (!take_single(&reader, "map name", &map) || !take_single(&reader, "system user", &identity) ||
	    !take_single(&reader, "database user", &user) || !check_plain_name(draft, &identity) ||
	    !check_plain_name(draft, &user))
		return false;
	if (!at_end(&reader))
		return error_set(draft->error, "unexpected text after the database user");
	mapping->next = hba->mappings;
	hba->mappings = mapping;
	return keep(draft, map.text, &mapping->map) && keep(draft, identity.text, &mapping->identity) &&
	       (is_keyword(&user, "all") || keep(draft, user.text, &mapping->user));
}

bool hba_read(struct draft *draft, const char *hba_path, const char *ident_path)
{
	struct hba *hba = arena_alloc(draft->store->access, sizeof(*hba));

	if (!hba)
		return draft_out_of_memory(draft);
	draft->config->hba = hba;
	return (!*ident_path || file_each_line(draft, ident_path, read_mapping, hba)) &&
	       file_each_line(draft, hba_path, read_rule, &(struct rule_list){hba, &hba->entries});
}
