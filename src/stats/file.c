#include "stats/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY_SUFFIX ".tmp"

static bool add_suffix(char out[PATH_MAX], const char *path, const char *suffix)
{
	errno = ENAMETOOLONG;
	return snprintf(out, PATH_MAX, "%s%s", path, suffix) < PATH_MAX;
}

static bool write_durably(int fd, const struct buf *content)
{
	for (size_t done = 0; done < buf_len(content);) {
		ssize_t n = write(fd, buf_bytes(content) + done, buf_len(content) - done);

		if (n < 0 && errno != EINTR)
			return false;
		done += n > 0 ? (size_t)n : 0;
	}
	return fsync(fd) == 0;
}

static bool is_special(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

/* Removes the temporary file that a killed process may have left. Returns the directory, locked against other
 * processes that have the same stats_file, or -1; the caller closes it when it is done with the temporary file. */
static int claim_temporary(const char *temporary)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", temporary);

	int directory = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	while (flock(directory, LOCK_EX) != 0 && errno == EINTR)
		continue;
	unlink(temporary);
	return directory;
}

bool stats_file_write(const char *path, const struct buf *content, struct error *error)
{
	char temporary[PATH_MAX];

	if (is_special(path))
		return error_set(error, "could not write statistics file \"%s\": it is not a regular file", path);
	if (!add_suffix(temporary, path, TEMPORARY_SUFFIX))
		return error_set(error, "could not write statistics file \"%s\": %m", path);

	int directory = claim_temporary(temporary);
	int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	bool ok = fd >= 0 && write_durably(fd, content) && rename(temporary, path) == 0;

	if (!ok)
		error_set(error, "could not write statistics file \"%s\": %m", path);
	if (fd >= 0) {
		close(fd);
		if (!ok)
			unlink(temporary);
	}
	close(directory);
	return ok;
}

static bool read_all(int fd, struct buf *content)
{
	enum { CHUNK = 64 * 1024 };

	for (uint8_t *room; (room = buf_reserve(content, CHUNK));) {
		ssize_t n = read(fd, room, CHUNK);

		if (n == 0 || (n < 0 && errno != EINTR))
			return n == 0;
		content->tail += n > 0 ? (uint32_t)n : 0;
	}
	errno = ENOMEM;
	return false;
}

static bool set_aside(const char *path, const struct error *cause, struct error *error)
{
	char aside[PATH_MAX];

	if (!add_suffix(aside, path, ".damaged") || rename(path, aside) != 0)
		return error_set(error, "statistics file \"%s\" is damaged (%s) and could not be set aside: %m", path,
		                 cause->text);
	return error_set(error, "statistics file \"%s\" is damaged (%s) and was set aside as \"%s\"", path, cause->text,
	                 aside);
}

bool stats_file_read(struct query_table *table, const char *path, usec_t now, struct error *error)
{
	struct buf content = {0};
	struct error cause;
	char temporary[PATH_MAX];
	bool ok = true;

	if (is_special(path))
		return error_set(error, "could not read statistics file \"%s\": it is not a regular file", path);
	if (add_suffix(temporary, path, TEMPORARY_SUFFIX) && access(temporary, F_OK) == 0)
		close(claim_temporary(temporary));

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT || error_set(error, "could not open statistics file \"%s\": %m", path);
	if (!read_all(fd, &content))
		ok = error_set(error, "could not read statistics file \"%s\": %m", path);
	else if (!stats_file_decode(table, buf_bytes(&content), buf_len(&content), now, &cause))
		ok = set_aside(path, &cause, error);
	close(fd);
	buf_free(&content);
	return ok;
}
