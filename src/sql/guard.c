/* Every name in the text is taken for whatever it could be, so the guard may check more than it has to, never less.
 * Objects with an oid below 16384 are built in. */
#include "sql/guard.h"

#include "base/list.h"
#include "wire/build.h"

/* A longer string is not the name of an object. */
enum { NAMING_STRING_MAX = 2 * SQL_NAME_SIZE + 8 };

/* The query's parameters. The first has the names, each after a letter for its use, with \x01 between them. The uses
 * are f for a call, t for a type, c for a collation and n for any other. */
#define NAMES "$1"
#define WRITES "$2"
#define INFERS "$3"
#define BY_POSITION "$4"
#define FILLS_DEFAULTS "$5"
#define KEEPS_CONSTANT "$6"
#define FILTERS "$7"
#define COMPARES "$8"
#define NESTS "$9"

/* In the SQL below, @ stands for "pg_catalog.". */
static const char what_is_named[] =
	"WITH RECURSIVE word AS (SELECT DISTINCT @left(w, 1) AS use, p[n] AS name, p[n - 1] AS schema, "
	"@concat_ws('.', @quote_ident(p[n - 1]), @quote_ident(p[n])) AS spelling "
	"FROM @unnest(@string_to_array(" NAMES ", @chr(1))) w, "
	"CAST(@parse_ident(@substr(w, 2)) AS @name[]) p, @cardinality(p) n), "

	/* The words that stand where the role may look, which an alias before a column's name does not. */
	"usable AS (SELECT * FROM word WHERE schema IS NULL OR schema = 'pg_temp' OR "
	"@has_schema_privilege(@to_regnamespace(@quote_ident(schema)), 'usage')), "

	"relation AS (SELECT DISTINCT spelling, @to_regclass(spelling)::@oid AS id FROM usable "
	"WHERE @to_regclass(spelling) IS NOT NULL), "

	"type AS (SELECT DISTINCT spelling, name, use, t.oid AS id FROM usable JOIN @pg_type t ON typname = name "
	"WHERE CASE WHEN use = 't' OR use = 'f' AND typrelid = '0' THEN t.oid = @to_regtype(spelling)::@oid END), "

	/* t.f can be a call as well. */
	"called AS (SELECT p.oid AS id, proname, prorettype, proargtypes, proallargtypes "
	"FROM word JOIN @pg_proc p ON proname = name "
	"WHERE use = 'f' OR schema IS NOT NULL AND p.oid::@int8 >= 16384 AND pronargs - pronargdefaults <= '1'), "

	/* What the server puts into the plan besides: views, and for a write also rules and the defaults of columns and
         * of their domains. */
	"reached AS (SELECT '@pg_class'::@regclass::@oid AS catalog, id FROM relation WHERE id >= '16384' "
	"UNION SELECT '@pg_proc'::@regclass, id FROM called WHERE id >= '16384' "
	"UNION SELECT refclassid, refobjid FROM reached, LATERAL ("
	"SELECT tableoid, oid FROM @pg_rewrite WHERE ev_class = id AND (" WRITES " OR ev_type = '1') UNION ALL "
	"SELECT tableoid, oid FROM @pg_attrdef WHERE adrelid = id AND " WRITES " UNION ALL "
	"SELECT tableoid, oid FROM @pg_type WHERE " FILLS_DEFAULTS " AND typdefaultbin IS NOT NULL AND oid = ANY ("
	"ARRAY(SELECT atttypid FROM @pg_attribute WHERE attrelid = id AND atttypid >= '16384'))) part, LATERAL ("
	"SELECT * FROM @pg_depend WHERE classid = part.tableoid AND objid = part.oid OFFSET 0) d "
	"WHERE refobjid >= '16384'), "

	"tables AS (SELECT oid, relkind, relrowsecurity, relhassubclass, "
	/* A view reads with its owner's rights. */
	"EXISTS (SELECT FROM @pg_class v WHERE v.oid = ANY (ARRAY(SELECT id FROM relation)) AND v.relhasrules) "
	"AS behind_view FROM @pg_class "
	"WHERE oid = ANY (ARRAY(SELECT id FROM reached WHERE catalog = '@pg_class'::@regclass::@oid))), "
	"column_type(oid) AS (SELECT atttypid FROM @pg_attribute "
	"WHERE attrelid = ANY (ARRAY(SELECT oid FROM tables))), "
	/* Otherwise the planner would have every rule and default of the database searched for a pattern. */
	"own_rule AS MATERIALIZED (SELECT * FROM @pg_rewrite WHERE ev_class = ANY (ARRAY(SELECT oid FROM tables))), "
	"own_default AS MATERIALIZED (SELECT * FROM @pg_attrdef WHERE adrelid = ANY (ARRAY(SELECT oid FROM tables))), "
	"functions AS (SELECT * FROM @pg_proc "
	"WHERE oid = ANY (ARRAY(SELECT id FROM reached WHERE catalog = '@pg_proc'::@regclass::@oid))), ";

