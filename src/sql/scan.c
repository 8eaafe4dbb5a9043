#include "sql/scan.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

static const uint8_t hole_for[SQL_INVALID + 1] = {
	[SQL_INTEGER] = SQL_HOLE_INTEGER,       [SQL_NUMBER] = SQL_HOLE_NUMBER,
	[SQL_STRING] = SQL_HOLE_STRING,         [SQL_ESCAPE_STRING] = SQL_HOLE_STRING,
	[SQL_UNICODE_STRING] = SQL_HOLE_STRING, [SQL_DOLLAR_STRING] = SQL_HOLE_STRING,
	[SQL_BIT_STRING] = SQL_HOLE_BITS,       [SQL_COMMENT] = SQL_HOLE_COMMENT,
	[SQL_INVALID] = SQL_HOLE_INVALID,
};

/* A scan in progress. Text before `copied` is in the shape. */
struct pass {
	struct sql_scan *scan;
	const char *text, *copied;
	struct sql_lexer lexer;
};

static struct pass pass_begin(struct sql_scan *scan, const char *text, size_t len, struct sql_dialect dialect)
{
	scan->shape_len = scan->holes = 0;
	scan->trailing_comment = (struct sql_span){0};
	scan->truncated = scan->invalid = false;
	return (struct pass){scan, text, text, sql_lexer_start(text, len, dialect)};
}

/* How much more text fits. Two bytes are kept back for a hole. */
static ptrdiff_t room(const struct pass *pass)
{
	return SQL_SHAPE_MAX - 2 - (ptrdiff_t)pass->scan->shape_len;
}

static inline bool copy_until(struct pass *pass, const char *until)
{
	struct sql_scan *scan = pass->scan;
	ptrdiff_t len = until - pass->copied;

	if (len > room(pass)) {
		scan->truncated = true;
		len = room(pass);
	}
	if (len > 0) {
		memcpy(scan->shape + scan->shape_len, pass->copied, (size_t)len);
		scan->shape_len += (uint32_t)len;
	}
	return !scan->truncated;
}

/* Takes the lexer's next token. False at the end of the text or of the room for its shape. */
static inline bool take_token(struct pass *pass)
{
	struct sql_scan *scan = pass->scan;
	struct sql_token token = sql_next_or_comment(&pass->lexer);

	if (!hole_for[token.kind])
		return token.kind != SQL_END && token.text - pass->copied <= room(pass);
	if (!copy_until(pass, token.text))
		return false;

	struct sql_span span = {(uint32_t)(token.text - pass->text), (uint32_t)token.len, token.kind};
	scan->shape[scan->shape_len++] = 0;
	scan->shape[scan->shape_len++] = hole_for[token.kind];
	if (scan->holes < SQL_SPANS_MAX)
		scan->spans[scan->holes] = span;
	scan->holes++;
	if (token.kind == SQL_COMMENT)
		scan->trailing_comment = span;
	scan->invalid = token.kind == SQL_INVALID;
	pass->copied = pass->lexer.pos;
	return true;
}

static inline void pass_end(struct pass *pass)
{
	struct sql_scan *scan = pass->scan;
	const char *end = pass->lexer.end;

	if (!scan->truncated && pass->copied < end)
		copy_until(pass, end);
	if (!scan->trailing_comment.len)
		return;

	const char *pos = pass->text + scan->trailing_comment.start + scan->trailing_comment.len;
	while (!scan->truncated && pos < end && (sql_is_space(*pos) || *pos == ';'))
		pos++;
	if (pos < end)
		scan->trailing_comment = (struct sql_span){0};
}

void sql_scan_portable(struct sql_scan *scan, const char *text, size_t len, struct sql_dialect dialect)
{
	struct pass pass = pass_begin(scan, text, len, dialect);

	pass.lexer.portable = true;
	while (take_token(&pass))
		continue;
	pass_end(&pass);
}

#ifdef __SSE2__
/* The vector path never looks at most tokens. It finds the stops, that is, the bytes at which a hole or a quoted
 * name may be recognised, and runs the lexer only there. Between the lexer's position and the next stop there are
 * only spaces, punctuation, operators and words. */
enum { BLOCK = 16 };

