#include "session/restore.h"

#include "base/list.h"
#include "base/text.h"
#include "sql/lexer.h"
#include "wire/build.h"

#include <strings.h>

enum { IDENTIFIER_MAX = 63 };

static const char ROLE[] = "role";
static const char AUTHORIZATION[] = "session_authorization";
static const char TIMEOUT[] = "statement_timeout";

/* SET would quote a value of these as one element. Extensions cannot define such settings. */
static const char *const quoted_lists[] = {
	"search_path",
	"temp_tablespaces",
	"local_preload_libraries",
	"session_preload_libraries",
};

void restore_text(struct buf *sql, const char *text, const char *encoding)
{
	static const char digits[] = "0123456789abcdef";

	if (text_is_ascii(text)) {
		put_sql_literal(sql, text);
		return;
	}
	buf_add_text(sql, "pg_catalog.convert_from(pg_catalog.decode('");
	for (const uint8_t *p = (const uint8_t *)text; *p; p++)
		buf_add(sql, (char[]){digits[*p >> 4], digits[*p & 15]}, 2);
	buf_printf(sql, "','hex'),%s)", encoding ? encoding : "pg_catalog.getdatabaseencoding()");
}

/* Escapes give the bytes as they are, in the server's encoding. */
static void put_value(struct buf *sql, const char *value, size_t len)
{
	buf_add_text(sql, "E'");
	for (const uint8_t *p = (const uint8_t *)value; len--; p++) {
		if (*p > 127 || *p == '\'' || *p == '\\')
			buf_printf(sql, "\\x%02x", *p);
		else
			put_u8(sql, *p);
	}
	put_u8(sql, '\'');
}

/* Moves past one element of a list, and appends its value. Returns whether SET would spell it the same way. */
static bool take_element(const char **list, struct buf *element)
{
	const char *at = *list;

	if (*at != '"') {
		size_t len = strcspn(at, ", \t\n");

		for (size_t i = 0; i < len; i++)
			put_u8(element, (uint8_t)sql_fold(at[i]));
		*list = at + len;
		return len && !sql_is_digit(*at) && strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789_") == len;
	}
	for (at++; *at && (*at != '"' || *++at == '"'); at++)
		put_u8(element, (uint8_t)*at);
	*list = at;
	return true;
}

/* Appends the elements as the values of a SET. Returns whether that gives the setting this very text. */
static bool put_list(struct buf *sql, const char *list)
{
	bool exact = true;

	for (size_t gap = 1; gap; list += gap) {
		struct buf element = {0};

		exact &= !sql_is_space(*list);
		list += strspn(list, " \t\n");
		exact &= take_element(&list, &element);
		put_value(sql, (const char *)buf_bytes(&element), buf_len(&element));
		sql->failed |= element.failed;
		buf_free(&element);
		gap = strspn(list, ", \t\n");
		exact &= !*list || (gap == 2 && strncmp(list, ", ", 2) == 0 && list[gap]);
		gap = list[gap] ? gap : 0;
		buf_add_text(sql, gap ? "," : "");
	}
	return exact;
}

static bool is_quoted_list(const char *name)
{
	for (size_t i = 0; i < lengthof(quoted_lists); i++)
		if (strcmp(name, quoted_lists[i]) == 0)
			return true;
	return false;
}

static bool is_plain_name(const char *name)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_.");

	return len && !name[len] && len <= IDENTIFIER_MAX;
}

/* SET needs no snapshot, plan or privilege on a function, so it is used wherever it is exact. */
bool restore_calls_function(const char *name, const char *value)
{
	struct buf unused = {0};
	bool exact = is_plain_name(name) && (!value || !is_quoted_list(name) || put_list(&unused, value));

	buf_free(&unused);
	return !exact;
}

void restore_one(struct buf *sql, const char *name, const char *value, unsigned options)
{
	if (options & RESTORE_BY_SET ? is_plain_name(name) : !restore_calls_function(name, value)) {
		buf_printf(sql, "SET %s\"%s\"=", options & RESTORE_LOCAL ? "LOCAL " : "", name);
		if (!value)
			buf_add_text(sql, "DEFAULT");
		else if (is_quoted_list(name))
			put_list(sql, value);
		else
			put_value(sql, value, strlen(value));
		put_u8(sql, ';');
		return;
	}
	buf_add_text(sql, "SELECT pg_catalog.set_config(");
	put_value(sql, name, strlen(name));
	put_u8(sql, ',');
	if (value)
		put_value(sql, value, strlen(value));
	else
		buf_add_text(sql, "NULL");
	buf_add_text(sql, options & RESTORE_LOCAL ? ",true);" : ",false);");
}

static void change_setting(struct buf *sql, struct param change, unsigned options)
{
	/* A DateStyle such as ISO keeps the field order in force, which would be the last client's. */
	if (change.value && same_text(change.name, "datestyle") && !strchr(change.value, ','))
		restore_one(sql, change.name, NULL, options);
	restore_one(sql, change.name, change.value, options);
}

/* Returns how many ordinary settings differ, and unless `sql` is NULL changes them. */
static size_t each_difference(struct buf *sql, const struct params *from, const struct params *to, unsigned options)
{
	struct param old = {0};
	struct param new = {0};
	bool has_old = params_next(from, &old);
	bool has_new = params_next(to, &new);
	size_t count = 0;

	while (has_old || has_new) {
		int order = has_old && has_new ? strcasecmp(old.name, new.name) : has_new - has_old;
		struct param p = order < 0 ? (struct param){old.name, NULL} : new;

		if ((order || !same_text(old.value, new.value)) && !same_text(p.name, ROLE) &&
		    !same_text(p.name, AUTHORIZATION) && !same_text(p.name, TIMEOUT)) {
			count++;
			if (sql)
				change_setting(sql, p, options);
		}
		if (order <= 0)
			has_old = params_next(from, &old);
		if (order >= 0)
			has_new = params_next(to, &new);
	}
	return count;
}

struct identity {
	const char *authorization, *role;
};

static struct identity identity_of(const struct params *set)
{
	return (struct identity){params_get(set, AUTHORIZATION), params_get(set, ROLE)};
}

static void change_identity(struct buf *sql, struct identity from, struct identity to)
{
	bool authorization = !same_text(from.authorization, to.authorization);

	if (authorization)
		restore_one(sql, AUTHORIZATION, to.authorization, 0);
	/* A change of session authorization drops the role, also one that ALTER ROLE has made the default. */
	if (!same_text(from.role, to.role) || (authorization && (to.role || !to.authorization)))
		restore_one(sql, ROLE, to.role, 0);
}

void restore_difference(struct buf *sql, const struct params *from, const struct params *to, unsigned options)
{
	const char *timeout = params_get(from, TIMEOUT);
	struct identity now = identity_of(from);

	/* The last client's timeout must not cut the rest short. */
	if (timeout && !same_text(timeout, params_get(to, TIMEOUT))) {
		restore_one(sql, TIMEOUT, NULL, 0);
		timeout = NULL;
	}
	if (each_difference(NULL, from, to, 0)) {
		struct identity acting = identity_of(options & RESTORE_AS_ROLE ? to : NULL);

		change_identity(sql, now, acting);
		now = acting;
		each_difference(sql, from, to, options);
	}
	change_identity(sql, now, identity_of(to));
	if (!same_text(timeout, params_get(to, TIMEOUT)))
		restore_one(sql, TIMEOUT, params_get(to, TIMEOUT), 0);
}
