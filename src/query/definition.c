#include "query/definition.h"

#include "query/shape.h"

/* Each thread takes its ids in blocks, so that it seldom writes to memory that the others use. */
static uint64_t next_id(void)
{
	enum { BLOCK = 1 << 20 };
	static _Atomic uint64_t blocks_taken;
	static _Thread_local uint64_t next;

	if (next % BLOCK == 0)
		next = (atomic_fetch_add(&blocks_taken, 1) + 1) * BLOCK;
	return next++;
}

struct definition *definition_new(const struct request *parse, struct statement *statement, usec_t now)
{
	struct definition *definition = statement ? malloc(sizeof *definition) : NULL;

	if (!definition) {
		statement_drop(statement);
		return NULL;
	}
	*definition = (struct definition){.holds = 1,
	                                  .reads_clock = parse->reads_clock,
	                                  .id = next_id(),
	                                  .parsed = now,
	                                  .statement = statement,
	                                  .text_len = parse->text_len,
	                                  .shape = shape_hold(parse->shape)};
	params_assign(&definition->settings, parse->settings);
	return definition;
}

void definition_free(struct definition *definition)
{
	statement_drop(definition->statement);
	statement_drop(definition->prepare);
	shape_drop(definition->shape);
	params_assign(&definition->settings, NULL);
	free(definition->types);
	free(definition);
}

static struct reader declared_types(const struct definition *definition)
{
	size_t start = definition->text_len + 1;

	return (struct reader){definition->statement->body + start, definition->statement->len - start, false};
}

struct reader definition_types(const struct definition *definition)
{
	const uint8_t *types = definition->types;

	if (!types)
		return declared_types(definition);
	return (struct reader){types, sizeof(uint16_t) + sizeof(uint32_t) * (size_t)(types[0] << 8 | types[1]), false};
}

/* The top bit keeps a hash apart from the values that have a meaning of their own. */
static uint64_t as_signature(uint64_t hash)
{
	return hash | UINT64_C(1) << 63;
}

/* Like the server, this ignores which table a column comes from. A portal's formats are no part of it either. */
static uint64_t hash_columns(struct reader body)
{
	enum { ORIGIN = 6, TYPE_SIZE = 2, FORMAT = 2 };
	uint64_t hash = 0;

	for (uint16_t count = read_u16(&body); count && !body.failed; count--) {
		const char *name = read_string(&body);
		size_t len = body.failed ? 0 : (size_t)((const char *)body.pos - name);

		read_bytes(&body, ORIGIN);
		uint64_t type = (uint64_t)read_u32(&body) << 32;
		read_bytes(&body, TYPE_SIZE);
		type |= read_u32(&body);
		read_bytes(&body, FORMAT);
		hash = XXH3_64bits_withSeed(name, len, hash ^ type);
	}
	return as_signature(hash);
}

static bool learn_parameters(struct definition *definition, struct signature *seen, struct reader body)
{
	struct reader declared = declared_types(definition), list = body;

	read_bytes(&list, sizeof(uint32_t) * read_u16(&list));
	seen->parameters = as_signature(XXH3_64bits(body.pos, body.left));
	if (!definition->signature.parameters)
		definition->signature.parameters = seen->parameters;
	if (definition->types || definition->signature.parameters != seen->parameters || !read_done(&list) ||
	    (declared.left == body.left && memcmp(declared.pos, body.pos, body.left) == 0))
		return true;
	definition->types = malloc(body.left);
	if (definition->types)
		memcpy(definition->types, body.pos, body.left);
	return definition->types;
}

bool definition_learn(struct definition *definition, struct signature *seen, const struct message *reply)
{
	if (reply->type == 't')
		return learn_parameters(definition, seen, message_body(reply));
	if (reply->type != 'T' && reply->type != 'n')
		return true;
	seen->columns = reply->type == 'n' ? COLUMNS_NONE : hash_columns(message_body(reply));
	if (!definition->signature.columns)
		definition->signature.columns = seen->columns;
	return true;
}

void definition_forget_signature(struct definition *definition)
{
	free(definition->types);
	definition->types = NULL;
	definition->signature = (struct signature){0};
	definition->presumed = false;
}

static bool is_analysed_again(const struct shape *shape)
{
	return !shape || shape->class.kind <= SQL_KIND_CALL || shape->class.kind == SQL_KIND_OTHER;
}

bool definition_may_mismatch(const struct definition *definition)
{
	const struct shape *shape = definition->shape;

	if (definition->signature.columns == COLUMNS_NONE && shape && shape->class.kind < SQL_KIND_CALL)
		return false;
	return definition->signature.columns && is_analysed_again(shape);
}

bool definition_matches(const struct definition *definition, struct signature copy)
{
	return copy.columns && copy.parameters == definition->signature.parameters &&
	       (copy.columns == definition->signature.columns || !is_analysed_again(definition->shape));
}

bool definition_reads_the_same(const struct definition *definition, const struct params *settings)
{
	const struct params *then = definition->settings;

	if (then == settings)
		return true;

	const struct statement *text = definition->prepare ? definition->prepare : definition->statement;
	bool encoding = same_text(params_get(then, "client_encoding"), params_get(settings, "client_encoding"));
	bool escapes = params_dialect(then).backslash_escapes == params_dialect(settings).backslash_escapes;
	for (const uint8_t *at = text->body; *at && !(encoding && escapes); at++)
		if ((*at > 127 && !encoding) || (*at == '\\' && !escapes))
			return false;
	return true;
}