static const char what_it_depends_on[] =
	/* The types that are not built in, and from which a parameter or a constant may have its own. The server
         * analyses a statement again when a table in it changes, but not for a row type that only a `value` has. */
	"own_type(id, value) AS (SELECT reltype, false FROM @pg_class WHERE oid = ANY (ARRAY(SELECT id FROM relation)) "
	"AND reltype >= '16384' UNION SELECT id, true FROM type WHERE id >= '16384' UNION SELECT part, true "
	"FROM called, @unnest(@array_append(proallargtypes, prorettype)) part WHERE part >= '16384' "
	"UNION SELECT part, true FROM own_type, LATERAL (SELECT * FROM @pg_type WHERE oid = id OFFSET 0) t, "
	"@unnest(@array_cat(ARRAY[typelem, typbasetype], ARRAY(SELECT atttypid FROM @pg_attribute "
	"WHERE attrelid = typrelid AND (" BY_POSITION " OR attname IN (SELECT name FROM word))))) part "
	"WHERE part >= '16384'), "
	"types AS (SELECT oid, typtype, typrelid FROM @pg_type WHERE oid = ANY (ARRAY(SELECT id FROM own_type))), "
	"field AS (SELECT types.oid::@regtype AS row_type, attnum, attname, attname IN (SELECT name FROM word) AS "
	"named, "
	"@concat('NULL::', @format_type(atttypid, atttypmod), ' COLLATE '::@text || "
	"CASE WHEN attcollation NOT IN ('0', '100') THEN attcollation::@regcollation::@text END) AS sample "
	"FROM types, LATERAL (SELECT * FROM @pg_attribute WHERE attrelid = typrelid OFFSET 0) a "
	"WHERE attnum > '0' AND NOT attisdropped AND (" INFERS " OR " WRITES ")), "

	/* Catalog rows that must get no new version and no new neighbour. `announced` is for those whose change makes
         * the server analyse the guard again. The cast of an oid keeps a scan off the oid's index. */
	"watched(announced, catalog, key, keys, versions) AS ("
	"SELECT false, 'pg_proc', 'oid::@int8 >= 16384 AND proname', keys::@text, "
	"ARRAY(SELECT xmin FROM @pg_proc WHERE oid::@int8 >= 16384 AND proname = ANY (keys)) "
	"FROM (SELECT ARRAY(SELECT proname FROM called UNION SELECT proname FROM functions "
	"UNION SELECT name FROM type WHERE use = 'f' ORDER BY 1) AS keys OFFSET 0) k "
	"UNION ALL SELECT false, 'pg_enum', 'enumtypid', keys::@text, "
	"ARRAY(SELECT xmin FROM @pg_enum WHERE enumtypid = ANY (keys)) "
	"FROM (SELECT ARRAY(SELECT oid FROM types WHERE typtype = 'e' AND " KEEPS_CONSTANT " ORDER BY 1) "
	"AS keys OFFSET 0) k "
	"UNION ALL SELECT false, 'pg_type', 'oid', keys::@text, "
	"ARRAY(SELECT xmin FROM @pg_type WHERE oid = ANY (keys)) "
	"FROM (SELECT ARRAY(SELECT oid FROM @pg_type WHERE " FILLS_DEFAULTS " AND typtype = 'd' "
	"AND oid = ANY (ARRAY(SELECT oid FROM column_type WHERE oid >= '16384')) ORDER BY 1) AS keys OFFSET 0) k "
	"UNION ALL SELECT true, 'pg_attribute', 'attrelid', keys::@text, "
	"ARRAY(SELECT xmin FROM @pg_attribute WHERE attrelid = ANY (keys)) "
	"FROM (SELECT ARRAY(SELECT typrelid FROM types WHERE typrelid <> '0' "
	"AND oid IN (SELECT id FROM own_type WHERE value) ORDER BY 1) AS keys OFFSET 0) k "
	"UNION ALL SELECT true, 'pg_rewrite', 'ev_class', keys::@text, "
	"ARRAY(SELECT xmin FROM @pg_rewrite WHERE ev_class = ANY (keys)) "
	"FROM (SELECT ARRAY(SELECT oid FROM tables WHERE " WRITES " AND relkind <> 'S' OR relkind = 'v' ORDER BY 1) "
	"AS keys OFFSET 0) k "
	"UNION ALL SELECT true, 'pg_attrdef', 'adrelid', keys::@text, "
	"ARRAY(SELECT xmin FROM @pg_attrdef WHERE adrelid = ANY (keys)) "
	"FROM (SELECT ARRAY(SELECT oid FROM tables WHERE " FILLS_DEFAULTS " AND relkind <> 'S' ORDER BY 1) "
	"AS keys OFFSET 0) k "
	"UNION ALL SELECT true, 'pg_class', 'relrowsecurity AND oid', "
	"ARRAY(SELECT oid FROM tables WHERE behind_view ORDER BY 1)::@text, '{}'), ";

