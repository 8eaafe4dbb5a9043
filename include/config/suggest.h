/* suggest.h: finds the known word that an unknown one was probably meant to be. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Set `word`, zero the rest, and offer every known word. */
struct suggestion {
	const char *word;
	const char *best; /* NULL while nothing is close */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *known);
/* Sets `unknown WHAT "word"; did you mean "best"?` and returns false. */
bool suggestion_fail(const struct suggestion *suggestion, const char *what, struct error *error);
