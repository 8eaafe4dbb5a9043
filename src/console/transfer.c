/* A console client's state as bytes, for a process that takes over. */
#include "console/state.h"
#include "wire/build.h"

bool console_is_at_rest(const struct client *client)
{
	return !client->console || (!client->console->running && !client->console->portals);
}

void console_put_client(struct buf *out, const struct client *client)
{
	const struct console_session *session = client->console;

	put_u8(out, session && session->in_transaction);
	put_u8(out, session && session->skipping);
	for (const struct console_object *object = session ? session->statements : NULL; object;
	     object = object->hh.next) {
		put_u8(out, 1);
		put_string(out, object->name);
		put_string(out, object->request->text);
	}
	put_u8(out, 0);
}

void console_read_client(struct reader *in, struct client *client)
{
	struct console_session *session = client->console = calloc(1, sizeof *client->console);

	in->failed |= !session;
	if (!session)
		return;
	session->in_transaction = read_u8(in);
	session->skipping = read_u8(in);
	while (read_u8(in)) {
		const char *name = read_string(in);

		in->failed |= !console_add(client, &session->statements, name, read_string(in));
	}
}
