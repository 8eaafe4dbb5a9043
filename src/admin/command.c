#include "admin/command.h"

#include <string.h>
#include <strings.h>

#include "base/list.h"
#include "sql/lexer.h"

/* A whole number without a sign is a word, as it may be a name or a fingerprint. Other numbers are TOKEN_NUMBER. */
enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_QUOTED_NAME, TOKEN_STRING, TOKEN_NUMBER, TOKEN_SYMBOL, TOKEN_BAD };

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

static void read_while(struct parser *p, bool (*belongs)(char c))
{
	while (p->pos < p->end && belongs(*p->pos))
		*p->store++ = *p->pos++;
}

static bool is_number_byte(char c)
{
	return is_word_byte(c) || c == '.';
}

static bool is_comparison_byte(char c)
{
	return c == '<' || c == '>' || c == '=' || c == '!';
}

static enum token_kind read_token(struct parser *p)
{
	char first = *p->pos++;

	if (first == '\'')
		return read_quoted(p, first) ? TOKEN_STRING : TOKEN_BAD;
	if (first == '"')
		return read_quoted(p, first) && p->store > p->text ? TOKEN_QUOTED_NAME : TOKEN_BAD;
	*p->store++ = first;
	if (first == '-' || sql_is_digit(first)) {
		read_while(p, is_number_byte);
		return first == '-' || memchr(p->text, '.', (size_t)(p->store - p->text)) ? TOKEN_NUMBER : TOKEN_WORD;
	}
	if (is_word_byte(first) || is_comparison_byte(first))
		read_while(p, is_word_byte(first) ? is_word_byte : is_comparison_byte);
	return is_word_byte(first) ? TOKEN_WORD : TOKEN_SYMBOL;
}

static void advance(struct parser *p)
{
	struct sql_token next = sql_peek(sql_lexer_start(p->pos, (size_t)(p->end - p->pos), (struct sql_dialect){0}));

	p->pos = next.kind == SQL_END ? p->end : next.text; /* past blanks and comments */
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
	return (p->kind == TOKEN_WORD || p->kind == TOKEN_SYMBOL) && strcasecmp(p->text, word) == 0;
}

/* Takes a word or a symbol. */
static bool take_keyword(struct parser *p, const char *word)
{
	return at_keyword(p, word) && take(p, p->kind, NULL);
}

