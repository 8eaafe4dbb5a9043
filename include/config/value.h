/* value.h: what each kind of value accepts, and how it is printed. Every value that is not text is a number. */
#pragma once

#include "base/error.h"
#include "config/network.h"

#include <stddef.h>
#include <stdint.h>

enum { VALUE_TEXT_MAX = 32 };

enum value_form { FORM_TEXT, FORM_FLAG, FORM_INTEGER, FORM_SECONDS, FORM_WORD };

struct value_word {
	const char *word;
	int value;
};

struct value_kind {
	enum value_form form;
	int64_t min, max;               /* FORM_INTEGER */
	int base;                       /* FORM_INTEGER; 0 is C's notation */
	const struct value_word *words; /* FORM_WORD; ends with a NULL word */
	bool (*check)(const char *);    /* FORM_TEXT; optional */
	const char *syntax;             /* what `check` wants */
};

/* clang-format off */
#define VALUE_WORDS(...) {.form = FORM_WORD, .words = (const struct value_word[]){__VA_ARGS__, {NULL, 0}}}
/* clang-format on */

extern const struct value_kind kind_text, kind_names, kind_networks, kind_fingerprints, kind_endpoint, kind_flag,
	kind_seconds, kind_count, kind_positive, kind_port, kind_peer_id, kind_file_mode, kind_workers, kind_depth,
	kind_buffer, kind_rows, kind_facility, kind_backlog, kind_size, kind_pool_mode, kind_session_state,
	kind_auto_prepare, kind_sslmode, kind_channel_binding, kind_log_format, kind_sigterm_mode, kind_auth_type,
	kind_queue_policy, kind_load_balance, kind_session_attrs;

/* The error names `key` and says what is accepted. Seconds become microseconds. */
bool value_parse(const struct value_kind *kind, const char *key, const char *text, int64_t *number,
                 struct error *error);
/* Not for FORM_TEXT. Returns `text` or a constant. */
const char *value_print(const struct value_kind *kind, int64_t number, char text[VALUE_TEXT_MAX]);
/* What the kind accepts, as in "an integer from 1 to 65535". */
void value_describe(const struct value_kind *kind, char *text, size_t size);

/* One item of a list of networks or of fingerprints. */
bool value_network(const char *item, size_t length, struct network *network);
bool value_fingerprint(const char *item, size_t length, uint64_t *fingerprint);
