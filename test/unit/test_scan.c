#include "base/list.h"
#include "scan_checks.h"
#include "sql/classify.h"

#include <pg_query.h>
#include <pg_query/pg_query.pb-c.h>
#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

static struct sql_scan scan;
static unsigned short seed[3];

static size_t below(size_t limit)
{
	return limit ? (size_t)nrand48(seed) % limit : 0;
}

/* One of the entries of a list that has a tilde after each. */
static void add_one_of(struct buf *sql, const char *list)
{
	size_t entries = 0;

	for (const char *pos = list; (pos = strchr(pos, '~')); pos++)
		entries++;
	for (size_t skip = below(entries); skip; skip--)
		list = strchr(list, '~') + 1;
	buf_add(sql, list, strcspn(list, "~"));
}

/* Of any length up to a few vector blocks, so that each mark falls on each place in a block. */
static void add_enclosed(struct buf *sql, const char *open, const char *marks, const char *close)
{
	buf_add_text(sql, open);
	for (size_t parts = below(4); parts; parts--) {
		for (size_t n = below(40); n; n--)
			buf_add(sql, &"ab 1"[below(4)], 1);
		add_one_of(sql, marks);
	}
	buf_add_text(sql, close);
}

static void add_token(struct buf *sql)
{
	static const char *const enclosed[][3] = {
		{"'", "''~\\~\"~--~/*~$$~\n~\xc3\xa9~'\n'~' \r\n\t'~", "'"},
		{"E'", "''~\\\\~\\'~\\n~\\x41~\\101~\\u00e9~'\n'~", "'"},
		{"U&'", "''~\\0041~\\\\~'\n'~", "'"},
		{"x'", "'\n'~f~", "'"},
		{"\"", "\"\"~'~\\~--~5~\xc3\xa9~", "\""},
		{"u&\"", "\"\"~\\0041~", "\""},
		{"$$", "$ ~'~$a$ ~\\~", "$$"},
		{"$t_1$", "$$~$t_$~$t_1~$T_1$~'~", "$t_1$"},
		{"/*", "/* x */~'~--~* ~/ ~**~/*/ */~\n~", "*/"},
		{"--", "'~/*~\"~-~", "\n"},
	};
	static const char *const plain[] = {
		"select~FROM~a~t1~a$1~a$$~_x~e~E~b~x~n~u~U~\xc3\xa9t\xc3\xa9~a_rather_long_name_of_a_column~",
		"0~1~42~007~2147483647~2147483648~99999999999999999999~1.~.5~1.5~1e5~1.5E-3~1e+2~ 0x1F ~ 1_000 ~",
		"+~-~*~/~<~>~=~<=~<>~!=~=>~||~@~#~%~^~&~?~`~->>~+-~",
		"(~)~[~]~,~;~.~..~:~::~:=~$1~$23~",
	};
	size_t choice = below(3 * lengthof(enclosed));

	if (choice < lengthof(enclosed))
		add_enclosed(sql, enclosed[choice][0], enclosed[choice][1], enclosed[choice][2]);
	else
		add_one_of(sql, plain[choice % lengthof(plain)]);
}

/* Tokens often touch, so that they run together into others, and some texts are cut short. */
static const char *generate(struct buf *sql, size_t tokens)
{
	buf_clear(sql);
	while (tokens--) {
		add_token(sql);
		add_one_of(sql, "~~ ~ ~ ~\n~\t~\r\n  ~\f~");
	}
	if (!below(10))
		sql->tail -= (uint32_t)below(buf_len(sql));
	return buf_string(sql);
}

static bool kinds_agree(struct sql_token ours, const PgQuery__ScanToken *theirs)
{
	switch (theirs->token) {
	case PG_QUERY__TOKEN__ICONST:
		return ours.kind == (strspn(ours.text, "0123456789") >= ours.len ? SQL_INTEGER : SQL_NUMBER);
	case PG_QUERY__TOKEN__FCONST:
		return ours.kind == SQL_NUMBER;
	case PG_QUERY__TOKEN__SCONST:
		return sql_is_string(ours.kind) && ours.kind != SQL_UNICODE_STRING;
	case PG_QUERY__TOKEN__USCONST:
		return ours.kind == SQL_UNICODE_STRING;
	case PG_QUERY__TOKEN__BCONST:
	case PG_QUERY__TOKEN__XCONST:
		return ours.kind == SQL_BIT_STRING;
	case PG_QUERY__TOKEN__PARAM:
		return ours.kind == SQL_PARAMETER;
	case PG_QUERY__TOKEN__SQL_COMMENT:
	case PG_QUERY__TOKEN__C_COMMENT:
		return ours.kind == SQL_COMMENT;
	case PG_QUERY__TOKEN__IDENT:
	case PG_QUERY__TOKEN__UIDENT:
		return ours.kind == (ours.text[ours.len - 1] == '"' ? SQL_QUOTED_NAME : SQL_WORD);
	default:
		return theirs->keyword_kind ? ours.kind == SQL_WORD
		                            : ours.kind == SQL_OPERATOR || ours.kind == SQL_PUNCTUATION;
	}
}

