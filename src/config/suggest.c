#include "config/suggest.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum { WORD_MAX = 64 };

static size_t edit_distance(const char *word, const char *known)
{
	size_t row[WORD_MAX + 1];
	size_t length = strlen(word);

	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *known; known++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			size_t replaced = diagonal + (tolower((unsigned char)word[i - 1]) != *known);
			size_t inserted = MIN(row[i], row[i - 1]) + 1;

			diagonal = row[i];
			row[i] = MIN(replaced, inserted);
		}
	}
	return row[length];
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
	const char *word = suggestion->word;
	size_t length = strlen(word);

	if (length > WORD_MAX)
		return;
	size_t distance = edit_distance(word, known);
	bool related =
		distance <= length / 3 + 1 || (length > 3 && (strcasestr(known, word) || strcasestr(word, known)));
	if (related && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = known;
		suggestion->distance = distance;
	}
}

bool suggestion_fail(const struct suggestion *suggestion, const char *what, struct error *error)
{
	if (!suggestion->best)
		return error_set(error, "unknown %s \"%.100s\"", what, suggestion->word);
	return error_set(error, "unknown %s \"%s\"; did you mean \"%s\"?", what, suggestion->word, suggestion->best);
}