static const char conditions[] =
	"condition(announced, sql) AS ("
	"SELECT false, @format('@to_regclass(%L)::@oid = %L', spelling, id) FROM relation "
	/* Naming a relation in this way also has the guard analysed again whenever that relation changes. */
	"UNION SELECT false, @format('NOT @row_security_active(%L::@regclass)', oid) "
	"FROM (SELECT oid FROM tables WHERE relkind <> 'S' UNION SELECT typrelid FROM types WHERE typrelid <> '0') r "
	"UNION SELECT false, @format('@to_regtype(%L)::@oid = %L', spelling, id) FROM type "
	"UNION SELECT false, @format('@to_regcollation(%L)::@oid = %L', spelling, @to_regcollation(spelling)::@oid) "
	"FROM usable WHERE use = 'c' AND @to_regcollation(spelling) IS NOT NULL "
	"UNION SELECT false, @format('@has_function_privilege(%L::@oid, ''execute'') = %L AND "
	"@has_schema_privilege(%L::@oid, ''usage'') = %L', "
	"oid, @has_function_privilege(oid, 'execute'), pronamespace, @has_schema_privilege(pronamespace, 'usage')) "
	"FROM functions "
	"UNION SELECT false, @format('@current_schemas(false)::@text = %L', @current_schemas(false)) "
	"WHERE EXISTS (SELECT FROM called WHERE id >= '16384') "
	"OR " INFERS " AND " COMPARES " AND EXISTS (SELECT FROM @pg_operator WHERE oid >= '16384') "
	"UNION SELECT true, @format('NOT EXISTS (SELECT FROM @pg_operator WHERE oid > %L)', "
	"(SELECT @max(oid) FROM @pg_operator)) WHERE " INFERS " AND " COMPARES " "
	"UNION SELECT false, @format('ARRAY(SELECT oid FROM @pg_cast WHERE oid >= ''16384'' ORDER BY 1)::@text = %L', "
	"ARRAY(SELECT oid FROM @pg_cast WHERE oid >= '16384' ORDER BY 1)) "
	"WHERE EXISTS (SELECT FROM types WHERE typrelid = '0') "
	"UNION SELECT false, @format('@current_setting(%L) = %L', name, @current_setting(name)) "
	"FROM @unnest('{array_nulls, DateStyle, IntervalStyle, lc_monetary, standard_conforming_strings, TimeZone, "
	"timezone_abbreviations, transform_null_equals, xmloption}'::@text[]) name WHERE " KEEPS_CONSTANT " "
	"UNION SELECT announced, @format('NOT EXISTS (SELECT FROM @%s WHERE %s = ANY (%L) AND xmin <> ALL (%L))', "
	"catalog, key, keys, versions) FROM watched WHERE keys <> '{}'), ";

