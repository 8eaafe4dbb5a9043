/* file.h: the statistics file, which carries a query table over a restart. doc/statistics.md gives the format.
 * Threads: any; the two that take a path block. */
#pragma once

#include "base/error.h"
#include "stats/table.h"

enum { STATS_FILE_VERSION = 1 };

/* Appends the whole file. The buf's `failed` flag reports any failure. */
void stats_file_encode(const struct query_table *table, struct buf *out);
/* Fills an empty table, within its limit. On failure the table is empty again. */
bool stats_file_decode(struct query_table *table, const uint8_t *bytes, size_t len, usec_t now, struct error *error);
/* Adds to any table. After a failure, some rows may have been added. */
bool stats_file_merge(struct query_table *table, const uint8_t *bytes, size_t len, usec_t now, struct error *error);

/* Replaces the file in one step, so that a crash leaves either the old one or the new. */
bool stats_file_write(const char *path, const struct buf *content, struct error *error);
/* A missing file is an empty table. One that cannot be decoded is renamed to PATH.damaged, and the error says so. */
bool stats_file_read(struct query_table *table, const char *path, usec_t now, struct error *error);
