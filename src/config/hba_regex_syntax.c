/* Translates the structure of PostgreSQL's regular expressions: options, groups, constraints and quantifiers. */
#include "config/hba_regex.h"
#include "config/hba_regex_bytes.h"

#include "base/list.h"

#include <ctype.h>

enum { DEPTH_MAX = 100, BOUND_MAX = 255, REFERABLE_MAX = 64, UNBOUNDED = -1 };

/* An open pair of parentheses, or the whole pattern. */
struct level {
	enum regex_preference prefers; /* unknown while all that it holds has a fixed length */
	unsigned number;               /* 0 unless it captures */
	unsigned groups_before;
	bool is_lookaround, in_lookaround;
};

struct translation {
	struct regex_reader reader;
	struct buf *out;
	struct regex_traits *traits;
	bool expanded, literal, anchor_at_newline;
	bool has_lazy;      /* a non-greedy quantifier has come */
	uint64_t referable; /* a bit for each group that a back reference would mean the same by in both flavours */
	int depth;
	struct level levels[DEPTH_MAX + 1];
};

static void apply_option(struct translation *t, char letter)
{
	if (strchr("ci", letter)) {
		t->reader.ignore_case = letter == 'i';
	} else if (strchr("mnpsw", letter)) {
		t->reader.stop_at_newline = strchr("mnp", letter);
		t->anchor_at_newline = strchr("mnw", letter);
	} else if (strchr("tx", letter)) {
		t->expanded = letter == 'x';
	} else if (letter == 'q') {
		t->literal = true;
	} else if (strchr("be", letter)) {
		regex_obstacle(&t->reader, "the option (?b) or (?e)");
	} else {
		regex_mistake(&t->reader, "invalid embedded option");
	}
}

static void read_options(struct translation *t)
{
	struct regex_reader *reader = &t->reader;

	t->literal = regex_take(reader, "***=");
	if (t->literal)
		return;
	regex_take(reader, "***:");
	if (strncmp(reader->at, "(?", 2) != 0 || !isalpha((unsigned char)reader->at[2]))
		return;
	for (reader->at += 2; isalpha((unsigned char)*reader->at);)
		apply_option(t, *reader->at++);
	if (!regex_take(reader, ")"))
		regex_mistake(reader, "invalid embedded option");
}

/* Under (?x), passes white space and comments from # to the end of the line. */
static const char *skip_layout(const struct translation *t, const char *at)
{
	while (t->expanded && (isspace((unsigned char)*at) || *at == '#'))
		at += *at == '#' ? strcspn(at, "\n") : 1;
	return at;
}

static void skip_comments(struct translation *t)
{
	struct regex_reader *reader = &t->reader;

	for (reader->at = skip_layout(t, reader->at); regex_take(reader, "(?#");
	     reader->at = skip_layout(t, reader->at)) {
		reader->at += strcspn(reader->at, ")");
		regex_take(reader, ")");
	}
}

/* A brace that no digit follows is an ordinary character. */
static bool at_quantifier(const struct translation *t)
{
	const char *at = t->reader.at;

	return *at == '{' ? isdigit((unsigned char)*skip_layout(t, at + 1)) : *at && strchr("*+?", *at);
}

static int read_count(struct translation *t)
{
	struct regex_reader *reader = &t->reader;
	int count = UNBOUNDED;

	while (isdigit((unsigned char)*(reader->at = skip_layout(t, reader->at)))) {
		count = (count == UNBOUNDED ? 0 : count * 10) + *reader->at++ - '0';
		if (count > BOUND_MAX)
			regex_mistake(reader, "invalid repetition count(s)");
	}
	return count;
}

struct repetition {
	int fewest, most;
	bool given, chooses; /* {m} does not choose between longer and shorter */
};

static struct repetition read_repetition(struct translation *t)
{
	struct regex_reader *reader = &t->reader;

	skip_comments(t);
	if (!at_quantifier(t))
		return (struct repetition){1, 1, false, false};

	char sign = *reader->at++;
	if (sign != '{')
		return (struct repetition){sign == '+', sign == '?' ? 1 : UNBOUNDED, true, true};

	struct repetition bounds = {.fewest = read_count(t), .given = true};
	bounds.chooses = regex_take(reader, ",");
	bounds.most = bounds.chooses ? read_count(t) : bounds.fewest;
	if (!regex_take(reader, "}"))
		regex_mistake(reader, "braces {} not balanced");
	else if (bounds.most != UNBOUNDED && bounds.most < bounds.fewest)
		regex_mistake(reader, "invalid repetition count(s)");
	return bounds;
}

/* Reads the quantifier, if any, of an atom that has been written. A branch prefers what its first atom with a
 * preference does. Whether there is a match does not depend on that, so PCRE2 is not told. */
static struct repetition finish_atom(struct translation *t, enum regex_preference prefers)
{
	struct repetition repetition = read_repetition(t);
	bool lazy = repetition.given && regex_take(&t->reader, "?");
	struct level *level = &t->levels[t->depth];

	if (repetition.given)
		buf_printf(t->out, repetition.most == UNBOUNDED ? "{%d,}" : "{%d,%d}", repetition.fewest,
		           repetition.most);
	if (repetition.chooses)
		prefers = lazy ? PREFERS_SHORTER : PREFERS_LONGER;
	t->has_lazy |= lazy;
	if (!level->prefers && repetition.most)
		level->prefers = prefers;
	return repetition;
}