static __m128i equals(__m128i block, char c)
{
	return _mm_cmpeq_epi8(block, _mm_set1_epi8(c));
}

/* One bit for each stop among the 16 bytes from pos, in a text of at least 16 bytes. */
static unsigned stops_at(const char *pos, const char *end)
{
	ptrdiff_t overhang = end - pos < BLOCK ? BLOCK - (end - pos) : 0;
	__m128i block = _mm_loadu_si128((const void *)(pos - overhang));
	/* The slash comes just before the digits. Adding moves those eleven to the lowest signed values. */
	__m128i stops = _mm_cmplt_epi8(_mm_add_epi8(block, _mm_set1_epi8(0x80 - '/')), _mm_set1_epi8(-0x80 + 11));

	stops = _mm_or_si128(stops, _mm_or_si128(equals(block, '\''), equals(block, '"')));
	stops = _mm_or_si128(stops, _mm_or_si128(equals(block, '$'), equals(block, '-')));
	stops = _mm_or_si128(stops, equals(block, '\0'));
	return (unsigned)_mm_movemask_epi8(stops) >> overhang;
}

static bool follows_word(const char *pos, const char *floor)
{
	return pos > floor && sql_continues_word(pos[-1]);
}

static const char *string_start(const char *quote, const char *floor)
{
	if (quote == floor)
		return quote;

	char before = sql_fold(quote[-1]);
	if ((before == 'e' || before == 'b' || before == 'x') && !follows_word(quote - 1, floor))
		return quote - 1;
	if (before == '&' && quote - floor >= 2 && sql_fold(quote[-2]) == 'u' && !follows_word(quote - 2, floor))
		return quote - 2;
	return quote;
}

/* Dots pair up into ".." from the left, so only an odd one belongs to the number. */
static const char *number_start(const char *digit, const char *floor)
{
	const char *dots = digit;

	while (dots > floor && dots[-1] == '.')
		dots--;
	return digit - ((digit - dots) & 1);
}

/* Where the token of this stop starts, or NULL if the stop is inside a word or operator. */
static const char *token_start(const char *stop, const struct sql_lexer *lexer)
{
	switch (*stop) {
	case '\0':
		return stop;
	case '"':
	case '\'':
		return string_start(stop, lexer->pos);
	case '-':
	case '/':
		return lexer->end - stop > 1 && stop[1] == (*stop == '-' ? '-' : '*') ? stop : NULL;
	default:
		if (follows_word(stop, lexer->pos))
			return NULL;
		return *stop == '$' ? stop : number_start(stop, lexer->pos);
	}
}

/* Moves the lexer to the next token that it must read. False if there is none that fits the shape. */
static bool seek(struct pass *pass)
{
	struct sql_lexer *lexer = &pass->lexer;
	ptrdiff_t len = lexer->end - pass->copied, reach = room(pass) + 3; /* a string's prefix may fit */

	for (ptrdiff_t at = lexer->pos - pass->copied; at < len && at < reach; at += BLOCK) {
		const char *block = pass->copied + at;

		for (unsigned stops = stops_at(block, lexer->end); stops; stops &= stops - 1) {
			const char *start = token_start(block + __builtin_ctz(stops), lexer);

			if (start) {
				lexer->pos = start;
				return true;
			}
		}
	}
	return false;
}
#endif

void sql_scan(struct sql_scan *scan, const char *text, size_t len, struct sql_dialect dialect)
{
#ifdef __SSE2__
	if (len >= BLOCK && !sql_has_ascii_trail_bytes(dialect)) {
		struct pass pass = pass_begin(scan, text, len, dialect);

		while (seek(&pass) && take_token(&pass))
			continue;
		pass_end(&pass);
		return;
	}
#endif
	sql_scan_portable(scan, text, len, dialect);
}

bool sql_scan_reads_clock(const struct sql_scan *scan, const char *text)
{
	if (scan->truncated || scan->invalid || scan->holes > SQL_SPANS_MAX)
		return true;
	for (uint32_t i = 0; i < scan->holes; i++)
		if (sql_token_reads_clock(sql_span_token(text, scan->spans[i])))
			return true;
	return false;
}