/* These are common table expressions that nothing refers to. The server analyses them and never plans them, so they
 * cost nothing to run, and need no lock and no privilege. */
static const char assertions[] =
	"columns(id, list, source, samples) AS ("
	"SELECT @concat('n', row_type::@oid), "
	"@string_agg(@format('(NULL::%s).%I', row_type, attname), ', ' ORDER BY attnum), NULL, "
	"@string_agg(sample, ', ' ORDER BY attnum) FROM field WHERE named GROUP BY row_type "
	"UNION ALL SELECT @concat('p', row_type::@oid), @string_agg(@concat('r.c', attnum), ', ' ORDER BY attnum), "
	"@format('(SELECT (NULL::%s).*) r(%s)', row_type, @string_agg(@concat('c', attnum), ', ' ORDER BY attnum)), "
	"@string_agg(sample, ', ' ORDER BY attnum) FROM field WHERE " BY_POSITION " GROUP BY row_type), "

	/* A recursive query is refused unless its first part has the very types of the whole. */
	"assertion(sql) AS (SELECT @format('a%s AS (SELECT %s%s UNION ALL SELECT %s FROM a%1$s), "
	"b%1$s AS (SELECT %4$s UNION ALL SELECT %2$s FROM b%1$s%5$s)', "
	"id, list, ' FROM '::@text || source, samples, ', '::@text || source) FROM columns "
	/* A new column could take over a name that meant one of an outer query. Here that name would be ambiguous. */
	"UNION ALL SELECT @format('c%s AS (SELECT %s FROM (SELECT (NULL::%s).*) r, (SELECT %s) w)', row_type::@oid, "
	"@string_agg(@quote_ident(name), ', ' ORDER BY name), row_type, "
	"@string_agg(@format('1 AS %I', name), ', ' ORDER BY name)) "
	"FROM (SELECT row_type, @array_agg(attname) AS names FROM field GROUP BY 1) r, word "
	"WHERE " NESTS " AND use = 'n' AND schema IS NULL AND name <> ALL (names) GROUP BY row_type) ";

/* Types whose values are found in the catalog as they are read, and their arrays: aclitem, and regtype and its like
 * but for regclass, which `relation` covers. */
#define LOOKED_UP \
	"'{24,1008,1033,1034,2202,2203,2204,2206,2207,2208,2209,2211,3734,3735,3769,3770,4089,4090,4096,4097,4191," \
	"4192}'" \
	"::@oid[]"
/* In a stored expression, a constant regconfig or regdictionary. The functions of text search count as immutable,
 * although a configuration can be altered. */
#define SEARCHES_TEXT "::@text ~ ':consttype (3734|3769) '"

