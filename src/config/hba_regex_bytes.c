/* The program never sets a locale, so <ctype.h> classifies ASCII only, as PostgreSQL does at login. */
#include "config/hba_regex_bytes.h"

#include "base/list.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

enum { CHARACTER_MAX = 0x7ffffffe, DIGITS_MAX = 255, A_CLASS = -1 };

void regex_mistake(struct regex_reader *reader, const char *what)
{
	if (!reader->mistake && !reader->obstacle)
		reader->mistake = what;
	reader->at = "";
}

void regex_obstacle(struct regex_reader *reader, const char *what)
{
	if (!reader->mistake && !reader->obstacle)
		reader->obstacle = what;
	reader->at = "";
}

bool regex_take(struct regex_reader *reader, const char *text)
{
	size_t length = strlen(text);

	if (strncmp(reader->at, text, length) != 0)
		return false;
	reader->at += length;
	return true;
}

static int is_word(int byte)
{
	return isalnum(byte) || byte == '_';
}

static int is_control(int byte)
{
	return byte < 0x20 || (byte >= 0x7f && byte <= 0x9f);
}

static void add_class(struct byte_set *set, int (*belongs)(int), bool complement)
{
	for (int byte = 0; byte <= UCHAR_MAX; byte++)
		set->has[byte] |= !belongs(byte) == complement;
}

static void add_range(struct byte_set *set, long first, long last)
{
	for (long byte = first; byte >= 0 && byte <= last && byte <= UCHAR_MAX; byte++)
		set->has[byte] = true;
}

static long read_number(struct regex_reader *reader, int base, int fewest, int most)
{
	long value = 0;
	int count = 0;

	for (; count < most && isxdigit((unsigned char)*reader->at); count++, reader->at++) {
		long digit = strtol((char[]){*reader->at, '\0'}, NULL, 16);

		if (digit >= base || (base == 8 && value * base > UCHAR_MAX))
			break;
		value = value * base + digit;
		if (value > CHARACTER_MAX) {
			regex_obstacle(reader, "a number this large in an escape");
			return 0;
		}
	}
	if (count < fewest)
		regex_mistake(reader, "invalid escape \\ sequence");
	return value;
}

/* Several digits are a character in octal, unless there is a group of that number. */
unsigned regex_read_back_reference(struct regex_reader *reader)
{
	const char *start = reader->at;

	if (*start != '\\' || start[1] < '1' || start[1] > '9')
		return 0;
	reader->at++;

	long number = read_number(reader, 10, 1, DIGITS_MAX);
	if (number <= 9 || number <= reader->groups)
		return (unsigned)number;
	reader->at = start;
	return 0;
}

/* The reader is at the backslash. Returns the character, or adds a class to the set and returns A_CLASS. */
static long read_escape(struct regex_reader *reader, struct byte_set *set)
{
	static const char letters[] = "abBefnrtv", meanings[] = "\a\b\\\033\f\n\r\t\v";

	if (regex_read_back_reference(reader) || !regex_take(reader, "\\") || !*reader->at) {
		regex_mistake(reader, "invalid escape \\ sequence");
		return 0;
	}
	if (isdigit((unsigned char)*reader->at))
		return read_number(reader, 8, 1, 3);

	int letter = (unsigned char)*reader->at++;
	if (!isalpha(letter))
		return letter;
	if (strchr(letters, letter))
		return meanings[strchr(letters, letter) - letters];
	if (strchr("dswDSW", letter)) {
		add_class(set,
		          strchr("dD", letter)   ? isdigit
		          : strchr("sS", letter) ? isspace
		                                 : is_word,
		          isupper(letter));
		return A_CLASS;
	}
	if (letter == 'c' && *reader->at)
		return *reader->at++ & 0x1f;
	if (letter == 'x')
		return read_number(reader, 16, 1, DIGITS_MAX);
	if (letter == 'u' || letter == 'U')
		return read_number(reader, 16, letter == 'u' ? 4 : 8, letter == 'u' ? 4 : 8);
	regex_mistake(reader, "invalid escape \\ sequence");
	return 0;
}