static void open_group(struct translation *t)
{
	static const char *const lookarounds[] = {"(?=", "(?!", "(?<=", "(?<!"};
	struct regex_reader *reader = &t->reader;
	struct level level = {.groups_before = reader->groups, .in_lookaround = t->levels[t->depth].in_lookaround};
	const char *opening = "(?:";

	for (size_t i = 0; i < lengthof(lookarounds) && !level.is_lookaround; i++) {
		if (regex_take(reader, lookarounds[i])) {
			opening = lookarounds[i];
			level.is_lookaround = level.in_lookaround = true;
		}
	}
	if (!level.is_lookaround && !regex_take(reader, "(?:") && regex_take(reader, "(") && !level.in_lookaround) {
		opening = "(";
		level.number = ++reader->groups;
	}
	if (level.number == 1 && !t->depth && !t->has_lazy)
		t->traits->prefers[CAPTURE_START] = PREFERS_LONGER;
	buf_add_text(t->out, opening);
	if (t->depth == DEPTH_MAX)
		regex_obstacle(reader, "parentheses nested this deep");
	else
		t->levels[++t->depth] = level;
}

/* PostgreSQL tries every way to divide the text among the atoms of the outermost branch, but only one way within an
 * atom. So only for a plain group in that branch is it known what the group holds. */
static void close_group(struct translation *t)
{
	if (!t->depth) {
		regex_mistake(&t->reader, "parentheses () not balanced");
		return;
	}

	const struct level group = t->levels[t->depth--];
	buf_add_text(t->out, ")");
	if (group.is_lookaround)
		return;

	struct repetition repetition = finish_atom(t, group.prefers);
	bool plain = !t->depth && !repetition.given;
	if (plain && group.number && group.number < REFERABLE_MAX)
		t->referable |= UINT64_C(1) << group.number;
	if (!group.groups_before && t->reader.groups && repetition.most != 1)
		t->traits->capture_repeats = true;
	if (group.number == 1 && plain)
		t->traits->prefers[CAPTURE_END] = group.prefers;
	else if (group.number == 1)
		t->traits->prefers[CAPTURE_START] = PREFERS_UNKNOWN;
}

static bool translate_constraint(struct translation *t)
{
	const char *const constraints[][2] = {
		{"^", t->anchor_at_newline ? "(?<![^\\n])" : "\\A"},
		{"$", t->anchor_at_newline ? "(?![^\\n])" : "\\z"},
		{"\\A", "\\A"},
		{"\\Z", "\\z"},
		{"\\y", "\\b"},
		{"\\Y", "\\B"},
		{"\\m", "\\b(?=\\w)"},
		{"[[:<:]]", "\\b(?=\\w)"},
		{"\\M", "\\b(?!\\w)"},
		{"[[:>:]]", "\\b(?!\\w)"},
	};

	for (size_t i = 0; i < lengthof(constraints); i++) {
		if (regex_take(&t->reader, constraints[i][0])) {
			buf_add_text(t->out, constraints[i][1]);
			return true;
		}
	}
	return false;
}

static void translate_back_reference(struct translation *t, unsigned number)
{
	bool valid = number <= t->reader.groups && !t->levels[t->depth].in_lookaround;

	for (int depth = 1; depth <= t->depth; depth++)
		valid = valid && t->levels[depth].number != number;
	if (!valid)
		regex_mistake(&t->reader, "invalid backreference number");
	else if (number >= REFERABLE_MAX || !(t->referable >> number & 1))
		regex_obstacle(&t->reader, "a back reference to a group that is nested, repeated or in another branch");
	t->traits->has_back_reference = true;
	buf_printf(t->out, t->reader.ignore_case ? "(?i:\\g{%u})" : "(?:\\g{%u})", number);
}

static void translate_atom(struct translation *t)
{
	unsigned number = regex_read_back_reference(&t->reader);

	if (number)
		translate_back_reference(t, number);
	else
		regex_translate_bytes(&t->reader, t->out);
	finish_atom(t, PREFERS_UNKNOWN);
}

/* Returns whether the whole pattern has several branches. */
static bool translate_branches(struct translation *t)
{
	struct regex_reader *reader = &t->reader;
	bool branches = false;

	for (skip_comments(t); *reader->at; skip_comments(t)) {
		if (at_quantifier(t)) {
			regex_mistake(reader, "quantifier operand invalid");
		} else if (regex_take(reader, "|")) {
			buf_add_text(t->out, "|");
			t->levels[t->depth].prefers = PREFERS_LONGER;
			branches |= !t->depth;
			t->referable = t->depth ? t->referable : 0;
		} else if (*reader->at == '(') {
			open_group(t);
		} else if (regex_take(reader, ")")) {
			close_group(t);
		} else if (!translate_constraint(t)) {
			translate_atom(t);
		}
	}
	if (t->depth)
		regex_mistake(reader, "parentheses () not balanced");
	return branches;
}

bool regex_translate(const char *pattern, struct buf *out, struct regex_traits *traits, struct error *error)
{
	struct translation t = {.reader.at = pattern, .out = out, .traits = traits};

	*traits = (struct regex_traits){0};
	read_options(&t);
	while (t.literal && *t.reader.at)
		regex_translate_literal(&t.reader, out);
	if (translate_branches(&t))
		traits->prefers[CAPTURE_START] = traits->prefers[CAPTURE_END] = PREFERS_UNKNOWN;
	traits->prefers[MATCH_END] = t.levels[0].prefers;
	traits->obstacle = t.reader.obstacle;
	return !t.reader.mistake ||
	       error_set(error, "invalid regular expression \"%.200s\": %s", pattern, t.reader.mistake);
}
