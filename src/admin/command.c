#include "admin/command.h"

#include <string.h>
#include <strings.h>

enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_QUOTED_NAME, TOKEN_STRING, TOKEN_EQUALS, TOKEN_SEMICOLON, TOKEN_BAD };

struct parser {
	const char *pos, *end;
	char *store; /* a token of n bytes takes at most n + 1 here */
	enum token_kind kind;
	const char *text;
};

static bool is_word_byte(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

static bool is_blank(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Copies up to the closing quote. A doubled quote stands for one. */
static bool read_quoted(struct parser *p, char quote)
{
	while (p->pos < p->end && *p->pos) {
		char c = *p->pos++;

		if (c == quote) {
			if (p->pos == p->end || *p->pos != quote)
				return true;
			p->pos++;
		}
		*p->store++ = c;
	}
	return false;
}

static enum token_kind read_token(struct parser *p)
{
	char first = *p->pos++;

	switch (first) {
	case '=':
		return TOKEN_EQUALS;
	case ';':
		return TOKEN_SEMICOLON;
	case '\'':
		return read_quoted(p, first) ? TOKEN_STRING : TOKEN_BAD;
	case '"':
		return read_quoted(p, first) && p->store > p->text ? TOKEN_QUOTED_NAME : TOKEN_BAD;
	default:
		*p->store++ = first;
		while (p->pos < p->end && is_word_byte(*p->pos))
			*p->store++ = *p->pos++;
		return is_word_byte(first) ? TOKEN_WORD : TOKEN_BAD;
	}
}

static void advance(struct parser *p)
{
	while (p->pos < p->end && is_blank(*p->pos))
		p->pos++;
	p->text = p->store;
	p->kind = p->pos < p->end ? read_token(p) : TOKEN_END;
	*p->store++ = '\0';
}

static bool take(struct parser *p, enum token_kind kind, const char **text)
{
	if (p->kind != kind)
		return false;
	if (text)
		*text = p->text;
	advance(p);
	return true;
}

static bool at_keyword(const struct parser *p, const char *word)
{
	return p->kind == TOKEN_WORD && strcasecmp(p->text, word) == 0;
}

static bool take_keyword(struct parser *p, const char *word)
{
	return at_keyword(p, word) && take(p, TOKEN_WORD, NULL);
}

static bool take_name(struct parser *p, const char **name)
{
	return take(p, TOKEN_WORD, name) || take(p, TOKEN_QUOTED_NAME, name);
}

static bool take_value(struct parser *p, const char **value)
{
	return take_name(p, value) || take(p, TOKEN_STRING, value);
}

static bool parse_nothing(struct parser *p, struct command *command)
{
	(void)p;
	(void)command;
	return true;
}

static bool parse_name(struct parser *p, struct command *command)
{
	return take_name(p, &command->name);
}

static bool parse_optional_name(struct parser *p, struct command *command)
{
	parse_name(p, command);
	return true;
}

static bool parse_assignment(struct parser *p, struct command *command)
{
	return parse_name(p, command) && (take(p, TOKEN_EQUALS, NULL) || take_keyword(p, "TO")) &&
	       take_value(p, &command->value);
}

static bool parse_order(struct parser *p, struct selection *selection)
{
	if (!take_keyword(p, "BY") || !take_name(p, &selection->order_by))
		return false;
	if (take_keyword(p, "ASC"))
		selection->direction = DIRECTION_UP;
	else if (take_keyword(p, "DESC"))
		selection->direction = DIRECTION_DOWN;
	return true;
}

static bool parse_limit(struct parser *p, struct selection *selection)
{
	const char *digits;
	uint64_t count;

	if (!take(p, TOKEN_WORD, &digits) || !parse_count(digits, &count))
		return false;
	selection->limit = count;
	return true;
}

static bool parse_view(struct parser *p, struct command *command)
{
	struct selection *selection = &command->selection;

	if (!parse_name(p, command))
		return false;
	if (!at_keyword(p, "ORDER") && !at_keyword(p, "LIMIT"))
		take_value(p, &selection->fingerprint);
	if (take_keyword(p, "ORDER") && !parse_order(p, selection))
		return false;
	return !take_keyword(p, "LIMIT") || parse_limit(p, selection);
}

#define VERB_AS_RULE(word, operands) {#word, parse_##operands},
static const struct {
	const char *word;
	bool (*parse)(struct parser *p, struct command *command);
} rules[VERB_COUNT] = {VERBS(VERB_AS_RULE)};

static bool take_verb(struct parser *p, enum verb *verb)
{
	for (int i = 0; i < VERB_COUNT; i++) {
		if (take_keyword(p, rules[i].word)) {
			*verb = (enum verb)i;
			return true;
		}
	}
	*verb = VERB_SHOW;
	return take_keyword(p, "SELECT");
}

bool command_parse(struct command *command, const char *text, size_t len)
{
	struct parser p = {.pos = text, .end = text + len, .store = command->storage};

	command->name = command->value = "";
	command->selection = SELECT_EVERYTHING;
	if (len > COMMAND_MAX)
		return false;
	advance(&p);
	if (!take_verb(&p, &command->verb) || !rules[command->verb].parse(&p, command))
		return false;
	take(&p, TOKEN_SEMICOLON, NULL);
	return p.kind == TOKEN_END;
}

const char *verb_word(enum verb verb)
{
	return rules[verb].word;
}

bool parse_count(const char *text, uint64_t *count)
{
	*count = 0;
	for (const char *c = text; *c; c++) {
		if (*c < '0' || *c > '9' || *count > (INT64_MAX - (uint64_t)(*c - '0')) / 10)
			return false;
		*count = *count * 10 + (uint64_t)(*c - '0');
	}
	return *text;
}
