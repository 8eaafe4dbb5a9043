#include "prepared/transfer.h"

#include "prepared/aliases.h"
#include "wire/build.h"

/* No request has it, so a statement moves to its client's context when it is first used; see copies_provide. */
enum { NO_CONTEXT = 0 };

static void put_name(struct buf *out, const struct statement_name *name)
{
	const struct definition *definition = name ? name->latest : NULL;

	if (!definition)
		return;

	struct reader types = definition->types ? definition_types(definition) : (struct reader){0};
	const struct statement *prepare = definition->prepare;
	put_u8(out, 1);
	put_string(out, name->text);
	put_counted(out, definition->statement->body, definition->statement->len);
	put_counted(out, prepare ? prepare->body : NULL, prepare ? prepare->len : 0);
	put_counted(out, types.pos, types.left);
	params_put(out, definition->settings);
	put_u8(out, definition->statement->interned);
	put_u8(out, definition->follows);
	put_u8(out, definition->reads_clock);
	put_u8(out, definition->presumed);
	put_u8(out, definition->bound);
	put_u64(out, definition->signature.parameters);
	put_u64(out, definition->signature.columns);
}

void prepared_put_client(struct buf *out, const struct client *client)
{
	put_name(out, client->names.unnamed);
	for (const struct statement_name *name = client->names.table; name; name = name->hh.next)
		put_name(out, name);
	put_u8(out, 0);
}

static bool is_type_list(struct reader types)
{
	read_bytes(&types, sizeof(uint32_t) * read_u16(&types));
	return read_done(&types);
}

static bool is_text(struct reader text)
{
	read_string(&text);
	return read_done(&text);
}

/* Reads the settings and whether it is shared. NULL if `body` is not that of a Parse, or without memory. */
static struct definition *define(struct reader *in, struct client *client, const char *name, struct reader body)
{
	struct reader types = body;
	struct request parse = {.name = name, .text = read_string(&types)};
	struct shape *root = shard_shapes(client->shard);
	struct definition *definition = NULL;

	params_read(in, &parse.settings);

	bool shared = read_u8(in) && *name;
	struct sql_dialect dialect = params_dialect(parse.settings);
	parse.text_len = strlen(parse.text);
	if (!in->failed && root && types.left >= sizeof(uint16_t)) {
		request_scan(&parse, dialect);
		parse.shape = shape_of_request(root, &parse, dialect, NULL);
	}
	if (parse.shape)
		definition = definition_new(&parse,
		                            shared ? statement_intern(NO_CONTEXT, body.pos, body.left)
		                                   : statement_private(body.pos, body.left, *name),
		                            worker_now());
	params_assign(&parse.settings, NULL);
	return definition;
}

static bool read_name(struct reader *in, struct client *client)
{
	const char *name = read_string(in);
	struct reader body = read_column(in), prepare = read_column(in), types = read_column(in);
	struct definition *definition = define(in, client, name, body);
	bool ok = definition;

	if (!ok)
		return false;
	definition->follows = read_u8(in);
	definition->reads_clock = read_u8(in);
	definition->presumed = read_u8(in);
	definition->bound = read_u8(in);
	definition->signature.parameters = read_u64(in);
	definition->signature.columns = read_u64(in);
	if (prepare.left)
		ok = is_text(prepare) && (definition->prepare = statement_private(prepare.pos, prepare.left, false));
	if (ok && types.left)
		ok = is_type_list(types) && (definition->types = malloc(types.left));
	if (definition->types)
		memcpy(definition->types, types.pos, types.left);
	ok = ok && names_define(&client->names, name, definition);
	definition_drop(definition);
	return ok;
}

void prepared_read_client(struct reader *in, struct client *client)
{
	while (read_u8(in))
		in->failed |= !read_name(in, client);
}

void prepared_put_server(struct buf *out, const struct server *server)
{
	const struct server_prepared *prepared = server->prepared;

	list_each(link, &prepared->cache.lru)
		put_string(out, container_of(link, struct cached_statement, lru)->statement->name);
	for (const struct alias *alias = prepared->aliases; alias; alias = alias->hh.next)
		put_string(out, alias->name);
	put_string(out, "");
}

void prepared_read_server(struct reader *in, struct server *server)
{
	for (const char *name; *(name = read_string(in));)
		send_close(server, 'S', name, &errand_ignored);
	if (server->exchange.unsynced)
		send_sync(server, &errand_ignored);
}