/* The library does not report where a U& string or name ends; the start of the next token bounds it instead. */
static bool bounds_agree(struct sql_token ours, const char *text, const PgQuery__ScanToken *theirs)
{
	bool unicode = theirs->token == PG_QUERY__TOKEN__USCONST || theirs->token == PG_QUERY__TOKEN__UIDENT;

	return ours.text == text + theirs->start && (unicode || ours.text + ours.len == text + theirs->end);
}

static void compare_tokens(const char *text, const PgQuery__ScanResult *theirs)
{
	struct sql_lexer lexer = sql_lexer_start(text, strlen(text), (struct sql_dialect){0});
	uint32_t holes = 0;

	for (size_t i = 0; i < theirs->n_tokens; i++) {
		struct sql_token ours = sql_next_or_comment(&lexer);
		struct sql_span span = {(uint32_t)(ours.text - text), (uint32_t)ours.len, ours.kind};

		if (!bounds_agree(ours, text, theirs->tokens[i]) || !kinds_agree(ours, theirs->tokens[i]))
			fail_msg("kind %d at %u+%u, but the library has %d at %d..%d, in: %s", ours.kind, span.start,
			         span.len, theirs->tokens[i]->token, theirs->tokens[i]->start, theirs->tokens[i]->end,
			         text);
		if (sql_is_literal(ours.kind) || ours.kind == SQL_COMMENT)
			assert_true(same_span(scan.spans[holes++], span));
	}
	assert_int_equal(sql_next_or_comment(&lexer).kind, SQL_END);
	assert_int_equal(scan.holes, holes);
}

/* Unlike the server, the library does not continue a string across a comment. */
static bool continues_across_comment(const char *text)
{
	for (const char *quote = text; (quote = strchr(quote, '\'')); quote++) {
		const char *next = sql_string_continuation(quote + 1, quote + strlen(quote));

		if (next && memchr(quote, '-', (size_t)(next - quote)))
			return true;
	}
	return false;
}

static void tokens_and_literal_bounds_are_the_librarys(void **state)
{
	enum { TEXTS = 30000 };
	unsigned compared = 0;
	unsigned unterminated = 0;
	struct buf sql = {0};

	(void)state;
	seed[0] = 1;
	for (unsigned i = 0; i < TEXTS; i++) {
		const char *text = generate(&sql, 1 + below(12));

		if (continues_across_comment(text))
			continue;

		PgQueryScanResult result = pg_query_scan(text);
		sql_scan(&scan, text, buf_len(&sql), (struct sql_dialect){0});
		if (!result.error) {
			PgQuery__ScanResult *theirs =
				pg_query__scan_result__unpack(NULL, result.pbuf.len, (const uint8_t *)result.pbuf.data);

			compare_tokens(text, theirs);
			pg_query__scan_result__free_unpacked(theirs, NULL);
			compared++;
		} else if (strstr(result.error->message, "unterminated") == result.error->message) {
			if (!scan.invalid)
				fail_msg("%s, but not to the scanner: %s", result.error->message, text);
			unterminated++;
		}
		pg_query_free_scan_result(result);
	}
	assert_in_range(compared, TEXTS / 2, TEXTS);
	assert_in_range(unterminated, TEXTS / 50, TEXTS);
	buf_free(&sql);
}

/* The copy has no byte to spare, so that a sanitizer sees a read past either end. */
static void check_both_paths(const struct buf *sql, struct sql_dialect dialect)
{
	char *text = malloc(buf_len(sql));

	assert_non_null(text);
	memcpy(text, buf_bytes(sql), buf_len(sql));

	const char *fault = scan_fault(&scan, text, buf_len(sql), dialect);
	free(text);
	if (fault)
		fail_msg("%s: %.*s", fault, (int)buf_len(sql), (const char *)buf_bytes(sql));
}

