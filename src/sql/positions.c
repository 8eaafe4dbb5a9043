/* The walk enters only the fields listed in `rules`, so a node that a newer grammar adds keeps its literals.
 * Its depth is bounded by SQL_PLAN_DEPTH_MAX. */
#include "sql/positions.h"

#include <string.h>

#include "base/list.h"
#include "sql/lexer.h"

// NOLINTBEGIN(misc-no-recursion): trees are walked, and their depth is bounded

static void walk(json_t *tree, struct position_visitor *visitor);

static json_t *get(json_t *object, const char *field)
{
	return json_object_get(object, field);
}

static json_int_t location(json_t *node)
{
	return json_integer_value(get(node, "location"));
}

static json_t *last_name(json_t *parts)
{
	return get(get(json_array_get(parts, json_array_size(parts) - 1), "String"), "sval");
}

/* Whether the last part of a dotted name is in the list. */
static bool named(json_t *parts, const char *list)
{
	json_t *last = last_name(parts);

	return last &&
	       sql_token_in((struct sql_token){json_string_value(last), json_string_length(last), SQL_WORD}, list);
}

bool positions_has_node(json_t *tree, const char *type)
{
	if (get(tree, type))
		return true;
	for (size_t i = 0; i < json_array_size(tree); i++)
		if (positions_has_node(json_array_get(tree, i), type))
			return true;
	for (void *it = json_object_iter(tree); it; it = json_object_iter_next(tree, it))
		if (positions_has_node(json_object_iter_value(it), type))
			return true;
	return false;
}

static void walk_fields(json_t *node, const char *fields, struct position_visitor *visitor)
{
	while (*fields) {
		size_t len = strcspn(fields, " ");

		walk(json_object_getn(node, fields, len), visitor);
		fields += len + (fields[len] == ' ');
	}
}

static bool is_string(json_t *tree)
{
	return get(get(tree, "A_Const"), "sval");
}

static bool needs_row(json_t *tree)
{
	return positions_has_node(tree, "agg_star") || positions_has_node(tree, "ColumnRef") ||
	       positions_has_node(tree, "SubLink");
}

/* Whether the planner may be able to work it out. */
static bool is_constant(json_t *tree)
{
	return !needs_row(tree) && !positions_has_node(tree, "ParamRef");
}

/* The planner compiles a pattern that it can see, and fails on a malformed one even where no row would reach it. */
static bool matches_regex(json_t *operation)
{
	return named(get(operation, "name"), "~ ~* !~ !~*");
}

static bool never_fails(json_t *call)
{
	return named(get(call, "funcname"), "lower upper md5 length btrim unaccent hashtext concat concat_ws count "
	                                    "json_build_array jsonb_build_array json_build_object jsonb_build_object");
}

static void walk_constant(json_t *node, struct position_visitor *visitor)
{
	visitor->allow(visitor, location(node), -1);
}

static void walk_operation(json_t *node, struct position_visitor *visitor)
{
	json_t *name = get(node, "name"), *left = get(node, "lexpr"), *right = get(node, "rexpr");

	/* The planner works out 1/0, and fails, even where no row would reach it; WHERE 1 = 2 needs no scan. */
	if (is_constant(left) && is_constant(right))
		return;
	walk(left, visitor);
	/* A JSON key is part of the query's form, and an index may be built on it. A divisor of 0 can be met early. */
	if (!named(name, "-> ->> #> #>> / %") && !matches_regex(node))
		walk(right, visitor);
}

static void walk_cast(json_t *node, struct position_visitor *visitor)
{
	json_t *arg = get(node, "arg"), *type = get(node, "typeName");

	if (location(node) >= 0) {
		bool is_value = get(arg, "A_Const") || get(arg, "ParamRef") || get(arg, "A_ArrayExpr");

		/* 70000::smallint fails in the planner, as 1/0 does. */
		visitor->narrows |= is_value && (!is_string(arg) || get(type, "typmods"));
		if (is_value || !is_constant(arg))
			walk(arg, visitor);
	} else if (is_string(arg) && !get(type, "typmods") &&
	           named(get(type, "names"),
	                 "date time timetz timestamp timestamptz uuid json jsonb numeric inet text")) {
		visitor->allow(visitor, location(get(arg, "A_Const")), location(type));
	}
}

static void walk_call(json_t *node, struct position_visitor *visitor)
{
	json_t *name = get(node, "funcname"), *args = get(node, "args");

	walk(get(node, "agg_filter"), visitor);
	/* Arguments are matched against ORDER BY; the others take bare words that the grammar turns into strings. */
	if (get(node, "agg_order") || named(name, "extract normalize is_normalized xmlexists"))
		return;

	/* These take any type, so none can be inferred. And int8('1') is a cast only while '1' is a literal. */
	bool keep_strings =
		named(name, "json_build_object jsonb_build_object json_build_array jsonb_build_array concat concat_ws "
	                    "format json_object_agg jsonb_object_agg count pg_typeof num_nulls num_nonnulls") ||
		(json_array_size(args) == 1 &&
	         !named(name, "lower upper md5 length btrim unaccent hashtext to_tsquery plainto_tsquery "
	                      "phraseto_tsquery websearch_to_tsquery to_tsvector"));
	bool outer = visitor->in_call;

	if (args && is_constant(args) && !never_fails(node)) {
		if (!last_name(name) || !visitor->call(visitor, json_string_value(last_name(name))))
			return;
		visitor->in_call = true;
	}
	for (size_t i = 0; i < json_array_size(args); i++)
		if (!keep_strings || !is_string(json_array_get(args, i)))
			walk(json_array_get(args, i), visitor);
	visitor->in_call = outer;
}

