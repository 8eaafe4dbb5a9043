#include "prepared/errors.h"

#include "link/input.h"
#include "link/link.h"
#include "link/output.h"
#include "prepared/aliases.h"
#include "prepared/changes.h"
#include "wire/build.h"

/* JDBC, asyncpg and Rails prepare a statement anew only if the error names this routine. */
void build_changed_error(struct buf *out)
{
	static const char fields[] = "SERROR\0VERROR\0C0A000\0M" CHANGED_TEXT "\0RRevalidateCachedQuery\0";
	size_t mark = message_begin(out, 'E');

	buf_add(out, fields, sizeof fields);
	message_end(out, mark);
}

void build_misread_error(struct buf *out)
{
	build_error(out, "ERROR", "0A000",
	            "the statement was prepared under another client_encoding or standard_conforming_strings, "
	            "and must be prepared again");
}

void refuse_name(struct client *client, const struct request *request, const char *name, const char *sqlstate,
                 const char *problem)
{
	struct buf text = {0};

	buf_printf(&text, "prepared statement \"%s\" %s", name, problem);
	request_refuse(client, request, sqlstate, buf_string(&text) ? buf_string(&text) : problem);
	buf_free(&text);
}

void refuse_one_too_many(struct client *client, const struct request *request, const char *name)
{
	_Static_assert(NAMES_MAX == 100000, "the message states the limit");
	refuse_name(client, request, name, "54000", "is one too many: a client may have 100000");
}

void refuse_waiting_request(struct server *server, const struct message *error)
{
	struct client *client = server->client;

	if (!client || !client->front.under_way || client->front.refused)
		return;
	buf_free(&server->prepared->refusal);
	buf_add(&server->prepared->refusal, error->start, error->size);
	client_note_refused(client);
}

enum verdict await_replies(struct client *client, const struct request *request)
{
	if (client_await_replies(client))
		return REQUEST_WAIT;
	client_fatal(client, NULL, "unexpected message type 0x%02X during COPY from stdin", request->message.type);
	return REQUEST_TAKEN;
}

static bool put_with_name(struct buf *out, uint8_t code, const char *text, const void *name)
{
	if (code != 'M')
		return false;
	put_u8(out, code);
	for (const char *found; (found = strstr(text, STATEMENT_PREFIX));) {
		const char *end = found + strlen(STATEMENT_PREFIX);
		size_t digits = strspn(end, "0123456789");

		buf_add(out, text, (size_t)((digits ? found : end) - text));
		if (digits)
			buf_add_text(out, name);
		text = end + digits;
	}
	put_string(out, text);
	return true;
}

/* For the error of a Parse, a Bind or a Describe that went under a name of the pooler's. */
static void restore_name(struct server *server, const struct owed *owed, const struct message *error,
                         struct buf *edited)
{
	const char *sqlstate = error_field(message_body(error), 'C');
	const struct statement_name *name = owed->name;
	bool lost = strcmp(sqlstate, "26000") == 0;

	if (lost)
		prepared_server_lost_all(server);
	/* After a change to the schema, a fresh Parse of the text may end otherwise than the last one did. */
	if (owed->request != 'P' && name->confirmed &&
	    (strncmp(sqlstate, "42", 2) == 0 || strcmp(sqlstate, "0A000") == 0))
		name->confirmed->statement->accepted_columns = 0;
	/* Only these errors quote the statement's name. Any other may quote the client's data. */
	if (lost || strcmp(sqlstate, "08P01") == 0)
		build_edited_error(edited, error, put_with_name, name->text);
}

void prepared_relay_error(struct server *server, const struct owed *owed, const struct message *error)
{
	struct buf edited = {0};
	const struct buf *replacement = owed->flags & OWED_USES_NAMES ? aliases_explain(server, error) : NULL;

	if (owed->flags & OWED_CHANGES_NAMES)
		changes_failed(server, error);
	if (!replacement && owed->name) {
		restore_name(server, owed, error, &edited);
		replacement = &edited;
	}
	if (replacement && buf_len(replacement) && !replacement->failed)
		reply_write(server, buf_bytes(replacement), buf_len(replacement));
	else
		reply_write(server, error->start, error->size);
	buf_free(&edited);
}
