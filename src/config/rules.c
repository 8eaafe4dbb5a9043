#include "config/rules.h"

#include "base/list.h"
#include "base/text.h"
#include "config/file.h"
#include "config/pairs.h"
#include "config/suggest.h"
#include "config/value.h"

#include <ctype.h>
#include <stdlib.h>

enum key { FINGERPRINT, APPLICATION, TAG, DATABASE, USER, MAX_ACTIVE, MAX_RATE, TIMEOUT, ACTION, MODE, EXPIRES };

static const char *const key_names[] = {
	[FINGERPRINT] = "fingerprint",
	[APPLICATION] = "application",
	[TAG] = "tag",
	[DATABASE] = "database",
	[USER] = "user",
	[MAX_ACTIVE] = "max_active",
	[MAX_RATE] = "max_rate",
	[TIMEOUT] = "timeout",
	[ACTION] = "action",
	[MODE] = "mode",
	[EXPIRES] = "expires",
};

static const struct value_kind kind_action = VALUE_WORDS({"block", true});
static const struct value_kind kind_mode = VALUE_WORDS({"enforce", false}, {"warn", true});

static bool invalid(const struct pair *pair, const char *expected, struct error *error)
{
	return error_set(error, "invalid value \"%.200s\" for %s: expected %s", pair->value, pair->key, expected);
}

static bool read_tag(struct config_rule *rule, const struct pair *pair, struct error *error)
{
	char *colon = strchr(pair->value, ':');

	if (!colon || colon == pair->value || !colon[1])
		return invalid(pair, "key:value, such as controller:reports", error);
	*colon = '\0';
	rule->tag_key = pair->value;
	rule->tag_value = colon + 1;
	return true;
}

static bool read_rate(struct config_rule *rule, const struct pair *pair, struct error *error)
{
	char *end;

	rule->max_rate = strtod(pair->value, &end);
	return (!*end && rule->max_rate >= 1e-6 && rule->max_rate <= 1e9) ||
	       invalid(pair, "statements a second, from 0.000001 to 1000000000", error);
}

static bool read_duration(usec_t *duration, const struct pair *pair, struct error *error)
{
	return value_parse(&kind_seconds, pair->key, pair->value, duration, error) &&
	       (*duration || invalid(pair, "more than 0 seconds", error));
}

static bool assign(struct config_rule *rule, enum key key, const struct pair *pair, struct error *error)
{
	int64_t number = 0;
	bool ok = true;

	switch (key) {
	case FINGERPRINT:
		rule->has_fingerprint = true;
		return value_fingerprint(pair->value, strlen(pair->value), &rule->fingerprint) ||
		       invalid(pair, "16 hex digits, as in SHOW QUERIES", error);
	case APPLICATION:
		rule->application = pair->value;
		break;
	case TAG:
		return read_tag(rule, pair, error);
	case DATABASE:
		rule->database = pair->value;
		break;
	case USER:
		rule->user = pair->value;
		break;
	case MAX_ACTIVE:
		ok = value_parse(&kind_positive, pair->key, pair->value, &number, error);
		rule->max_active = (int)number;
		break;
	case MAX_RATE:
		return read_rate(rule, pair, error);
	case TIMEOUT:
		return read_duration(&rule->timeout, pair, error);
	case ACTION:
		ok = value_parse(&kind_action, pair->key, pair->value, &number, error);
		rule->block = number;
		break;
	case MODE:
		ok = value_parse(&kind_mode, pair->key, pair->value, &number, error);
		rule->warn = number;
		break;
	case EXPIRES:
		return read_duration(&rule->expires, pair, error);
	}
	return ok;
}

/* A repeated key is refused, since "user=a user=b" looks as if it matched both. */
static bool read_pair(struct config_rule *rule, const struct pair *pair, unsigned *seen, struct error *error)
{
	struct suggestion suggestion = {.word = pair->key};

	for (unsigned key = 0; key < lengthof(key_names); key++) {
		suggestion_offer(&suggestion, key_names[key]);
		if (strcasecmp(key_names[key], pair->key) != 0)
			continue;
		if (*seen & (1U << key))
			return error_set(error, "%s is given twice", key_names[key]);
		if (!*pair->value)
			return error_set(error, "%s has no value", key_names[key]);
		*seen |= 1U << key;
		return assign(rule, key, pair, error);
	}
	return suggestion_fail(&suggestion, "key", error);
}

static bool is_printable(const char *text)
{
	for (const char *c = text; *c; c++) {
		if (iscntrl((unsigned char)*c))
			return false;
	}
	return text_is_utf8(text, strlen(text));
}

/* The size of the block for such a rule, or 0 with the cause. */
static size_t measure(const char *name, const char *definition, struct error *error)
{
	if (!*name || strlen(name) > CONFIG_RULE_NAME_MAX || !is_printable(name))
		error_set(error, "a rule's name is 1 to %d bytes of printable text", CONFIG_RULE_NAME_MAX);
	else if (strlen(definition) > CONFIG_RULE_DEFINITION_MAX)
		error_set(error, "the rule exceeds %d bytes", CONFIG_RULE_DEFINITION_MAX);
	else
		return sizeof(struct config_rule) + strlen(name) + 1 + 2 * (strlen(definition) + 1);
	return 0;
}

/* After the zeroed struct come the name, the definition, and a second copy of it that is cut into the values. */
static bool fill(struct config_rule *rule, const char *name, const char *definition, struct error *error)
{
	char *written = stpcpy((char *)(rule + 1), name) + 1;
	char *cursor = stpcpy(written, definition) + 1;
	unsigned seen = 0;

	rule->name = (char *)(rule + 1);
	rule->definition = trim_blanks(written);
	/* A definition that is typed on the console may span lines. */
	for (size_t i = 0; rule->definition[i]; i++)
		cursor[i] = (char)(strchr("\r\n", rule->definition[i]) ? ' ' : rule->definition[i]);
	for (cursor = skip_blanks(cursor); *cursor;) {
		struct pair pair;

		if (!pair_take(&cursor, &pair, error) || !read_pair(rule, &pair, &seen, error))
			return false;
	}
	return rule->max_active || rule->max_rate > 0 || rule->timeout || rule->block || rule->warn ||
	       error_set(error, "a rule needs max_active, max_rate, timeout, action=block or mode=warn");
}

struct config_rule *config_rule_parse(const char *name, const char *definition, struct error *error)
{
	size_t size = measure(name, definition, error);
	struct config_rule *rule = size ? calloc(1, size) : NULL;

	if (size && !rule)
		error_set(error, "out of memory");
	if (rule && fill(rule, name, definition, error))
		return rule;
	free(rule);
	return NULL;
}

bool rule_add(struct draft *draft, const char *name, char *definition)
{
	struct arena *arena = draft->store->entries;
	size_t size = measure(name, definition, draft->error);
	struct config_rule *rule = size ? arena_alloc(arena, size) : NULL, *replaced;

	if (!rule)
		return size && draft_out_of_memory(draft);
	if (!fill(rule, name, definition, draft->error))
		return draft_fail_in(draft, "rule \"%s\"", name);
	HASH_REPLACE_STR(draft->config->rules, name, rule, replaced);
	if (!rule->hh.tbl)
		return draft_out_of_memory(draft);
	return HASH_COUNT(draft->config->rules) <= CONFIG_RULES_MAX ||
	       error_set(draft->error, "there are more than %d rules", CONFIG_RULES_MAX);
}
