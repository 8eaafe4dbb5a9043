#include "stats/breakdown.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

void share_name_set(struct share_name *name, const char *text, size_t len)
{
	size_t plain = 0;

	for (; plain < len && plain < sizeof(name->text) - 1 && text[plain] >= ' ' && text[plain] <= '~'; plain++)
		name->text[plain] = text[plain];
	len = plain + text_copy_utf8(name->text + plain, sizeof(name->text) - plain, text + plain, len - plain);
	for (size_t i = plain; i < len; i++) {
		if ((unsigned char)name->text[i] < ' ' || name->text[i] == '\x7f')
			name->text[i] = '?';
	}
	name->hash = XXH3_64bits(name->text, len);
}

void breakdown_free(struct breakdown *breakdown)
{
	free(breakdown->shares);
	*breakdown = (struct breakdown){0};
}

static struct share *find(const struct breakdown *breakdown, uint64_t hash)
{
	for (uint32_t i = 0; i < breakdown->len; i++) {
		if (breakdown->shares[i].name.hash == hash)
			return &breakdown->shares[i];
	}
	return NULL;
}

static bool append(struct breakdown *breakdown, const struct share_name *name, uint64_t count)
{
	struct share *shares = realloc(breakdown->shares, (breakdown->len + 1) * sizeof(*shares));

	if (!shares)
		return false;
	shares[breakdown->len++] = (struct share){count, *name};
	breakdown->shares = shares;
	return true;
}

/* The smallest share makes way for one that is no smaller, so early one-off names cannot shut out a busy one. */
static void displace(struct breakdown *breakdown, const struct share_name *name, uint64_t count)
{
	struct share *least = breakdown->shares;

	for (uint32_t i = 1; i < breakdown->len; i++) {
		if (breakdown->shares[i].count < least->count)
			least = &breakdown->shares[i];
	}
	if (least->count > count) {
		breakdown->other += count;
		return;
	}
	breakdown->other += least->count;
	*least = (struct share){count, *name};
}

void breakdown_add(struct breakdown *breakdown, const struct share_name *name, uint64_t count)
{
	struct share *share = find(breakdown, name->hash);

	if (share)
		share->count += count;
	else if (breakdown->len == BREAKDOWN_NAMES)
		displace(breakdown, name, count);
	else if (!append(breakdown, name, count))
		breakdown->other += count;
}

void breakdown_count(struct breakdown *breakdown, const char *text, size_t len)
{
	struct share *share = find(breakdown, XXH3_64bits(text, len));
	struct share_name name;

	if (share) {
		share->count++;
		return;
	}
	share_name_set(&name, text, len);
	breakdown_add(breakdown, &name, 1);
}

static int largest_first(const void *left, const void *right)
{
	const struct share *a = left;
	const struct share *b = right;

	if (a->count != b->count)
		return a->count > b->count ? -1 : 1;
	return strcmp(a->name.text, b->name.text);
}

void breakdown_merge(struct breakdown *into, const struct breakdown *from)
{
	for (uint32_t i = 0; i < from->len; i++)
		breakdown_add(into, &from->shares[i].name, from->shares[i].count);
	into->other += from->other;
	if (from->len && into->len > 1)
		qsort(into->shares, into->len, sizeof(*into->shares), largest_first);
}

void breakdown_format(const struct breakdown *breakdown, struct buf *out)
{
	const char *separator = "";

	for (uint32_t i = 0; i < breakdown->len; i++) {
		buf_printf(out, "%s%s:%" PRIu64, separator, breakdown->shares[i].name.text, breakdown->shares[i].count);
		separator = ", ";
	}
	if (breakdown->other)
		buf_printf(out, "%s<other>:%" PRIu64, separator, breakdown->other);
}
