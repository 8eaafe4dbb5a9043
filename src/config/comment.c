/* A setting's value is the rest of its line, so a remark after it would become part of it: "alice ; was bob" would name
 * three users, and "127.0.0.1 # not *" would listen everywhere. This finds such remarks, so that they are refused. */
#include "base/list.h"
#include "config/file.h"
#include "config/value.h"

static bool starts_with_mark(const char *text)
{
	static const char *const marks[] = {";", "#", "--", "//", "/*"};

	for (size_t i = 0; i < lengthof(marks); i++) {
		if (strncmp(text, marks[i], strlen(marks[i])) == 0)
			return true;
	}
	return false;
}

/* Whether the rest of a list has two words with only blanks between them, as prose has. */
static bool reads_as_prose(const char *text)
{
	for (text += strcspn(text, BLANKS ","); *text; text += strcspn(text, BLANKS ",")) {
		size_t gap = strspn(text, BLANKS ",");

		if (text[gap] && !memchr(text, ',', gap))
			return true;
		text += gap;
		if (*text == '"' && strchr(text + 1, '"'))
			text = strchr(text + 1, '"');
	}
	return false;
}

/* In a list a mark needs no blank before it. A name may still have one inside, as "ann#EXT#@example.com" has. */
static bool starts_list_comment(const char *list, const char *at)
{
	return *at == ';' || at == list || strchr(BLANKS ",\"", at[-1]) || strchr(",", at[1]) || reads_as_prose(at);
}

/* A path may start with "//". */
static bool starts_text_comment(const char *text, const char *at)
{
	return at == text ? strchr("#;", *at) : strchr(BLANKS, at[-1]);
}

static bool has_comment(const char *text, bool is_list)
{
	for (const char *at = text; *at; at++) {
		bool starts_word = at == text || strchr(is_list ? BLANKS "," : BLANKS "=", at[-1]);
		const char *closing = *at == '"' && starts_word ? strchr(at + 1, '"') : NULL;

		if (closing)
			at = closing;
		else if (starts_with_mark(at) && (is_list ? starts_list_comment : starts_text_comment)(text, at))
			return true;
	}
	return false;
}

bool check_no_comment(const struct setting *setting, const char *text, struct error *error)
{
	const struct value_kind *kind = setting->kind;

	/* Values of the other kinds are checked word by word, which a comment does not pass. */
	if ((kind != &kind_text && kind != &kind_names) || (setting->flags & SETTING_FREE_TEXT) ||
	    !has_comment(text, kind == &kind_names || (setting->flags & SETTING_LIST)))
		return true;
	return error_set(error,
	                 "%s is followed by a comment, which would be taken as part of its value: a comment needs a "
	                 "line of its own%s",
	                 setting->name,
	                 kind == &kind_names ? ", and a name with \";\" or \"#\" goes in double quotes" : "");
}

bool name_is_bare(const char *name)
{
	return !strpbrk(name, BLANKS ",\r\n") && !has_comment(name, true);
}
