/* A console client's prepared statements and portals. */
#include "console/state.h"

enum { SESSION_BYTES_MAX = 1 << 20 };

static size_t bytes_for(const char *name, const char *text)
{
	return sizeof(struct console_object) + sizeof(struct console_request) + strlen(name) + strlen(text);
}

struct console_object *console_find(struct console_object *table, const char *name)
{
	struct console_object *object;

	HASH_FIND_STR(table, name, object);
	return object;
}

struct console_object *console_add(struct client *client, struct console_object **table, const char *name,
                                   const char *text)
{
	struct console_session *session = client->console;
	size_t size = strlen(name) + 1;
	bool fits = session->bytes + bytes_for(name, text) <= SESSION_BYTES_MAX;
	struct console_object *object = fits ? calloc(1, sizeof *object + size) : NULL;

	if (!object)
		return NULL;
	memcpy(object->name, name, size);
	object->request = console_request_new(client, text);
	if (object->request)
		HASH_ADD_STR(*table, name, object);
	if (!object->hh.tbl) {
		console_request_free(object->request);
		free(object);
		return NULL;
	}
	session->bytes += bytes_for(name, text);
	return object;
}

void console_remove(struct console_session *session, struct console_object **table, struct console_object *object)
{
	if (!object)
		return;
	session->bytes -= bytes_for(object->name, object->request->text);
	HASH_DEL(*table, object); // NOLINT(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference)
	console_request_free(object->request);
	free(object);
}

void console_clear(struct console_session *session, struct console_object **table, const struct console_object *spared)
{
	for (struct console_object *object = *table, *next; object; object = next) {
		next = object->hh.next;
		if (object != spared)
			console_remove(session, table, object);
	}
}