static const char result[] =
	"SELECT CASE WHEN EXISTS (SELECT FROM tables WHERE relrowsecurity AND behind_view "
	"UNION ALL SELECT FROM (SELECT oid FROM tables UNION SELECT typrelid FROM types) r "
	"WHERE @row_security_active(oid)) THEN 's' "
	/* Languages 12, 13 and 14 are internal, C and SQL. A body in SQL without a parenthesis calls nothing. */
	"WHEN EXISTS (SELECT FROM functions WHERE prolang NOT IN ('12', '13') AND provolatile = 'i' "
	"OR prolang = '14' AND prokind = 'f' AND prosrc !~* '^[[:space:]]*(insert|update|delete)[[:>:]]' "
	"AND (proretset OR prosrc ~* '^$|[(]|now|today|tomorrow|yesterday')) THEN 'f' "
	"WHEN " KEEPS_CONSTANT " AND ARRAY(SELECT id FROM type UNION ALL TABLE column_type UNION ALL "
	"SELECT @unnest(proargtypes) FROM called) && " LOOKED_UP " "
	"OR EXISTS (SELECT FROM own_rule WHERE ev_action" SEARCHES_TEXT ") "
	"OR " FILLS_DEFAULTS " AND EXISTS (SELECT FROM own_default "
	"WHERE adbin" SEARCHES_TEXT " AND adbin::@text !~ '[{]VAR ') THEN 'l' "
	"WHEN " WRITES " AND EXISTS (SELECT FROM own_rule "
	"WHERE ev_type <> '1' AND ev_action::@text ~ '(^[(]|[}] )[{]QUERY :commandType 1 ') THEN 'r' "
	"WHEN EXISTS (SELECT FROM functions WHERE prokind = 'p' "
	"AND (prolang = '13' OR prosrc ~* '[[:<:]](commit|rollback|call|do|execute)[[:>:]]')) THEN 'c' "
	"WHEN " FILTERS " AND EXISTS (SELECT FROM tables WHERE relkind = 'p' OR relhassubclass) THEN 'p' "
	/* No value decides whether an index serves whose condition is only a test for NULL, or is on other columns. */
	"WHEN " FILTERS " AND EXISTS (SELECT FROM tables, LATERAL (SELECT indpred::@text AS tree FROM @pg_index "
	"WHERE indrelid = tables.oid OFFSET 0) i WHERE tree !~ '^[{]NULLTEST :arg [{]VAR ' "
	"AND (behind_view OR EXISTS (SELECT FROM @pg_attribute WHERE attrelid = tables.oid "
	"AND attname IN (SELECT name FROM word) AND @strpos(tree, @format(':varattno %s ', attnum)) > 0))) THEN 'i' "
	"WHEN EXISTS (TABLE functions) AND NOT EXISTS (TABLE relation) THEN 'n' "
	"WHEN NOT EXISTS (TABLE functions) AND NOT EXISTS (SELECT FROM tables WHERE relkind <> 'r') THEN 't' "
	"ELSE 'o' END, "

	/* The server reads 'now' as it analyses a text, so it equals now() only in a transaction that did. An unknown
         * setting is the way to raise an error. */
	"(SELECT @concat('WITH RECURSIVE '::@text || (SELECT @string_agg(sql, ', ' ORDER BY sql) FROM assertion), "
	"' SELECT @current_setting(''pgtally: a rewritten statement is out of date'') WHERE (', @concat_ws(' AND ', "
	"@string_agg(sql, ' AND ' ORDER BY sql) FILTER (WHERE NOT announced), "
	"'CASE WHEN ''now''::@timestamptz = @now() THEN '::@text || "
	"@string_agg(sql, ' AND ' ORDER BY sql) FILTER (WHERE announced) || ' ELSE true END'::@text), "
	"') IS NOT TRUE') FROM condition HAVING @count(*) > 0)";

void sql_guard_query(struct buf *sql)
{
	static const char *const parts[] = {what_is_named, what_it_depends_on, conditions, assertions, result};

	for (size_t i = 0; i < lengthof(parts); i++) {
		for (const char *at = parts[i]; *at;) {
			size_t len = strcspn(at, "@");

			buf_add(sql, at, len);
			buf_add_text(sql, at[len] ? "pg_catalog." : "");
			at += len + (at[len] != '\0');
		}
	}
}

/* What the tokens of a statement say. */
struct reading {
	struct buf *names;
	bool any_name, has_escaped_name;
	bool fills_defaults;
	bool keeps_constant; /* a string, or a comparison with NULL, whose meaning a setting can change */
	bool has_condition, has_parameter;
	bool compares; /* it uses an operator, spelled out or not */
	bool nests;    /* it has a subquery */
};

static bool is_name(struct sql_token token)
{
	return token.kind == SQL_WORD || token.kind == SQL_QUOTED_NAME;
}

