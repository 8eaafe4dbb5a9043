/* PostgreSQL departs from RFC 4013 in two ways, and a key must come out as it does there. It looks for prohibited
 * characters and mixed directions before it normalises, not after. And it normalises by today's Unicode, which has
 * corrected a few results of the version 3.2 that libidn keeps to. */
#include "auth/saslprep.h"

#include "auth/crypto.h"

#include <stdlib.h>
#include <stringprep.h>
#include <uninorm.h>

enum { STEPS_MAX = 32 };

/* In place, since no mapping makes the text longer. Returns a result of stringprep. */
static int map_and_check(char *text, size_t size)
{
	Stringprep_profile steps[STEPS_MAX] = {0};
	size_t count = 0;

	for (const Stringprep_profile *step = stringprep_saslprep; step->operation && count + 1 < STEPS_MAX; step++) {
		if (step->operation != STRINGPREP_NFKC)
			steps[count++] = *step;
	}
	return stringprep(text, size, STRINGPREP_NO_UNASSIGNED, steps);
}

static bool is_ascii(const char *text)
{
	while (*text && !(*text & 0x80))
		text++;
	return !*text;
}

char *saslprep(const char *password)
{
	size_t size = strlen(password) + 1;
	char *mapped = strdup(password), *prepared = NULL;

	/* libidn leaves copies that are not wiped, so it sees only the passwords that it could change. */
	if (!mapped || is_ascii(mapped))
		return mapped;

	int result = map_and_check(mapped, size);
	if (result == STRINGPREP_OK && *mapped)
		prepared =
			(char *)u8_normalize(UNINORM_NFKC, (uint8_t *)mapped, strlen(mapped) + 1, NULL, &(size_t){0});
	else if (result != STRINGPREP_MALLOC_ERROR)
		prepared = strdup(password);
	crypto_wipe(mapped, size);
	free(mapped);
	return prepared;
}