/* Only the bounds in count(*) > 5: any other expression may have to match one in GROUP BY. */
static void walk_having(json_t *tree, struct position_visitor *visitor)
{
	json_t *args = get(get(tree, "BoolExpr"), "args"), *operation = get(tree, "A_Expr");

	for (size_t i = 0; i < json_array_size(args); i++)
		walk_having(json_array_get(args, i), visitor);
	if (named(get(get(get(operation, "lexpr"), "FuncCall"), "funcname"), "count sum avg min max") &&
	    get(get(operation, "rexpr"), "A_Const"))
		walk(get(operation, "rexpr"), visitor);
}

/* The server takes equal expressions in the select list and in these clauses as one; $1 never equals $2. */
static bool matches_expressions(json_t *select)
{
	json_t *order = get(select, "sortClause");

	for (size_t i = 0; i < json_array_size(order); i++) {
		json_t *key = get(get(json_array_get(order, i), "SortBy"), "node");

		if (!get(key, "A_Const") && positions_has_node(key, "A_Const"))
			return true;
	}
	return get(select, "groupClause") || get(select, "distinctClause") || get(select, "windowClause") ||
	       positions_has_node(get(select, "targetList"), "over");
}

/* LIMIT stays, since a plan made without knowing it is a poor one. */
static void walk_select(json_t *node, struct position_visitor *visitor)
{
	if (!node)
		return;
	walk_fields(node, "withClause fromClause whereClause valuesLists limitOffset", visitor);
	walk_having(get(node, "havingClause"), visitor);
	if (!matches_expressions(node))
		walk(get(node, "targetList"), visitor);
	walk_select(get(node, "larg"), visitor);
	walk_select(get(node, "rarg"), visitor);
}

/* The clause that picks the index keeps its literals. */
static void walk_insert(json_t *node, struct position_visitor *visitor)
{
	walk_fields(get(node, "onConflictClause"), "targetList whereClause", visitor);
}

static void walk_procedure_call(json_t *node, struct position_visitor *visitor)
{
	walk(get(get(node, "funccall"), "args"), visitor);
}

static const struct rule {
	const char *type, *fields;
	void (*walk)(json_t *node, struct position_visitor *visitor);
} rules[] = {
	{"A_Const", "", walk_constant},
	{"A_Expr", "", walk_operation},
	{"TypeCast", "", walk_cast},
	{"FuncCall", "", walk_call},
	{"SelectStmt", "", walk_select},
	{"CallStmt", "", walk_procedure_call},
	{"InsertStmt", "withClause selectStmt returningList", walk_insert},
	{"UpdateStmt", "withClause targetList fromClause whereClause returningList", NULL},
	{"DeleteStmt", "withClause usingClause whereClause returningList", NULL},
	{"MergeStmt", "withClause sourceRelation joinCondition mergeWhenClauses returningList", NULL},
	{"MergeWhenClause", "condition targetList values", NULL},
	{"CommonTableExpr", "ctequery", NULL},
	{"ResTarget", "val", NULL},
	{"MultiAssignRef", "source", NULL},
	{"JoinExpr", "larg rarg quals", NULL},
	{"RangeSubselect", "subquery", NULL},
	{"RangeFunction", "functions", NULL},
	{"SubLink", "testexpr subselect", NULL},
	{"List", "items", NULL},
	{"BoolExpr", "args", NULL},
	{"CoalesceExpr", "args", NULL},
	{"MinMaxExpr", "args", NULL},
	{"RowExpr", "args", NULL},
	{"A_ArrayExpr", "elements", NULL},
	{"NamedArgExpr", "arg", NULL},
	{"CaseExpr", "args defresult", NULL},
	{"CaseWhen", "expr result", NULL},
};

static void walk(json_t *tree, struct position_visitor *visitor)
{
	for (size_t i = 0; i < json_array_size(tree); i++)
		walk(json_array_get(tree, i), visitor);
	if (!json_is_object(tree))
		return;
	walk(get(tree, "ctes"), visitor); /* a WITH clause is not wrapped in its type's name */
	for (const struct rule *rule = rules; rule < rules + lengthof(rules); rule++) {
		json_t *node = get(tree, rule->type);

		if (node) {
			walk_fields(node, rule->fields, visitor);
			if (rule->walk)
				rule->walk(node, visitor);
			return;
		}
	}
}

/* For a node that has a parameter somewhere in it. */
static bool may_fail_in_planner(json_t *tree, struct position_visitor *visitor)
{
	json_t *operation = get(tree, "A_Expr"), *call = get(tree, "FuncCall");
	json_t *cast = get(get(tree, "TypeCast"), "arg");

	if (operation && matches_regex(operation) && !needs_row(get(operation, "rexpr")))
		return true;
	if (!(operation || call || cast) || needs_row(tree))
		return false;
	if (operation)
		return !named(get(operation, "name"), "|| = <> < > <= >=");
	if (cast)
		return !get(cast, "ParamRef") && !get(cast, "A_ArrayExpr");
	return !never_fails(call) && !visitor->call(visitor, json_string_value(last_name(get(call, "funcname"))));
}

bool positions_planner_computes_parameter(json_t *tree, struct position_visitor *visitor)
{
	if (!positions_has_node(tree, "ParamRef"))
		return false;
	if (may_fail_in_planner(tree, visitor))
		return true;
	for (size_t i = 0; i < json_array_size(tree); i++)
		if (positions_planner_computes_parameter(json_array_get(tree, i), visitor))
			return true;
	for (void *it = json_object_iter(tree); it; it = json_object_iter_next(tree, it))
		if (positions_planner_computes_parameter(json_object_iter_value(it), visitor))
			return true;
	return false;
}

// NOLINTEND(misc-no-recursion)

void positions_find(json_t *statement, struct position_visitor *visitor)
{
	walk(statement, visitor);
}