/* Adds the dotted name that starts with `token`, and leaves the lexer after it. */
static void add_name(struct reading *reading, struct sql_lexer *lexer, struct sql_token token, char use)
{
	struct buf *out = reading->names;

	if (reading->any_name)
		put_u8(out, 1);
	reading->any_name = true;

	size_t use_at = buf_len(out);
	put_u8(out, (uint8_t)use);
	for (;;) {
		struct sql_lexer ahead = *lexer;

		reading->has_escaped_name |= token.kind == SQL_QUOTED_NAME && token.text[0] != '"';
		buf_add(out, token.text, token.len);
		if (!sql_take(&ahead, ".") || !is_name(token = sql_next(&ahead)))
			break;
		put_u8(out, '.');
		*lexer = ahead;
	}

	struct sql_token next = sql_peek(*lexer);
	if (!out->failed && use == 'n')
		buf_bytes(out)[use_at] = sql_token_is(next, "(") ? 'f' : sql_is_string(next.kind) ? 't' : 'n';
}

/* The server may have read it as a regclass. */
static void add_name_in_string(struct reading *reading, struct sql_token string, struct sql_dialect dialect)
{
	struct buf value = {0};

	if (string.len <= NAMING_STRING_MAX && sql_token_string(string, dialect, &value) && buf_len(&value)) {
		struct sql_lexer lexer = sql_lexer_start((const char *)buf_bytes(&value), buf_len(&value), dialect);
		struct sql_token first = sql_next(&lexer);

		if (is_name(first) && first.len > (first.kind == SQL_QUOTED_NAME ? 2U : 0U))
			add_name(reading, &lexer, first, 'n');
	}
	reading->names->failed |= value.failed;
	buf_free(&value);
}

static void read_token(struct reading *reading, struct sql_token last, struct sql_token token)
{
	reading->fills_defaults |= sql_token_in(token, "insert default");
	reading->keeps_constant |= sql_is_string(token.kind) ||
	                           (sql_token_is(last, "=") && sql_token_is(token, "null")) ||
	                           (sql_token_is(last, "null") && sql_token_is(token, "="));
	reading->has_condition |= sql_token_in(token, "where having using natural") ||
	                          (sql_token_is(last, "on") && !sql_token_is(token, "conflict"));
	reading->has_parameter |= token.kind == SQL_PARAMETER;
	reading->compares |=
		token.kind == SQL_OPERATOR || sql_token_in(token, "like ilike similar in between case nullif distinct");
	reading->nests |= sql_token_is(last, "(") && sql_token_in(token, "select with");
}

static void read_statement(struct reading *reading, const struct sql_guarded *statement)
{
	struct sql_lexer lexer = sql_lexer_start(statement->text, strlen(statement->text), statement->dialect);
	struct sql_token last = {0};

	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END; last = token) {
		char use = sql_token_in(last, ":: as") ? 't' : sql_token_is(last, "collate") ? 'c' : 'n';

		read_token(reading, last, token);
		if (sql_is_string(token.kind))
			add_name_in_string(reading, token, statement->dialect);
		else if (is_name(token))
			add_name(reading, &lexer, token, use);
	}
}

bool sql_guard_arguments(const struct sql_guarded *statement, struct buf *out)
{
	struct buf names = {0};
	struct reading reading = {.names = &names};

	read_statement(&reading, statement);

	const bool flags[] = {statement->writes,      statement->infers,
	                      statement->by_position, reading.fills_defaults,
	                      reading.keeps_constant, reading.has_condition && reading.has_parameter,
	                      reading.compares,       reading.nests};
	put_u16(out, 0);
	put_u16(out, 1 + lengthof(flags));
	put_u32(out, (uint32_t)buf_len(&names));
	buf_add(out, buf_bytes(&names), buf_len(&names));
	for (size_t i = 0; i < lengthof(flags); i++) {
		put_u32(out, 1);
		put_u8(out, flags[i] ? 't' : 'f');
	}
	put_u16(out, 0);
	out->failed |= names.failed;
	buf_free(&names);
	return !reading.has_escaped_name;
}
