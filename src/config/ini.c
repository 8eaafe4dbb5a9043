/* The main file: sections, keys and %include. */
#include "base/list.h"
#include "base/log.h"
#include "config/file.h"
#include "config/suggest.h"

#include <ctype.h>

enum { INCLUDE_DEPTH_MAX = 10 };

static bool add_setting(struct draft *draft, const char *name, char *value)
{
	return draft_set(draft, name, value);
}

static const struct section {
	const char *name;
	bool (*add)(struct draft *draft, const char *key, char *value);
} sections[] = {
	{"pgbouncer", add_setting}, {"pgtally", add_setting},  {"databases", entry_add_database},
	{"users", entry_add_user},  {"peers", entry_add_peer}, {"rules", rule_add},
};

struct ini {
	const struct section *section;
	bool seen_pgbouncer, seen_settings;
	int depth;
	bool lost[SETTING_COUNT]; /* a repeated header has replaced a value of a setting that protects */
};

/* PgBouncer starts afresh at each [pgbouncer] header, and files in use depend on it. */
static bool reset_settings(struct draft *draft, struct ini *ini, const struct file_line *line)
{
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		const struct setting *setting = &setting_table[i];

		if (!setting->fallback || !draft->given[i])
			continue;
		log_warning("%s:%u: the repeated [pgbouncer] header resets %s to its default", line->path, line->number,
		            setting->name);
		draft->given[i] = false;
		ini->lost[i] |=
			(setting->flags & SETTING_PROTECTS) && strcmp(draft->store->shown[i], setting->fallback) != 0;
		if (!draft_assign(draft, setting, setting->fallback))
			return false;
	}
	return true;
}

static bool enter_section(struct draft *draft, struct ini *ini, const struct file_line *line)
{
	char *end = strchr(line->text, ']');

	if (!end)
		return error_set(draft->error, "section name has no closing \"]\"");
	if (!strchr("#;", *skip_blanks(end + 1)))
		return error_set(draft->error, "unexpected text after the section name");
	*end = '\0';

	struct suggestion suggestion = {.word = trim_blanks(line->text + 1)};
	ini->section = NULL;
	for (size_t i = 0; i < lengthof(sections); i++) {
		if (strcasecmp(sections[i].name, suggestion.word) == 0)
			ini->section = &sections[i];
		suggestion_offer(&suggestion, sections[i].name);
	}
	if (!ini->section)
		return suggestion_fail(&suggestion, "section", draft->error);

	bool repeated = ini->section == sections && ini->seen_pgbouncer;
	ini->seen_pgbouncer |= ini->section == sections;
	ini->seen_settings |= ini->section->add == add_setting;
	return !repeated || reset_settings(draft, ini, line);
}

static bool is_key_character(unsigned char c)
{
	return isalnum(c) || c >= 0x80 || c == '_' || c == '.' || c == '-' || c == '*';
}

static bool read_pair(struct draft *draft, const struct ini *ini, char *text)
{
	char *end = text;

	if (*text == '\'' || *text == '"') {
		if (!take_quoted(&end))
			return error_set(draft->error, "key has no closing quote");
	} else {
		while (is_key_character((unsigned char)*end))
			end++;
	}
	char *equals = skip_blanks(end);
	if (*equals != '=') /* the line is not repeated, since it may hold a password */
		return error_set(draft->error, "expected key = value%s",
		                 strchr(equals, '=') ? "; a key with blanks or symbols goes in single quotes" : "");
	*end = '\0';
	if (!*text)
		return error_set(draft->error, "key is empty");
	if (!ini->section)
		return error_set(draft->error, "key \"%.100s\" comes before any section", text);
	return ini->section->add(draft, text, skip_blanks(equals + 1));
}

static file_line_handler read_line;

static bool include(struct draft *draft, struct ini *ini, char *text)
{
	static const char directive[] = "%include";
	size_t length = strcspn(text, BLANKS);
	const char *path = skip_blanks(text + length);

	if (length != sizeof(directive) - 1 || strncasecmp(text, directive, length) != 0 || !*path)
		return error_set(draft->error, "expected %s FILE", directive);
	if (ini->depth == INCLUDE_DEPTH_MAX)
		return error_set(draft->error, "includes are nested more than %d deep", INCLUDE_DEPTH_MAX);
	ini->depth++;
	bool ok = file_each_line(draft, path, read_line, ini);
	ini->depth--;
	return ok;
}

static bool read_line(struct draft *draft, const struct file_line *line, void *context)
{
	if (*line->text == '[')
		return enter_section(draft, context, line);
	if (*line->text == '%')
		return include(draft, context, line->text);
	return read_pair(draft, context, line->text);
}

bool ini_read(struct draft *draft, const char *path)
{
	struct ini ini = {0};

	if (!file_each_line(draft, path, read_line, &ini))
		return false;
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		if (ini.lost[i] && !draft->given[i])
			return error_set(
				draft->error,
				"%s: a repeated [pgbouncer] header resets %s: set it after the last such header, "
				"or name the later sections [pgtally]",
				path, setting_table[i].name);
	}
	return ini.seen_settings || error_set(draft->error, "%s: there is no [pgbouncer] section", path);
}
