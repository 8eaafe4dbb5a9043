/* What a request reaches by the present snapshot: through its text, the statements that it executes by name, and the
 * values that it binds. */
#include "base/hot.h"
#include "catalog/state.h"

struct catalog *catalog_of(const struct database *database)
{
	struct database_catalog *shared = database->catalog;

	pthread_mutex_lock(&shared->lock);

	struct catalog *catalog = catalog_hold(shared->snapshot);
	pthread_mutex_unlock(&shared->lock);
	return catalog;
}

struct reach_memo catalog_read_text(const struct catalog *catalog, const char *text, size_t len,
                                    struct sql_dialect dialect)
{
	return (struct reach_memo){catalog_reach(catalog, text, len, dialect, CATALOG_AS_SENT, NULL),
	                           catalog_version(catalog)};
}

struct executions {
	const struct client *client;
	const struct request *request;
	const struct catalog *catalog;
	const struct sql_visitor *visitor;
	bool prepares, has_read_prepares;
	uint32_t flags;
};

static uint32_t reach_text(const struct executions *all, const char *text, size_t len, enum catalog_reading reading)
{
	return catalog_reach(all->catalog, text, len, all->request->shape->dialect, reading, all->visitor);
}

static void reach_execution(void *context, const struct sql_effect *effect)
{
	struct executions *all = context;

	all->prepares |= effect->action == SQL_PREPARE;
	if (effect->action != SQL_EXECUTE)
		return;

	const struct definition *definition = names_lookup(&all->client->names, effect->name);
	if (definition)
		all->flags |= reach_text(all, (const char *)definition->statement->body, definition->text_len,
		                         CATALOG_AS_SENT) |
		              (shape_effects(definition->shape) & (SQL_EFFECT_CURRVAL | SQL_EFFECT_LISTS));
	if (all->prepares && !all->has_read_prepares) {
		all->has_read_prepares = true;
		all->flags |= reach_text(all, all->request->text, all->request->text_len, CATALOG_AS_PREPARED);
	}
}

static uint32_t reach_executions(struct executions *all)
{
	const struct request *request = all->request;

	if (request->shape->effects & SQL_EFFECT_PREPARED)
		sql_effects_visit(request->text, request->text_len, request->shape->dialect,
		                  &(struct sql_visitor){.visit = reach_execution, .context = all});
	return all->flags;
}

static __attribute__((noinline)) uint32_t reach_anew(const struct client *client, const struct request *request,
                                                     struct reach_memo *memo)
{
	struct catalog *catalog = catalog_of(client->database);
	struct reach_memo found = memo ? *memo : (struct reach_memo){0};

	if (found.version != catalog_version(catalog)) {
		found = catalog_read_text(catalog, request->text, request->text_len, request->shape->dialect);
		request->shape->misread = false;
	}
	if (memo)
		*memo = found;
	found.flags |= reach_executions(&(struct executions){.client = client, .request = request, .catalog = catalog});
	catalog_drop(catalog);
	return found.flags;
}

HOT uint32_t reach_of(const struct client *client, const struct request *request)
{
	struct shape *shape = request->shape;

	if (!shape)
		return REACH_ANYTHING;

	struct reach_memo *memo = shape->truncated || shape->effects & SQL_EFFECT_BLOCK ? request->memo : &shape->reach;
	if (memo && memo->version == atomic_load_explicit(&client->database->catalog->version, memory_order_relaxed) &&
	    !(shape->effects & SQL_EFFECT_PREPARED))
		return memo->flags;
	return reach_anew(client, request, memo);
}

/* Dynamic SQL may be made from any of them. */
static void reach_bound_values(const struct executions *all)
{
	struct reader body = message_body(&all->request->message);

	read_string(&body);
	read_string(&body);
	read_bytes(&body, sizeof(uint16_t) * read_u16(&body));
	for (uint16_t count = read_u16(&body); count; count--) {
		struct reader value = read_column(&body);

		if (value.left && !body.failed)
			reach_text(all, (const char *)value.pos, value.left, CATALOG_AS_DEFINITIONS);
	}
}

void catalog_visit(const struct client *client, const struct request *request, const struct sql_visitor *visitor)
{
	struct catalog *catalog = catalog_of(client->database);
	struct executions all = {.client = client, .request = request, .catalog = catalog, .visitor = visitor};

	if (request->text && request->shape) {
		/* The defaults and checks of a temporary table may run before any snapshot has them. */
		bool stores_code = request->shape->class.may_be_ddl && request->reach & CATALOG_DDL &&
		                   (!(request->reach & CATALOG_DEFINES) || request->reach & REACH_SHORT_LIVED);

		reach_text(&all, request->text, request->text_len,
		           stores_code ? CATALOG_AS_DEFINITIONS : CATALOG_AS_SENT);
		reach_executions(&all);
		if (request->reach & CATALOG_DEFINES)
			visitor->visit(
				visitor->context,
				&(struct sql_effect){.action = SQL_HOLD, .held = SQL_EFFECT_TEMP, .guessed = true});
		if (request->message.type == 'B' && request->reach & CATALOG_DYNAMIC)
			reach_bound_values(&all);
	} else {
		visitor->visit(visitor->context, &(struct sql_effect){.action = SQL_DYNAMIC});
		catalog_reach_all(catalog, visitor);
	}
	catalog_drop(catalog);
}