static void read_named_class(struct regex_reader *reader, struct byte_set *set)
{
	static const struct {
		const char *name;
		int (*belongs)(int);
	} classes[] = {{"alnum:]", isalnum},    {"alpha:]", isalpha},  {"ascii:]", isascii}, {"blank:]", isblank},
	               {"cntrl:]", is_control}, {"digit:]", isdigit},  {"graph:]", isgraph}, {"lower:]", islower},
	               {"print:]", isprint},    {"punct:]", ispunct},  {"space:]", isspace}, {"upper:]", isupper},
	               {"word:]", is_word},     {"xdigit:]", isxdigit}};

	for (size_t i = 0; i < lengthof(classes); i++) {
		if (regex_take(reader, classes[i].name)) {
			add_class(set, classes[i].belongs, false);
			return;
		}
	}
	regex_mistake(reader, "invalid character class");
}

static long read_collating_element(struct regex_reader *reader, const char *closing)
{
	const char *end = strstr(reader->at, closing);
	long character = (unsigned char)*reader->at;

	if (!end || end == reader->at)
		regex_mistake(reader, "invalid collating element");
	else if (end > reader->at + 1)
		regex_obstacle(reader, "a character given by its name");
	else
		reader->at = end + strlen(closing);
	return character;
}

/* One element of a bracket expression, or one end of a range. Returns what read_escape does. */
static long read_element(struct regex_reader *reader, struct byte_set *set)
{
	if (regex_take(reader, "[."))
		return read_collating_element(reader, ".]");
	if (regex_take(reader, "[:"))
		read_named_class(reader, set);
	else if (regex_take(reader, "[="))
		set->has[read_collating_element(reader, "=]")] = true;
	else if (*reader->at == '\\')
		return read_escape(reader, set);
	else if (*reader->at)
		return (unsigned char)*reader->at++;
	return A_CLASS;
}

static bool at_range_sign(const struct regex_reader *reader)
{
	return reader->at[0] == '-' && reader->at[1] != ']';
}

/* The first element may be a ] or a -. */
static void read_brackets(struct regex_reader *reader, struct byte_set *set)
{
	do {
		long first = read_element(reader, set), last = first;

		if (first != A_CLASS && at_range_sign(reader)) {
			reader->at++;
			last = read_element(reader, set);
		}
		if (last < first || at_range_sign(reader))
			regex_mistake(reader, "invalid character range");
		add_range(set, first, last);
	} while (*reader->at && *reader->at != ']');
	if (!regex_take(reader, "]"))
		regex_mistake(reader, "brackets [] not balanced");
}

static void write_set(const struct regex_reader *reader, struct byte_set *set, bool negated, struct buf *out)
{
	for (int byte = 'a'; reader->ignore_case && byte <= 'z'; byte++)
		set->has[byte] = set->has[toupper(byte)] = set->has[byte] || set->has[toupper(byte)];
	set->has['\n'] |= negated && reader->stop_at_newline;
	/* No name holds a zero byte, so that keeps the class from being empty and changes nothing. */
	buf_add_text(out, "[\\x00");
	for (int byte = 1; byte <= UCHAR_MAX; byte++) {
		int first = byte;

		while (byte <= UCHAR_MAX && set->has[byte] != negated)
			byte++;
		if (byte > first)
			buf_printf(out, "\\x%02x-\\x%02x", first, byte - 1);
	}
	buf_add_text(out, "]");
}

void regex_translate_literal(struct regex_reader *reader, struct buf *out)
{
	struct byte_set set = {0};

	set.has[(unsigned char)*reader->at++] = true;
	write_set(reader, &set, false, out);
}

void regex_translate_bytes(struct regex_reader *reader, struct buf *out)
{
	struct byte_set set = {0};
	bool negated = false;

	if (regex_take(reader, ".")) {
		negated = true;
	} else if (regex_take(reader, "[")) {
		negated = regex_take(reader, "^");
		read_brackets(reader, &set);
	} else {
		long character = read_element(reader, &set);

		add_range(&set, character, character);
	}
	write_set(reader, &set, negated, out);
}
