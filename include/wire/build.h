/* build.h: appends protocol messages to a buf. The buf's `failed` flag reports any failure. */
#pragma once

#include "base/buf.h"
#include "wire/reader.h"

#include <arpa/inet.h>

static inline void store_u32(uint8_t *at, uint32_t value)
{
	value = htonl(value);
	memcpy(at, &value, sizeof value);
}

static inline void put_u8(struct buf *out, uint8_t value)
{
	buf_add(out, &value, 1);
}

static inline void put_u16(struct buf *out, uint16_t value)
{
	buf_add(out, (uint8_t[]){(uint8_t)(value >> 8), (uint8_t)value}, 2);
}

static inline void put_u32(struct buf *out, uint32_t value)
{
	buf_add(out, &(uint32_t){htonl(value)}, sizeof value);
}

static inline void put_u64(struct buf *out, uint64_t value)
{
	put_u32(out, (uint32_t)(value >> 32));
	put_u32(out, (uint32_t)value);
}

/* Appends a length and so many bytes, as read_column reads them. */
static inline void put_counted(struct buf *out, const void *bytes, size_t len)
{
	put_u32(out, (uint32_t)len);
	buf_add(out, bytes, len);
}

/* Appends the text and its terminator. */
static inline void put_string(struct buf *out, const char *text)
{
	buf_add(out, text, strlen(text) + 1);
}

/* Starts a message and returns the mark that message_end needs. Type 0 starts an untyped startup packet. */
size_t message_begin(struct buf *out, uint8_t type);
void message_end(struct buf *out, size_t mark);

/* A message with no body: Sync, Flush, Terminate, ParseComplete and the like. */
void build_empty(struct buf *out, uint8_t type);
/* A message whose body is one string: Query, CommandComplete, PasswordMessage. */
void build_text(struct buf *out, uint8_t type, const char *text);
/* Describe ('D') or Close ('C') of a statement ('S') or portal ('P'). */
void build_target(struct buf *out, uint8_t type, uint8_t kind, const char *name);
void build_ready(struct buf *out, uint8_t status);
void build_parameter(struct buf *out, const char *name, const char *value);
/* An ErrorResponse, or a NoticeResponse unless the severity is ERROR or FATAL, with the fields S, V, C and M. */
void build_error(struct buf *out, const char *severity, const char *sqlstate, const char *text);
/* The same with a D field, unless `detail` is NULL. */
void build_detailed_error(struct buf *out, const char *severity, const char *sqlstate, const char *text,
                          const char *detail);
/* Appends a copy of an ErrorResponse or NoticeResponse. `edit` sees each field, and either returns false to keep it or
 * appends whole fields, perhaps none, in its place. */
void build_edited_error(struct buf *out, const struct message *error,
                        bool (*edit)(struct buf *out, uint8_t code, const char *value, const void *context),
                        const void *context);
/* Appends `text` as an SQL string constant that reads the same under any standard_conforming_strings.
 * The connection's encoding must be one in which no trailing byte is a backslash. */
void put_sql_literal(struct buf *out, const char *text);
