#include "sql/classify.h"

#include "base/list.h"
#include "sql/effects.h"
#include "sql/split.h"

static const struct {
	enum sql_kind kind;
	const char *first_words;
} kinds[] = {
	{SQL_KIND_SELECT, "select values table with ("},
	{SQL_KIND_INSERT, "insert"},
	{SQL_KIND_UPDATE, "update"},
	{SQL_KIND_DELETE, "delete"},
	{SQL_KIND_MERGE, "merge"},
	{SQL_KIND_CALL, "call"},
	{SQL_KIND_DO, "do"},
	{SQL_KIND_SET, "set reset"},
	{SQL_KIND_SHOW, "show"},
	{SQL_KIND_BEGIN, "begin start"},
	{SQL_KIND_COMMIT, "commit end"},
	{SQL_KIND_ROLLBACK, "rollback abort"},
	{SQL_KIND_SAVEPOINT, "savepoint"},
	{SQL_KIND_RELEASE, "release"},
	{SQL_KIND_COPY, "copy"},
	{SQL_KIND_PREPARE, "prepare"},
	{SQL_KIND_EXECUTE, "execute"},
	{SQL_KIND_DEALLOCATE, "deallocate"},
	{SQL_KIND_DISCARD, "discard"},
	{SQL_KIND_CURSOR, "declare fetch move close"},
	{SQL_KIND_EXPLAIN, "explain"},
	{SQL_KIND_DDL, "create alter drop grant revoke import reassign comment security"},
};

/* Words that stand before a parenthesis and cannot name a function. */
static const char syntax_words[] =
	"select from where and or not in any some all exists as on using values having when then else case between "
	"union intersect except distinct lateral array row cast limit offset group to coalesce nullif greatest least "
	"extract substring trim position overlay normalize grouping numeric decimal dec varchar char character bit "
	"float time timestamp interval current_time current_timestamp localtime localtimestamp "
	/* These could name a function, but only a perverse one. */
	"join like ilike by over filter materialized varying rollup cube sets zone timestamptz";

static const char pure_functions[] =
	"count sum min max avg bool_and bool_or every array_agg string_agg json_agg jsonb_agg json_object_agg "
	"jsonb_object_agg stddev stddev_pop stddev_samp variance var_pop var_samp percentile_cont percentile_disc "
	"row_number rank dense_rank ntile lag lead first_value last_value nth_value "
	"abs ceil ceiling floor round trunc mod div power sqrt exp ln log sign width_bucket "
	"lower upper initcap length char_length octet_length concat concat_ws format left right lpad rpad btrim ltrim "
	"rtrim substr strpos replace reverse split_part translate starts_with ascii chr md5 sha256 encode decode "
	"regexp_match regexp_replace string_to_array array_to_string quote_ident quote_literal "
	"to_char to_date to_number to_timestamp date date_part date_trunc age make_date make_interval timezone now "
	"array_length array_position array_append array_cat array_remove cardinality unnest "
	"to_json to_jsonb row_to_json json_build_object jsonb_build_object json_build_array jsonb_build_array "
	"json_typeof jsonb_typeof json_array_length jsonb_array_length json_extract_path jsonb_extract_path "
	"json_extract_path_text jsonb_extract_path_text json_array_elements jsonb_array_elements jsonb_each jsonb_set "
	"to_tsvector to_tsquery plainto_tsquery websearch_to_tsquery ts_rank version current_database current_schema";

/* One statement being read. */
struct walk {
	struct sql_lexer lexer;
	struct sql_token token;
	struct sql_token before[3]; /* nearest first */
	struct sql_split split;
	enum sql_kind kind;
	bool in_with; /* the main statement has yet to start */
	bool may_be_ddl, may_have_effect;
};

static enum sql_kind kind_of_word(struct sql_token word)
{
	for (size_t i = 0; i < lengthof(kinds); i++)
		if (sql_token_in(word, kinds[i].first_words))
			return kinds[i].kind;
	return SQL_KIND_OTHER;
}

static void start_statement(struct walk *w)
{
	struct sql_lexer ahead = w->lexer;

	w->kind = kind_of_word(w->token);
	w->in_with = sql_token_is(w->token, "with");
	if (w->kind != SQL_KIND_COMMIT && w->kind != SQL_KIND_ROLLBACK && w->kind != SQL_KIND_PREPARE)
		return;

	struct sql_token second = sql_next(&ahead), third = sql_next(&ahead);
	if (w->kind == SQL_KIND_COMMIT)
		w->may_be_ddl = sql_token_is(second, "prepared");
	else if (w->kind == SQL_KIND_ROLLBACK && (sql_token_is(second, "to") || sql_token_is(third, "to")))
		w->kind = SQL_KIND_ROLLBACK_TO;
	else if (w->kind == SQL_KIND_PREPARE && sql_token_is(second, "transaction") && sql_is_string(third.kind))
		w->kind = SQL_KIND_COMMIT;
}

