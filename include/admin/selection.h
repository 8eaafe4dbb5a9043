/* selection.h: which rows and columns of a report are wanted, and in what order.
 * Threads: any. Ownership: a selection borrows its texts. */
#pragma once

#include "admin/report.h"
#include "base/error.h"

enum { SELECTED_COLUMNS_MAX = 64, CONDITIONS_MAX = 16 };

enum direction { DIRECTION_NATURAL /* numbers from the largest, text from A */, DIRECTION_UP, DIRECTION_DOWN };
enum comparison { COMPARE_EQUAL, COMPARE_LESS, COMPARE_GREATER, COMPARE_LIKE, COMPARE_ILIKE, COMPARE_IS_NULL };

struct condition {
	const char *column, *value;
	enum comparison comparison;
	bool negated;
};

struct column_names {
	const char *names[SELECTED_COLUMNS_MAX];
	size_t count;
};

/* A text is "" where none was given. */
struct selection {
	const char *fingerprint;
	const char *search;
	const char *order_by;
	enum direction direction;
	size_t limit;
	struct column_names columns; /* none for all */
	struct column_names group_by;
	struct condition conditions[CONDITIONS_MAX];
	size_t condition_count;
};

#define SELECT_EVERYTHING ((struct selection){.fingerprint = "", .search = "", .order_by = "", .limit = SIZE_MAX})

/* Each applies a part of the selection, and fails if that names a column that the report lacks. */
/* The conditions, and the search. */
bool selection_filter(const struct selection *selection, struct report *report, struct error *error);
/* The order, and the limit. */
bool selection_order(const struct selection *selection, struct report *report, struct error *error);
bool selection_project(const struct selection *selection, struct report *report, struct error *error);
