#include "admin/driver.h"

#include <stdlib.h>
#include <strings.h>

#include "base/list.h"
#include "base/version.h"
#include "config/config.h"

/* Libraries that look for a version of PostgreSQL in this text give up if they find none. */
#define VERSION_TEXT VERSION_LINE " for PostgreSQL 13 and later"

enum { SELECT_ITEMS_MAX = 64 };

/* PostgreSQL's settings that a client may set and show. None has the name of one of the pooler's. */
static const struct driver_setting {
	const char *name, *value;
} driver_settings[] = {
	{"application_name", ""},
	{"bytea_output", "hex"},
	{"client_encoding", "UTF-8"},
	{"client_min_messages", "notice"},
	{"datestyle", "ISO"},
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"extra_float_digits", "1"},
	{"idle_in_transaction_session_timeout", "0"},
	{"idle_session_timeout", "0"},
	{"in_hot_standby", "off"},
	{"integer_datetimes", "on"},
	{"intervalstyle", "postgres"},
	{"jit", "off"},
	{"lc_monetary", "C"},
	{"lock_timeout", "0"},
	{"max_identifier_length", "63"},
	{"search_path", ""},
	{"server_encoding", "UTF8"},
	{"server_version", COMPATIBLE_VERSION "/bouncer"},
	{"server_version_num", COMPATIBLE_VERSION_NUMBER},
	{"standard_conforming_strings", "on"},
	{"statement_timeout", "0"},
	{"timezone", "GMT"},
	{"transaction_isolation", "read committed"},
	{"transaction_read_only", "off"},
};

static const struct driver_setting *setting_named(const char *name)
{
	for (size_t i = 0; i < lengthof(driver_settings); i++) {
		if (strcasecmp(driver_settings[i].name, name) == 0)
			return &driver_settings[i];
	}
	return NULL;
}

static bool take_name(struct sql_lexer *lexer, char name[SQL_NAME_SIZE])
{
	return sql_token_name(sql_next(lexer), lexer->dialect, name);
}

static const struct driver_setting *take_setting(struct sql_lexer *lexer)
{
	char name[SQL_NAME_SIZE];

	if (sql_take_keywords(lexer, "time", "zone"))
		return setting_named("timezone");
	if (sql_take_keywords(lexer, "transaction", "isolation"))
		return sql_take(lexer, "level") ? setting_named("transaction_isolation") : NULL;
	return take_name(lexer, name) ? setting_named(name) : NULL;
}

static bool at_end(const struct sql_lexer *lexer)
{
	return sql_peek(*lexer).kind == SQL_END;
}

/* One item of a SELECT. */
struct item {
	char name[SQL_NAME_SIZE];
	enum column_type type;
	int64_t number;
	struct buf text; /* in place of the number, for COLUMN_TEXT */
	bool is_null;
};

static bool take_string(struct sql_lexer *lexer, struct buf *text)
{
	buf_clear(text);
	return sql_token_string(sql_next(lexer), lexer->dialect, text) && buf_string(text);
}

/* current_setting(name), and set_config(name, value, local), which has no effect. */
static bool read_setting_call(struct sql_lexer *lexer, struct item *item, bool sets)
{
	const struct driver_setting *setting =
		take_string(lexer, &item->text) ? setting_named(buf_string(&item->text)) : NULL;

	if (!setting || (sets && !(sql_take(lexer, ",") && take_string(lexer, &item->text) && sql_take(lexer, ",") &&
	                           sql_take(lexer, "true false"))))
		return false;
	buf_clear(&item->text);
	buf_add_text(&item->text, setting->value);
	return true;
}

