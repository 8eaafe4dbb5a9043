/* Tells a transaction's subtransaction count what its statements did. */
#include "tally/state.h"

static uint64_t savepoint_name(const struct shape *statement)
{
	char name[SQL_NAME_SIZE];

	sql_outline_last_name(shape_outline(statement), name);
	return XXH3_64bits(name, strlen(name));
}

/* A SELECT writes by locking rows or through a data-modifying WITH. */
static bool has_writing_word(struct shape *statement, const char *words)
{
	struct sql_outline outline = shape_outline(statement);
	struct shape_tally *known = shape_tally(statement);

	if (!known->probed)
		known->writes = sql_outline_skip_to(&outline, words);
	known->probed = true;
	return known->writes;
}

static bool is_copy_from(const struct shape *statement)
{
	struct sql_outline outline = shape_outline(statement);

	return !sql_outline_skip_to(&outline, "to");
}

static bool wrote(struct shape *statement, uint64_t rows)
{
	switch (statement->class.kind) {
	case SQL_KIND_INSERT:
	case SQL_KIND_UPDATE:
	case SQL_KIND_DELETE:
	case SQL_KIND_MERGE:
		return rows > 0;
	case SQL_KIND_COPY:
		return rows > 0 && is_copy_from(statement);
	case SQL_KIND_SELECT:
		return rows > 0 && !statement->class.read_only &&
		       has_writing_word(statement, "insert update delete merge share");
	case SQL_KIND_OTHER:
		return has_writing_word(statement, "truncate");
	default:
		return statement->class.kind == SQL_KIND_DDL;
	}
}

static void report_overflow(const struct server *server, struct shape *statement)
{
	if (server->shard->settings.track_queries)
		shape_counts(statement)->subxact_overflows++;
	if (server->client)
		client_log(server->client, LEVEL_WARNING,
		           "subtransaction overflow: more than %d writing subtransactions in one transaction, "
		           "which slows every session of the server until it ends (client id %" PRIu64 ")",
		           SUBXACTS_CACHED, server->client->id);
}

void savepoints_follow(struct server *server, struct shape *statement, uint64_t rows)
{
	struct subxacts *subxacts = &server->tally->subxacts;

	switch (statement->class.kind) {
	case SQL_KIND_SAVEPOINT:
		subxacts_savepoint(subxacts, savepoint_name(statement));
		break;
	case SQL_KIND_RELEASE:
		subxacts_release(subxacts, savepoint_name(statement));
		break;
	case SQL_KIND_ROLLBACK_TO:
		subxacts_rollback_to(subxacts, savepoint_name(statement));
		break;
	case SQL_KIND_COMMIT:
	case SQL_KIND_ROLLBACK:
		subxacts_end(subxacts);
		break;
	default:
		if (subxacts_open(subxacts) && wrote(statement, rows) && subxacts_write(subxacts))
			report_overflow(server, statement);
	}
}
