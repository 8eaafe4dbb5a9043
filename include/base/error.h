/* error.h: the cause of a failure, in words for the operator, filled in by the function that failed. */
#pragma once

#include <stdbool.h>

struct error {
	char text[1024];
};

/* Returns false, so that a failing function can end with `return error_set(...)`. */
bool error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