static bool read_function(struct sql_lexer *lexer, struct sql_token name, const char *user, struct item *item)
{
	bool called = sql_take(lexer, "(");

	if (sql_token_in(name, "current_user session_user current_role user")) {
		buf_add_text(&item->text, user);
	} else if (sql_token_in(name, called ? "current_database" : "current_catalog")) {
		buf_add_text(&item->text, CONFIG_CONSOLE_DATABASE);
	} else if (sql_token_in(name, called ? "now clock_timestamp" : "current_timestamp")) {
		item->type = COLUMN_TIMESTAMP;
		item->number = clock_read(CLOCK_REALTIME);
	} else if (called && sql_token_is(name, "version")) {
		buf_add_text(&item->text, VERSION_TEXT);
	} else if (called && sql_token_is(name, "pg_is_in_recovery")) {
		item->type = COLUMN_BOOL;
	} else if (called && sql_token_in(name, "current_setting set_config")) {
		if (!read_setting_call(lexer, item, sql_token_is(name, "set_config")))
			return false;
	} else if (sql_token_in(name, "current_schema pg_advisory_unlock_all")) {
		item->is_null = true;
	} else {
		return false;
	}
	return sql_token_name(name, lexer->dialect, item->name) && (!called || sql_take(lexer, ")"));
}

static bool read_value(struct sql_lexer *lexer, const char *user, struct item *item)
{
	if (sql_take(lexer, "pg_catalog") && !sql_take(lexer, "."))
		return false;

	struct sql_token token = sql_next(lexer);
	if (token.kind == SQL_INTEGER) {
		item->type = COLUMN_INT4;
		for (size_t i = 0; i < token.len; i++)
			item->number = item->number * 10 + (token.text[i] - '0');
	} else if (sql_token_in(token, "true false")) {
		item->type = COLUMN_BOOL;
		item->number = sql_token_is(token, "true");
	} else if (sql_token_is(token, "null")) {
		item->is_null = true;
	} else if (token.kind == SQL_WORD) {
		return read_function(lexer, token, user, item);
	} else {
		return sql_token_string(token, lexer->dialect, &item->text);
	}
	return true;
}

static bool read_item(struct sql_lexer *lexer, const char *user, struct item *item)
{
	*item = (struct item){.name = "?column?"};
	if (!read_value(lexer, user, item))
		return false;
	if (at_end(lexer) || sql_token_is(sql_peek(*lexer), ","))
		return true;
	sql_take(lexer, "as");
	return !sql_token_is(sql_peek(*lexer), "from") && take_name(lexer, item->name);
}

/* A SELECT of constants, and of the functions that describe a connection. */
static bool select_values(struct sql_lexer lexer, struct driver_answer *answer)
{
	struct report *report = &answer->report;
	struct item items[SELECT_ITEMS_MAX];
	size_t count = 0;
	bool known;

	do
		known = read_item(&lexer, answer->user, &items[count++]);
	while (known && count < SELECT_ITEMS_MAX && sql_take(&lexer, ","));
	known = known && at_end(&lexer);
	for (size_t i = 0; known && i < count; i++)
		report_column(report, items[i].type, items[i].name, strlen(items[i].name));
	for (struct item *item = items; item < items + count; item++) {
		if (known && item->is_null)
			report_null(report);
		else if (known && item->type == COLUMN_TEXT)
			report_built_text(report, &item->text);
		else if (known)
			report_number(report, item->number);
		buf_free(&item->text);
	}
	answer->tag = "SELECT 1";
	return known;
}

/* Drivers look types up in pg_type when they connect. The console defines none, so they get no rows. */
static bool select_types(struct sql_lexer lexer, struct driver_answer *answer)
{
	struct sql_token last = {0};
	int depth = 0;

	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END; last = token) {
		depth += sql_token_is(token, "(") - sql_token_is(token, ")");
		if (depth || !sql_token_in(token, ", from"))
			continue;

		char name[SQL_NAME_SIZE];
		const char *shown = sql_token_name(last, lexer.dialect, name) ? name : "?column?";
		report_column(&answer->report, COLUMN_TEXT, shown, strlen(shown));
		if (sql_token_is(token, "from"))
			break;
	}
	answer->tag = "SELECT 0";
	if (sql_take(&lexer, "pg_catalog"))
		sql_take(&lexer, ".");
	return sql_take(&lexer, "pg_type");
}

