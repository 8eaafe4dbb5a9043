#include "config/hba_regex.h"

#include "config/arena.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* A client chooses the text, so the work on it is bounded. Past these limits the answer is HBA_MAYBE. */
enum { WORKSPACE_INTS = 6000, STEPS_MAX = 200000 };

struct hba_regex {
	pcre2_code *code; /* NULL with an obstacle */
	struct regex_traits traits;
};

static void *allocate(size_t size, void *arena)
{
	return arena_alloc(arena, size);
}

static void leave_to_arena(void *block, void *arena)
{
	(void)block, (void)arena;
}

/* False without memory. No optimisation may skip a match, since choosing a capture needs to see them all. */
static bool compile(struct hba_regex *regex, struct arena *arena, const char *translated)
{
	pcre2_general_context *memory = pcre2_general_context_create(allocate, leave_to_arena, arena);
	pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
	int cause = PCRE2_ERROR_HEAP_FAILED;
	size_t offset;

	if (context && translated)
		regex->code = pcre2_compile((PCRE2_SPTR)translated, PCRE2_ZERO_TERMINATED,
		                            PCRE2_NO_AUTO_POSSESS | PCRE2_NO_START_OPTIMIZE, &cause, &offset, context);
	if (!regex->code)
		regex->traits.obstacle = "a lookbehind of varying length, or a pattern this large";
	return regex->code || cause != PCRE2_ERROR_HEAP_FAILED;
}

const struct hba_regex *hba_regex_compile(struct arena *arena, const char *pattern, struct error *error)
{
	struct hba_regex *regex = arena_alloc(arena, sizeof(*regex));
	struct buf translated = {0};

	if (!regex) {
		error_set(error, "out of memory");
		return NULL;
	}
	buf_add_text(&translated, "(?:");
	bool ok = regex_translate(pattern, &translated, &regex->traits, error);
	buf_add_text(&translated, ")(?C)");
	if (ok && !regex->traits.obstacle && !compile(regex, arena, buf_string(&translated)))
		ok = error_set(error, "out of memory");
	buf_free(&translated);
	return ok ? regex : NULL;
}

const char *hba_regex_obstacle(const struct hba_regex *regex, bool capturing)
{
	if (regex->traits.obstacle)
		return regex->traits.obstacle;
	return capturing && regex->traits.capture_repeats ? "\\1 for a group that is repeated" : NULL;
}

/* PCRE2 takes the first match that it finds, and PostgreSQL the one that the pattern prefers. */
struct choice {
	const enum regex_preference *prefers;
	size_t start, best[REGEX_POSITIONS];
	bool found;
	int unsettled; /* the first position in which a match that may be as good as the best differs from it */
};

/* Called at the end of each match, which it then fails, so that PCRE2 looks for the next. */
static int consider_match(pcre2_callout_block *match, void *arg)
{
	struct choice *choice = arg;
	bool set = match->capture_top > 1;
	size_t positions[REGEX_POSITIONS] = {match->current_position, set ? match->offset_vector[2] : PCRE2_UNSET,
	                                     set ? match->offset_vector[3] : PCRE2_UNSET};
	bool better = !choice->found;

	if (choice->found && match->start_match != choice->start)
		return PCRE2_ERROR_NOMATCH;
	for (int i = 0; choice->found && i < REGEX_POSITIONS; i++) {
		if (positions[i] == choice->best[i])
			continue;
		better = choice->prefers[i] &&
		         (positions[i] > choice->best[i]) == (choice->prefers[i] == PREFERS_LONGER);
		if (i < choice->unsettled && (better || !choice->prefers[i]))
			choice->unsettled = better ? REGEX_POSITIONS : i;
		break;
	}
	if (better)
		memcpy(choice->best, positions, sizeof(positions));
	choice->start = match->start_match;
	choice->found = true;
	return 1;
}

static enum hba_truth find_capture(const struct hba_regex *regex, const char *text, pcre2_match_data *data,
                                   pcre2_match_context *context, struct hba_capture *capture)
{
	struct choice choice = {.prefers = regex->traits.prefers, .unsettled = REGEX_POSITIONS};

	pcre2_set_callout(context, consider_match, &choice);
	if (pcre2_match(regex->code, (PCRE2_SPTR)text, strlen(text), 0, 0, data, context) != PCRE2_ERROR_NOMATCH ||
	    !choice.found || choice.unsettled < REGEX_POSITIONS)
		return HBA_MAYBE;
	*capture = (struct hba_capture){choice.best[CAPTURE_START], choice.best[CAPTURE_END],
	                                choice.best[CAPTURE_START] != PCRE2_UNSET};
	return HBA_YES;
}

/* PCRE2's second matcher does not backtrack, so no name makes it slow, but it knows no back references. */
static enum hba_truth find_match(const struct hba_regex *regex, const char *text, pcre2_match_data *data,
                                 pcre2_match_context *context)
{
	int workspace[WORKSPACE_INTS];
	int result = regex->traits.has_back_reference
	                     ? pcre2_match(regex->code, (PCRE2_SPTR)text, strlen(text), 0, 0, data, context)
	                     : pcre2_dfa_match(regex->code, (PCRE2_SPTR)text, strlen(text), 0, PCRE2_DFA_SHORTEST, data,
	                                       context, workspace, WORKSPACE_INTS);

	return result >= 0 ? HBA_YES : result == PCRE2_ERROR_NOMATCH ? HBA_NO : HBA_MAYBE;
}

enum hba_truth hba_regex_match(const struct hba_regex *regex, const char *text, struct hba_capture *capture)
{
	/* Without these two, PCRE2 would allocate from the arena, which belongs to no thread any more. */
	pcre2_match_data *data = pcre2_match_data_create(2, NULL);
	pcre2_match_context *context = pcre2_match_context_create(NULL);
	enum hba_truth truth = HBA_MAYBE;

	if (data && context && !hba_regex_obstacle(regex, capture)) {
		pcre2_set_match_limit(context, STEPS_MAX);
		truth = find_match(regex, text, data, context);
		if (truth == HBA_YES && capture)
			truth = find_capture(regex, text, data, context, capture);
	}
	pcre2_match_context_free(context);
	pcre2_match_data_free(data);
	return truth;
}
