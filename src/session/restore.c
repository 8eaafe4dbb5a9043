#include "session/restore.h"

#include "base/list.h"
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

bool is_ascii(const char *text)
{
	for (; *text; text++)
		if ((uint8_t)*text > 127)
			return false;
	return true;
}

void restore_text(struct buf *sql, const char *text, const char *encoding)
{
	static const char digits[] = "0123456789abcdef";

	if (is_ascii(text)) {
		put_sql_literal(sql, text);
		return;
	}
	buf_add_text(sql, "pg_catalog.convert_from(pg_catalog.decode('");
	for (const uint8_t *p = (const uint8_t *)text; *p; p++)
		buf_add(sql, (char[]){digits[*p >> 4], digits[*p & 15]}, 2);
	buf_printf(sql, "','hex'),%s)", encoding ? encoding : "pg_catalog.getdatabaseencoding()");
}

/* SET needs no snapshot, plan or privilege on a function, so it is used wherever it is exact. */
static bool fits_set_command(const char *name, const char *value)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_.");

	if (!len || name[len] || len > IDENTIFIER_MAX)
		return false;
	if (!value)
		return true;
	for (size_t i = 0; i < lengthof(quoted_lists); i++)
		if (strcmp(name, quoted_lists[i]) == 0)
			return false;
	return is_ascii(value);
}

void restore_scoped(struct buf *sql, const char *name, const char *value, bool local)
{
	if (fits_set_command(name, value)) {
		buf_printf(sql, "SET %s\"%s\"=", local ? "LOCAL " : "", name);
		if (value)
			put_sql_literal(sql, value);
		else
			buf_add_text(sql, "DEFAULT");
		put_u8(sql, ';');
		return;
	}
	buf_add_text(sql, "SELECT pg_catalog.set_config(");
	restore_text(sql, name, NULL);
	put_u8(sql, ',');
	if (value)
		restore_text(sql, value, NULL);
	else
		buf_add_text(sql, "NULL");
	buf_add_text(sql, local ? ",true);" : ",false);");
}

void restore_one(struct buf *sql, const char *name, const char *value)
{
	restore_scoped(sql, name, value, false);
}

/* Calls `change` for each ordinary setting that differs, and returns how many do. */
static size_t each_difference(struct buf *sql, const struct params *from, const struct params *to,
                              void (*change)(struct buf *sql, const char *name, const char *value))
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
			if (change)
				change(sql, p.name, p.value);
		}
		if (order <= 0)
			has_old = params_next(from, &old);
		if (order >= 0)
			has_new = params_next(to, &new);
	}
	return count;
}

static void change_setting(struct buf *sql, const char *name, const char *value)
{
	/* A DateStyle such as ISO keeps the field order in force, which would be the last client's. */
	if (value && same_text(name, "datestyle") && !strchr(value, ','))
		restore_one(sql, name, NULL);
	restore_one(sql, name, value);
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
		restore_one(sql, AUTHORIZATION, to.authorization);
	/* A change of session authorization drops the role, also one that ALTER ROLE has made the default. */
	if (!same_text(from.role, to.role) || (authorization && (to.role || !to.authorization)))
		restore_one(sql, ROLE, to.role);
}

void restore_difference(struct buf *sql, const struct params *from, const struct params *to, bool as_role)
{
	const char *timeout = params_get(from, TIMEOUT);
	struct identity now = identity_of(from);

	/* The last client's timeout must not cut the rest short. */
	if (timeout && !same_text(timeout, params_get(to, TIMEOUT))) {
		restore_one(sql, TIMEOUT, NULL);
		timeout = NULL;
	}
	if (each_difference(sql, from, to, NULL)) {
		struct identity acting = identity_of(as_role ? to : NULL);

		change_identity(sql, now, acting);
		now = acting;
		each_difference(sql, from, to, change_setting);
	}
	change_identity(sql, now, identity_of(to));
	if (!same_text(timeout, params_get(to, TIMEOUT)))
		restore_one(sql, TIMEOUT, params_get(to, TIMEOUT));
}
