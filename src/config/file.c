#include "config/file.h"

#include "base/buf.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

/* For one load, counting a file each time it is included. */
enum { FILES_MAX = 10000, MEGABYTES_MAX = 64, BYTES_MAX = MEGABYTES_MAX << 20, READ_BYTES = 4096 };
enum { PIPE_SILENCE_MSEC = 2000 };

static const char byte_order_mark[] = "\xEF\xBB\xBF";

/* Stops once past the limit. Returns 0 or an errno value. */
static int read_all(int fd, struct buf *content, size_t limit)
{
	struct stat status;

	/* With room for all of it, no unwiped copy of a secret is left behind by growing. */
	if (fstat(fd, &status) == 0 && status.st_size > 0)
		buf_reserve(content, MIN((size_t)status.st_size, limit) + READ_BYTES);
	while (buf_len(content) <= limit) {
		uint8_t *room = buf_reserve(content, READ_BYTES);
		if (!room)
			return ENOMEM;
		ssize_t got = read(fd, room, READ_BYTES);
		if (got == 0)
			break;
		if (got > 0)
			content->tail += (uint32_t)got;
		else if (errno != EAGAIN && errno != EINTR)
			return errno;
		else if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PIPE_SILENCE_MSEC) == 0)
			return ETIME;
	}
	return 0;
}

static int fetch(const struct config_source *source, const char *path, struct buf *content, size_t limit)
{
	if (source->read_file) {
		size_t size = 0;
		const void *bytes = source->read_file(path, &size);

		if (!bytes)
			return ENOENT;
		buf_add(content, bytes, size);
		return 0;
	}
	/* A FIFO with no writer, or a silent one, must not hang a reload. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0)
		return errno;
	int cause = read_all(fd, content, limit);
	close(fd);
	return cause;
}

bool file_status(const struct draft *draft, const char *path, struct stat *status)
{
	const struct config_source *source = &draft->store->source;

	if (!source->read_file)
		return stat(path, status) == 0;
	*status = (struct stat){.st_mode = S_IFREG | S_IRUSR};
	errno = ENOENT;
	return source->read_file(path, &(size_t){0}) != NULL;
}

/* Returns the text, which lives in `content`, or NULL. */
static char *load(struct draft *draft, const char *path, struct buf *content)
{
	size_t limit = BYTES_MAX - draft->bytes_read;
	int cause = fetch(&draft->store->source, path, content, limit);
	char *text = buf_string(content) ? (char *)buf_bytes(content) : NULL;

	if (cause || !text) {
		error_set(draft->error, "could not read file \"%s\": %s", path, strerror(cause ? cause : ENOMEM));
	} else if (buf_len(content) > limit) {
		error_set(draft->error, "%s: the configuration files exceed %d MB", path, MEGABYTES_MAX);
	} else if (++draft->files_read > FILES_MAX) {
		error_set(draft->error, "%s: the configuration has more than %d files", path, FILES_MAX);
	} else if (strlen(text) < buf_len(content)) {
		unsigned line = 1;

		for (const char *p = text; *p; p++)
			line += *p == '\n';
		error_set(draft->error, "%s:%u: zero byte in the text; if the file is UTF-16, save it as UTF-8", path,
		          line);
	} else {
		draft->bytes_read += buf_len(content);
		return text;
	}
	return NULL;
}

static void discard(struct buf *content)
{
	if (content->data)
		explicit_bzero(content->data, content->tail);
	buf_free(content);
}

static char *skip_mark(char *text)
{
	size_t length = sizeof(byte_order_mark) - 1;

	return strncmp(text, byte_order_mark, length) == 0 ? text + length : text;
}

char *trim_blanks(char *text)
{
	text = skip_blanks(text);
	for (size_t length = strlen(text); length > 0 && strchr(BLANKS, text[length - 1]); length--)
		text[length - 1] = '\0';
	return text;
}

/* Text that is pasted from a web page has no-break spaces for blanks. In quotes they are meant. */
static char *mend_blanks(char *line)
{
	char *out = line;
	char quote = 0;

	for (const char *in = line; *in; in++) {
		bool no_break = !quote && strncmp(in, "\xC2\xA0", 2) == 0;

		if (*in == quote)
			quote = 0;
		else if (!quote && (*in == '"' || *in == '\''))
			quote = *in;
		*out++ = (char)(no_break ? ' ' : *in);
		in += no_break;
	}
	*out = '\0';
	return line;
}

/* Adds the number of lines that it has passed to *count. */
static char *take_line(char **cursor, bool continuable, unsigned *count)
{
	char *line = *cursor, *end = line;

	for (bool more = true; more; ++*count) {
		size_t length = strcspn(*cursor, "\r\n");

		more = continuable && length && (*cursor)[length - 1] == '\\';
		memmove(end, *cursor, length);
		end += length - more;
		*cursor += length + strspn(*cursor + length, "\r");
		*cursor += **cursor == '\n';
	}
	*end = '\0';
	return trim_blanks(mend_blanks(skip_mark(line))); /* a mark on any line, since files get concatenated */
}

static bool each_line(struct draft *draft, const char *path, bool continuable, file_line_handler *handler,
                      void *context)
{
	struct buf content = {0};
	char *cursor = load(draft, path, &content);
	bool ok = cursor != NULL;

	for (unsigned number = 1; ok && *cursor;) {
		struct file_line line = {path, number, NULL};

		line.text = take_line(&cursor, continuable, &number);
		if (*line.text && *line.text != '#' && *line.text != ';')
			ok = handler(draft, &line, context) || draft_fail_in(draft, "%s:%u", path, line.number);
	}
	discard(&content);
	return ok;
}

bool file_each_line(struct draft *draft, const char *path, file_line_handler *handler, void *context)
{
	return each_line(draft, path, false, handler, context);
}

bool file_each_continued_line(struct draft *draft, const char *path, file_line_handler *handler, void *context)
{
	return each_line(draft, path, true, handler, context);
}

bool file_read_value(struct draft *draft, const char *path, const char **value)
{
	struct buf content = {0};
	char *text = load(draft, path, &content);
	bool ok = text != NULL;

	if (ok) {
		for (size_t length = strlen(text); length > 0 && strchr("\r\n", text[length - 1]); length--)
			text[length - 1] = '\0';
		*value = arena_copy(draft->store->own, skip_mark(text));
		ok = *value || draft_out_of_memory(draft);
	}
	discard(&content);
	return ok;
}

char *take_quoted(char **cursor)
{
	char *text = *cursor;
	char quote = *text;
	char *out = text;

	for (char *in = text + 1; *in; in++) {
		if (*in == quote && *++in != quote) {
			*out = '\0';
			*cursor = in;
			return text;
		}
		*out++ = *in;
	}
	return NULL;
}
