/* Turns the rows of a catalog into flags, edges and effects. */
#include "base/list.h"
#include "query/catalog_graph.h"

#include <stdlib.h>

#define SET_CONFIG_CALL ":funcid 2078 "

enum { VARLENA_HEADER = 4 };

/* The row being added. */
struct subject {
	struct catalog_builder *builder;
	struct catalog_node node;
	bool dynamic, guessing;
};

static uint32_t add_name(struct catalog_builder *builder, const char *name)
{
	if (!name)
		return 0;
	if (!buf_len(&builder->names))
		buf_add(&builder->names, "", 1);

	size_t offset = buf_len(&builder->names);
	buf_add(&builder->names, name, strlen(name) + 1);
	return (uint32_t)offset;
}

static void add_use(void *context, enum sql_use use, const char *name);

static void add_effect(void *context, const struct sql_effect *effect)
{
	struct subject *subject = context;

	if (effect->action == SQL_DYNAMIC && effect->quoted)
		return;

	struct catalog_effect stored = {
		.node = subject->node.key,
		.name = add_name(subject->builder, effect->name),
		.value = add_name(subject->builder, effect->value),
		.held = effect->held,
		.action = (uint8_t)effect->action,
		.guessed = effect->guessed || subject->guessing,
	};
	buf_add(&subject->builder->effects, &stored, sizeof(stored));
	subject->node.flags |= sql_effect_flags(effect);
	if (effect->action == SQL_DYNAMIC) {
		subject->node.flags |= CATALOG_DYNAMIC;
		subject->dynamic = true;
		add_use(subject, SQL_USE_ANY, NULL);
	}
}

static void add_use(void *context, enum sql_use use, const char *name)
{
	struct subject *subject = context;
	struct catalog_targets targets = catalog_targets_of(use, name);

	subject->node.flags |= targets.flags;
	for (size_t i = 0; i < targets.count; i++)
		catalog_add_edge(subject->builder, subject->node.key, targets.keys[i]);
	if (use == SQL_USE_SEQUENCE)
		add_effect(subject, &(struct sql_effect){.action = SQL_NEXTVAL, .name = name});
	if (use == SQL_USE_WRITE || use == SQL_USE_INSERT)
		subject->node.flags |= CATALOG_SIDE_EFFECT;
}

static void add_guessed_use(void *context, enum sql_use use, const char *name)
{
	if (use == SQL_USE_CALL)
		add_use(context, use, name);
}

static void add_body(struct subject *subject, const char *text, bool understood)
{
	struct sql_visitor visitor = {.visit = add_effect, .use = add_use, .context = subject, .code = true};

	if (understood)
		sql_effects_visit(text, strlen(text), (struct sql_dialect){0}, &visitor);
	else
		add_effect(subject, &(struct sql_effect){.action = SQL_DYNAMIC});
	/* The code may use what it has just made, such as a temporary table with defaults, which no snapshot has. */
	subject->guessing = visitor.definitions = subject->node.flags & CATALOG_DDL;
	if (visitor.definitions)
		sql_effects_visit(text, strlen(text), (struct sql_dialect){0}, &visitor);
	visitor.definitions = false;
	visitor.use = add_guessed_use;
	if (subject->dynamic)
		sql_effects_guess(text, strlen(text), (struct sql_dialect){0}, &visitor);
}

/* Moves past the node that starts here, and the space after it. */
static const char *skip_node(const char *pos)
{
	for (size_t depth = 0; *pos;) {
		char c = *pos++;

		if (c == '\\' && *pos)
			pos++;
		depth += c == '{';
		if (c == '}' && !--depth)
			break;
	}
	return pos + (*pos == ' ');
}

/* The bytes of the node that starts here, if it is a constant: {CONST ... :constvalue 5 [ 20 0 0 0 97 ]}.
 * Returns how many there are, or 0. They are followed by a zero byte. */
static size_t read_constant(const char *node, char *bytes, size_t size)
{
	const char *pos = strncmp(node, "{CONST ", strlen("{CONST ")) == 0 ? strpbrk(node, "[}") : NULL;
	size_t len = 0;

	if (!pos || *pos++ != '[')
		return 0;
	for (char *end; len < size; pos = end) {
		bytes[len] = (char)strtol(pos, &end, 10);
		if (end == pos)
			return len;
		len++;
	}
	return 0;
}