static void the_vector_and_portable_paths_agree(void **state)
{
	static const char noise[] = "'\"$-/*\\.&eux0\n\x95";
	struct buf sql = {0};

	(void)state;
	seed[0] = 2;
	for (unsigned i = 0; i < 50000; i++) {
		generate(&sql, 1 + below(20));
		for (size_t n = below(4); n; n--)
			buf_bytes(&sql)[below(buf_len(&sql))] = (uint8_t)noise[below(sizeof(noise))];
		check_both_paths(&sql, (struct sql_dialect){(uint8_t)below(SQL_ENCODING_SJIS + 1), below(2)});
	}
	buf_free(&sql);
}

static void both_paths_cut_a_long_shape_at_the_same_place(void **state)
{
	struct buf sql = {0};
	struct buf tail = {0};
	unsigned truncated = 0;

	(void)state;
	seed[0] = 3;
	for (unsigned i = 0; i < 500; i++) {
		size_t len = SQL_SHAPE_MAX - below(40);

		buf_clear(&sql);
		memset(buf_reserve(&sql, len), i % 2 ? ' ' : 'a', len);
		sql.tail += (uint32_t)len;
		buf_add_text(&sql, generate(&tail, 1 + below(12)));
		check_both_paths(&sql, (struct sql_dialect){0});
		truncated += scan.truncated;
	}
	assert_in_range(truncated, 100, 400);
	buf_free(&sql);
	buf_free(&tail);
}

static void assert_shape(const char *text, struct sql_dialect dialect, const char *expected)
{
	assert_null(scan_fault(&scan, text, strlen(text), dialect));
	for (uint32_t i = 0; i < scan.shape_len; i++)
		scan.shape[i] = scan.shape[i] ? scan.shape[i] : '?';
	scan.shape[scan.shape_len] = 0;
	assert_string_equal((const char *)scan.shape, expected);
}

static void what_the_library_cannot_check(void **state)
{
	(void)state;
	assert_shape("select 'a' -- it's\n  'b', U&'c' x", (struct sql_dialect){0}, "select ?s, ?s x");
	assert_shape("select 0x1F, 0o17, 0b1, 1_000.5, 1from t", (struct sql_dialect){0},
	             "select ?n, ?n, ?n, ?n, ?ifrom t");
	assert_shape("select 'a\\' b', 1", (struct sql_dialect){.backslash_escapes = true}, "select ?s, ?i");
	assert_shape("select 'a\\' b', 1", (struct sql_dialect){0}, "select ?s ?x");
	assert_shape("select E'\x95\\', 'b'", sql_dialect_of("SJIS", NULL), "select ?s, ?s");
	assert_shape("select E'\xb1\\', b'", sql_dialect_of("Shift_JIS", "on"), "select ?s");
	assert_shape("select \x81\x30\x81\x30 + 1", sql_dialect_of("gb18030", NULL), "select \x81\x30\x81\x30 + ?i");
}

static void only_plain_reads_are_read_only(void **state)
{
	static const char *const reads[] = {
		"select a from t where b in (1, 2);",
		"(select count(*), pg_catalog.lower(a) from t) union values (1, 'insert')",
		"with x (a) as (select 1::numeric(3)) table x",
		"select t.update as delete from t /* for update */",
	};
	static const char *const others[] = {
		"",
		"select 1; select 2",
		"select nextval('s')",
		"select mine.count(1)",
		"select \"lower\"(a)",
		"select * from f /* */ (1)",
		"select 1 into t",
		"select * from t for update",
		"select * from t for no key update",
		"select * from t for key share",
		"with x as (delete from t returning a) select * from x",
		"with x as (select 1) insert into t table x",
		"explain analyze select 1",
		"select 'open",
		"begin",
	};

	(void)state;
	for (size_t i = 0; i < lengthof(reads) + lengthof(others); i++) {
		const char *text = i < lengthof(reads) ? reads[i] : others[i - lengthof(reads)];

		if (sql_classify(text, strlen(text), (struct sql_dialect){0}, true).read_only != (i < lengthof(reads)))
			fail_msg("misjudged: %s", text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tokens_and_literal_bounds_are_the_librarys),
		cmocka_unit_test(the_vector_and_portable_paths_agree),
		cmocka_unit_test(both_paths_cut_a_long_shape_at_the_same_place),
		cmocka_unit_test(what_the_library_cannot_check),
		cmocka_unit_test(only_plain_reads_are_read_only),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