static bool read_show(struct sql_lexer *lexer, struct driver_answer *answer)
{
	const struct driver_setting *setting = take_setting(lexer);

	if (!setting)
		return false;
	report_columns(&answer->report, COLUMN_TEXT, setting->name);
	report_text(&answer->report, setting->value);
	answer->tag = "SHOW";
	return at_end(lexer);
}

static bool read_set(struct sql_lexer *lexer, struct driver_answer *answer)
{
	answer->tag = "SET";
	answer->ignored = true;
	if (sql_take(lexer, "session local") && sql_take(lexer, "characteristics authorization"))
		return true;
	return (sql_take(lexer, "transaction names schema") || take_setting(lexer)) && !at_end(lexer);
}

static bool read_deallocate(struct sql_lexer *lexer, struct driver_answer *answer)
{
	sql_take(lexer, "prepare");

	bool all = sql_take(lexer, "all");
	answer->tag = all ? "DEALLOCATE ALL" : "DEALLOCATE";
	answer->deallocates = true;
	return (all || take_name(lexer, answer->statement)) && at_end(lexer);
}

/* Statements that have nothing to act on here, whatever follows their first words. */
static bool read_without_effect(struct sql_lexer *lexer, struct driver_answer *answer)
{
	static const struct {
		const char *first, *second, *tag;
	} statements[] = {
		{"savepoint", NULL, "SAVEPOINT"},
		{"release", NULL, "RELEASE"},
		{"rollback", "to", "ROLLBACK"},
		{"unlisten", NULL, "UNLISTEN"},
		{"close", "all", "CLOSE CURSOR ALL"},
		{"discard", "plans", "DISCARD PLANS"},
		{"discard", "sequences", "DISCARD SEQUENCES"},
		{"discard", "temp temporary", "DISCARD TEMP"},
		{"reset", "all role session", "RESET"},
	};

	for (size_t i = 0; i < lengthof(statements); i++) {
		struct sql_lexer rest = *lexer;

		answer->tag = statements[i].tag;
		if (sql_take(&rest, statements[i].first) &&
		    (!statements[i].second || sql_take(&rest, statements[i].second)))
			return true;
	}
	return false;
}

static bool read_statement(struct sql_lexer *lexer, struct driver_answer *answer)
{
	if (read_without_effect(lexer, answer))
		return true;

	struct sql_token first = sql_next(lexer);
	if (sql_token_is(first, "begin") || (sql_token_is(first, "start") && sql_take(lexer, "transaction"))) {
		answer->tag = sql_token_is(first, "begin") ? "BEGIN" : "START TRANSACTION";
		answer->begins_transaction = true;
		return true;
	}
	if (sql_token_in(first, "commit end rollback abort")) {
		answer->tag = sql_token_in(first, "commit end") ? "COMMIT" : "ROLLBACK";
		answer->ends_transaction = true;
		sql_take(lexer, "work transaction");
		return at_end(lexer);
	}
	if (sql_token_is(first, "discard")) {
		answer->tag = "DISCARD ALL";
		answer->deallocates = true;
		return sql_take(lexer, "all") && at_end(lexer);
	}
	if (sql_token_is(first, "reset")) {
		answer->tag = "RESET";
		return take_setting(lexer) && at_end(lexer);
	}
	if (sql_token_is(first, "select"))
		return select_values(*lexer, answer) || select_types(*lexer, answer);
	if (sql_token_is(first, "deallocate"))
		return read_deallocate(lexer, answer);
	if (sql_token_is(first, "set"))
		return read_set(lexer, answer);
	return sql_token_is(first, "show") && read_show(lexer, answer);
}

bool driver_answer(const char *text, size_t len, struct driver_answer *answer)
{
	struct sql_lexer lexer = sql_lexer_start(text, len, (struct sql_dialect){0});

	return read_statement(&lexer, answer);
}