/* Takes all of the words, which are separated by spaces. */
static bool take_keywords(struct parser *p, const char *words)
{
	for (size_t len; (len = strcspn(words, " ")); words += len + (words[len] == ' ')) {
		if (strlen(p->text) != len || strncasecmp(p->text, words, len) != 0 || !take(p, TOKEN_WORD, NULL))
			return false;
	}
	return true;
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

static bool parse_value(struct parser *p, struct command *command)
{
	return take_value(p, &command->name);
}

static bool parse_optional_name(struct parser *p, struct command *command)
{
	parse_name(p, command);
	return true;
}

static bool parse_assignment(struct parser *p, struct command *command)
{
	return parse_name(p, command) && (take_keyword(p, "=") || take_keyword(p, "TO")) &&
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

static bool parse_names(struct parser *p, struct column_names *list)
{
	do {
		if (list->count == lengthof(list->names) || !take_name(p, &list->names[list->count++]))
			return false;
	} while (take_keyword(p, ","));
	return true;
}

static bool parse_condition(struct parser *p, struct condition *condition)
{
	static const struct {
		const char *word;
		enum comparison comparison;
		bool negated;
	} operators[] = {
		{"=", COMPARE_EQUAL, false},   {"<>", COMPARE_EQUAL, true},   {"!=", COMPARE_EQUAL, true},
		{"<", COMPARE_LESS, false},    {">=", COMPARE_LESS, true},    {">", COMPARE_GREATER, false},
		{"<=", COMPARE_GREATER, true}, {"LIKE", COMPARE_LIKE, false}, {"ILIKE", COMPARE_ILIKE, false},
	};

	*condition = (struct condition){.value = "", .comparison = COMPARE_IS_NULL};
	if (!take_name(p, &condition->column))
		return false;

	bool is = take_keyword(p, "IS");
	condition->negated = take_keyword(p, "NOT");
	if (is)
		return take_keyword(p, "NULL");
	for (size_t i = 0; i < lengthof(operators); i++) {
		if (take_keyword(p, operators[i].word)) {
			condition->comparison = operators[i].comparison;
			condition->negated ^= operators[i].negated;
			return take_value(p, &condition->value) || take(p, TOKEN_NUMBER, &condition->value);
		}
	}
	return false;
}

static bool parse_conditions(struct parser *p, struct selection *selection)
{
	do {
		if (selection->condition_count == CONDITIONS_MAX ||
		    !parse_condition(p, &selection->conditions[selection->condition_count++]))
			return false;
	} while (take_keyword(p, "AND"));
	return true;
}

static bool parse_view(struct parser *p, struct command *command)
{
	struct selection *selection = &command->selection;

	if (!parse_name(p, command))
		return false;
	if (!at_keyword(p, "WHERE") && !at_keyword(p, "GROUP") && !at_keyword(p, "ORDER") && !at_keyword(p, "LIMIT"))
		take_value(p, &selection->fingerprint);
	if (take_keyword(p, "WHERE") && !parse_conditions(p, selection))
		return false;
	if (take_keyword(p, "GROUP") && !(take_keyword(p, "BY") && parse_names(p, &selection->group_by)))
		return false;
	if (take_keyword(p, "ORDER") && !parse_order(p, selection))
		return false;
	return !take_keyword(p, "LIMIT") || parse_limit(p, selection);
}

static bool parse_select(struct parser *p, struct command *command)
{
	return (take_keyword(p, "*") || parse_names(p, &command->selection.columns)) && take_keyword(p, "FROM") &&
	       parse_view(p, command);
}

#define VERB_AS_FORM(name, words, operands) {VERB_##name, words, parse_##operands},
/* The verbs come first, in their order. PgBouncer takes SELECT for SHOW. */
static const struct form {
	enum verb verb;
	const char *words;
	bool (*parse)(struct parser *p, struct command *command);
} forms[] = {VERBS(VERB_AS_FORM){VERB_SHOW, "SELECT", parse_select}, {VERB_SHOW, "SELECT", parse_view}};

static struct parser start_parsing(struct command *command, const char *text, size_t len)
{
	struct parser p = {.pos = text, .end = text + len, .store = command->storage + command->stored};

	advance(&p);
	return p;
}

bool command_parse(struct command *command, const char *text, size_t len)
{
	for (const struct form *form = forms; len <= COMMAND_MAX && form < forms + lengthof(forms); form++) {
		command->verb = form->verb;
		command->name = command->value = "";
		command->selection = SELECT_EVERYTHING;
		command->stored = 0;

		struct parser p = start_parsing(command, text, len);
		if (!take_keywords(&p, form->words) || !form->parse(&p, command))
			continue;
		take_keyword(&p, ";");
		if (p.kind == TOKEN_END)
			return true;
	}
	return false;
}

bool command_parse_clause(struct command *command, enum clause clause, const char *text)
{
	struct selection *selection = &command->selection;

	if (2 * strlen(text) + 1 > sizeof command->storage - command->stored)
		return false;

	struct parser p = start_parsing(command, text, strlen(text));
	bool parsed = clause == CLAUSE_WHERE
	                      ? parse_conditions(&p, selection)
	                      : parse_names(&p, clause == CLAUSE_COLUMNS ? &selection->columns : &selection->group_by);
	command->stored = (size_t)(p.store - command->storage);
	return parsed && p.kind == TOKEN_END;
}

const char *verb_word(enum verb verb)
{
	return forms[verb].words;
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