/* The tree is read as it is stored, because the server's functions that turn one into SQL wait for locks. */
static void add_tree(struct subject *subject, const char *tree)
{
	for (const char *call = tree; (call = strstr(call, SET_CONFIG_CALL)) && (call = strstr(call, ":args ("));) {
		char name[VARLENA_HEADER + SQL_SETTING_NAME_SIZE], local[2 * sizeof(uint64_t)];

		call += strlen(":args (");

		size_t len = read_constant(call, name, sizeof(name));
		size_t local_len = read_constant(skip_node(skip_node(call)), local, sizeof(local));
		bool is_local = memchr(local, 1, local_len);
		struct sql_effect effect = {.action = is_local ? SQL_SET_ANY_LOCAL : SQL_SET_COMPUTED};

		for (size_t i = VARLENA_HEADER; i < len; i++)
			name[i] = sql_fold(name[i]);
		if (len > VARLENA_HEADER)
			effect = (struct sql_effect){.action = is_local ? SQL_SET_LOCAL : SQL_SET,
			                             .name = name + VARLENA_HEADER};
		add_effect(subject, &effect);
	}
}

static void add_traits(struct subject *subject, const char *traits)
{
	static const struct {
		char letter;
		uint32_t flag;
	} meanings[] = {
		{'p', CATALOG_PARTITIONED}, {'x', CATALOG_PARTIAL_INDEX}, {'s', CATALOG_ROW_SECURITY},
		{'v', CATALOG_SIDE_EFFECT}, {'u', CATALOG_USER_CODE},
	};

	for (size_t i = 0; i < lengthof(meanings); i++)
		if (strchr(traits, meanings[i].letter))
			subject->node.flags |= meanings[i].flag;
	subject->node.immutable = strchr(traits, 'm');
	if (strchr(traits, 'o'))
		add_effect(subject, &(struct sql_effect){.action = SQL_HOLD, .held = SQL_EFFECT_OPAQUE});
}

static void add_reference(struct subject *subject, char kind, const char *name)
{
	struct sql_effect effect;

	if (kind == CATALOG_FUNCTION)
		add_use(subject, SQL_USE_CALL, name);
	else if (kind == CATALOG_TYPE)
		add_use(subject, SQL_USE_TYPE, name);
	else if (kind == CATALOG_READ)
		add_use(subject, SQL_USE_READ, name);
	else if (kind == CATALOG_WRITE)
		add_use(subject, SQL_USE_WRITE, name);
	else if (kind == CATALOG_INSERT)
		add_use(subject, SQL_USE_INSERT, name);
	else
		catalog_add_edge(subject->builder, subject->node.key, catalog_key(kind, name));
	if (kind == CATALOG_FUNCTION && sql_function_effect(name, &effect))
		add_effect(subject, &effect);
	if (kind == CATALOG_READ && strcmp(name, "pg_prepared_statements") == 0)
		add_effect(subject, &(struct sql_effect){.action = SQL_LIST_STATEMENTS});
	if (kind == CATALOG_WRITE && strcmp(name, "pg_settings") == 0)
		add_effect(subject, &(struct sql_effect){.action = SQL_SET_BUILTIN});
}

void catalog_add(struct catalog_builder *builder, struct catalog_row row)
{
	struct subject subject = {.builder = builder, .node.key = catalog_key(row.kind, row.name)};

	if (row.fact == CATALOG_FACT_TRAITS)
		add_traits(&subject, row.text);
	else if (row.fact == CATALOG_FACT_SEQUENCE)
		add_use(&subject, SQL_USE_SEQUENCE, *row.text ? row.text : NULL);
	else if (row.fact == CATALOG_FACT_BODY || row.fact == CATALOG_FACT_FOREIGN_BODY)
		add_body(&subject, row.text, row.fact == CATALOG_FACT_BODY);
	else if (row.fact == CATALOG_FACT_TREE)
		add_tree(&subject, row.text);
	else
		add_reference(&subject, row.fact, row.text);
	buf_add(&builder->nodes, &subject.node, sizeof(subject.node));
}