/* Whether the parenthesis at hand may open a call of anything but a pure built-in. */
static bool opens_unknown_call(const struct walk *w)
{
	struct sql_token name = w->before[0];

	if (name.kind != SQL_WORD && name.kind != SQL_QUOTED_NAME)
		return false;
	if (sql_token_is(w->before[1], "."))
		return !sql_token_is(w->before[2], "pg_catalog") || !sql_token_in(name, pure_functions);
	if (sql_token_in(w->before[1], "as :: with recursive"))
		return false; /* a list of column names, or a type's modifiers */
	return !sql_token_in(name, syntax_words) && !sql_token_in(name, pure_functions);
}

/* A quick test that rules out most words: each that read_word looks for has from 3 to 6 letters and starts so. */
static bool may_matter(struct sql_token word)
{
	return word.len >= 3 && word.len <= 6 && strchr("cdimstuv", sql_fold(word.text[0]));
}

static void read_word(struct walk *w)
{
	struct sql_token word = w->token, before = w->before[0];

	if (w->kind == SQL_KIND_DDL || !may_matter(word))
		return;
	if (sql_token_in(before, ". as"))
		return; /* after those it is a name, whatever it looks like */
	if (w->in_with && !w->split.depth && !sql_token_in(before, "with recursive , by set using") &&
	    sql_token_in(word, "select values table insert update delete merge")) {
		w->kind = kind_of_word(word);
		w->in_with = false;
	}
	if (sql_token_in(word, "insert update delete merge into") ||
	    (sql_token_is(word, "share") && sql_token_in(before, "for key")))
		w->may_have_effect = true;
	if (sql_token_is(word, "into") && !sql_token_in(before, "insert merge")) {
		w->may_be_ddl = true;
		w->kind = w->kind == SQL_KIND_SELECT ? SQL_KIND_DDL : w->kind;
	}
	if (w->kind == SQL_KIND_EXPLAIN && sql_token_is(word, "create"))
		w->may_be_ddl = true;
}

/* Whether the name at hand may call a function with session effects without looking like it: a view does, x.f means
 * f(x), and escapes can spell any name. */
static bool may_hide_call(const struct walk *w)
{
	char name[SQL_NAME_SIZE];
	struct sql_effect effect;

	if (w->token.kind == SQL_QUOTED_NAME && w->token.text[0] != '"')
		return true;
	if (sql_token_names(w->token, "pg_prepared_statements"))
		return true;
	return sql_token_is(w->before[0], ".") && sql_token_name(w->token, w->lexer.dialect, name) &&
	       sql_function_effect(name, &effect);
}

static void read_token(struct walk *w)
{
	w->may_have_effect = w->may_have_effect || may_hide_call(w);
	if (w->token.kind == SQL_WORD)
		read_word(w);
	else if (w->token.kind == SQL_INVALID)
		w->may_have_effect = true;
	else if (sql_token_is(w->token, "("))
		w->may_have_effect = w->may_have_effect || w->kind != SQL_KIND_SELECT || opens_unknown_call(w);
}

/* Reads from the statement's first token to its semicolon. */
static void read_statement(struct walk *w)
{
	start_statement(w);
	while (w->token.kind != SQL_END && !sql_split_ends(&w->split, w->token)) {
		read_token(w);
		w->before[2] = w->before[1];
		w->before[1] = w->before[0];
		w->before[0] = w->token;
		w->token = sql_next(&w->lexer);
	}
}

struct sql_class sql_classify(const char *text, size_t len, struct sql_dialect dialect, bool whole)
{
	struct sql_lexer lexer = sql_lexer_start(text, len, dialect);
	struct sql_class class = {0};

	for (struct sql_token first; (first = sql_next(&lexer)).kind != SQL_END;) {
		if (sql_token_is(first, ";"))
			continue;

		struct walk w = {.lexer = lexer, .token = first};
		read_statement(&w);
		lexer = w.lexer;
		if (!class.statements++)
			class.kind = w.kind;
		class.may_be_ddl |= w.may_be_ddl || w.kind == SQL_KIND_DDL || w.kind == SQL_KIND_DO;
		class.read_only = whole && class.statements == 1 && w.kind == SQL_KIND_SELECT && !w.may_have_effect;
	}
	return class;
}
