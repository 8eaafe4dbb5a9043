#include "admin/exposition.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

void expose_family(struct buf *out, const char *name, const char *type, const char *help)
{
	buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void expose_label(struct buf *labels, const char *name, const char *value)
{
	buf_printf(labels, "%s%s=\"", buf_len(labels) ? "," : "", name);
	while (*value) {
		size_t plain = strcspn(value, "\\\"\n");

		text_add_utf8(labels, value, plain);
		value += plain;
		if (*value) {
			buf_add(labels, (char[]){'\\', (char)(*value == '\n' ? 'n' : *value)}, 2);
			value++;
		}
	}
	buf_add_text(labels, "\"");
}

/* Exact, and with no trailing zero, so that every process spells a bucket's bound alike. */
static void add_seconds(struct buf *out, uint64_t usec)
{
	uint64_t fraction = usec % USEC_PER_SEC;
	int digits = 6;

	buf_printf(out, "%" PRIu64, usec / USEC_PER_SEC);
	if (!fraction)
		return;
	for (; fraction % 10 == 0; fraction /= 10)
		digits--;
	buf_printf(out, ".%0*" PRIu64, digits, fraction);
}

static void add_series(struct buf *out, const char *name, const char *suffix, const struct buf *labels)
{
	buf_add_text(out, name);
	buf_add_text(out, suffix);
	buf_add_text(out, buf_len(labels) ? "{" : "");
	buf_add(out, buf_bytes(labels), buf_len(labels));
	buf_add_text(out, buf_len(labels) ? "} " : " ");
	out->failed |= labels->failed;
}

void expose_sample(struct buf *out, const char *name, const struct buf *labels, uint64_t value)
{
	add_series(out, name, "", labels);
	if (strstr(name, "_seconds"))
		add_seconds(out, value);
	else
		buf_printf(out, "%" PRIu64, value);
	buf_add_text(out, "\n");
}

void expose_histogram(struct buf *out, const char *name, const struct buf *labels,
                      const struct coarse_histogram *histogram)
{
	uint64_t count = 0;

	for (int i = 0; i <= COARSE_BOUNDS; i++) {
		count += counter_get(&histogram->counts[i]);
		buf_printf(out, "%s_bucket{", name);
		buf_add(out, buf_bytes(labels), buf_len(labels));
		buf_add_text(out, ",le=\"");
		if (i < COARSE_BOUNDS)
			add_seconds(out, coarse_bounds[i]);
		else
			buf_add_text(out, "+Inf");
		buf_printf(out, "\"} %" PRIu64 "\n", count);
	}
	add_series(out, name, "_sum", labels);
	add_seconds(out, counter_get(&histogram->sum));
	buf_add_text(out, "\n");
	add_series(out, name, "_count", labels);
	buf_printf(out, "%" PRIu64 "\n", count);
}

const char *expose_type(const char *name)
{
	const char *last_word = strrchr(name, '_');

	return last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge";
}

void expose_single(struct buf *out, const char *name, const char *help, uint64_t value)
{
	expose_family(out, name, expose_type(name), help);
	expose_sample(out, name, &(struct buf){0}, value);
}
