/* positions.h: the allow-list of places in a parse tree where a parameter means what a literal does. For sql/plan. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct position_visitor {
	/* A constant at byte `at` of the text may be lifted. `type_at` is where its type starts in DATE '...', else -1.
	 */
	void (*allow)(struct position_visitor *visitor, json_int_t at, json_int_t type_at);
	/* Whether the arguments may be lifted in a call of this function with only constants. */
	bool (*call)(struct position_visitor *visitor, const char *name);
	bool in_call; /* the walk is inside such a call */
	bool narrows; /* it has met a cast that some values of a constant or parameter do not survive */
};

/* `statement` is a node of libpg_query's JSON tree, such as {"SelectStmt": {...}}. */
void positions_find(json_t *statement, struct position_visitor *visitor);
/* For a statement with parameters of its own: whether the planner, given their values, may work out an expression that
 * can fail. A kept plan would raise that error only when a row reaches it. Calls are put to `visitor->call`. */
bool positions_planner_computes_parameter(json_t *tree, struct position_visitor *visitor);
/* Whether there is a node of this type anywhere in the tree. */
bool positions_has_node(json_t *tree, const char *type);
