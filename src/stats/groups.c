#include "stats/groups.h"

#include <stdlib.h>

/* A place in the hash table of groups. */
struct slot {
	uint32_t hash;
	uint32_t first_row; /* 1 + the index of the group's first row, or 0 if the slot is free */
};

static uint32_t hash_key(const struct query_label *label, unsigned keys)
{
	uint64_t hash = keys & GROUP_BY_FINGERPRINT ? XXH3_64bits(&label->fingerprint, sizeof label->fingerprint) : 0;

	if (keys & GROUP_BY_DATABASE)
		hash = XXH3_64bits_withSeed(label->database, strlen(label->database), hash);
	if (keys & GROUP_BY_USER)
		hash = XXH3_64bits_withSeed(label->user, strlen(label->user), hash);
	return (uint32_t)hash;
}

static bool same_key(const struct query_label *a, const struct query_label *b, unsigned keys)
{
	return (!(keys & GROUP_BY_FINGERPRINT) || a->fingerprint == b->fingerprint) &&
	       (!(keys & GROUP_BY_DATABASE) || strcmp(a->database, b->database) == 0) &&
	       (!(keys & GROUP_BY_USER) || strcmp(a->user, b->user) == 0);
}

/* Writes each row's group to `group_of`, and counts the groups and their rows. */
static bool assign(struct query_grouping *grouping, const struct query_row *const *rows, size_t count, unsigned keys,
                   uint32_t *group_of)
{
	size_t size = 2 * count + 1;
	struct slot *slots = calloc(size, sizeof *slots);

	if (!slots)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t hash = hash_key(&rows[i]->label, keys);
		struct slot *slot = &slots[hash % size];

		while (slot->first_row &&
		       (slot->hash != hash || !same_key(&rows[slot->first_row - 1]->label, &rows[i]->label, keys)))
			slot = slot + 1 < slots + size ? slot + 1 : slots;
		group_of[i] = slot->first_row ? group_of[slot->first_row - 1] : (uint32_t)grouping->count++;
		if (!slot->first_row)
			*slot = (struct slot){hash, i + 1};
		grouping->groups[group_of[i]].count++;
	}
	free(slots);
	return true;
}

bool query_grouping_make(struct query_grouping *grouping, const struct query_row *const *rows, size_t count,
                         unsigned keys)
{
	uint32_t *group_of = calloc(count + 1, sizeof *group_of);

	*grouping = (struct query_grouping){.groups = calloc(count + 1, sizeof *grouping->groups),
	                                    .rows = calloc(count + 1, sizeof *grouping->rows)};

	bool made = group_of && grouping->groups && grouping->rows && assign(grouping, rows, count, keys, group_of);
	for (size_t i = 0, start = 0; made && i < grouping->count; i++) {
		size_t members = grouping->groups[i].count;

		grouping->groups[i] = (struct query_group){grouping->rows + start, 0};
		start += members;
	}
	for (size_t i = 0; made && i < count; i++) {
		struct query_group *group = &grouping->groups[group_of[i]];

		group->rows[group->count++] = rows[i];
	}
	free(group_of);
	if (!made)
		query_grouping_free(grouping);
	return made;
}

void query_grouping_free(struct query_grouping *grouping)
{
	free(grouping->groups);
	free(grouping->rows);
	*grouping = (struct query_grouping){0};
}

struct query_label query_group_label(const struct query_group *group)
{
	const struct query_label *first = &group->rows[0]->label;
	struct query_label label = *first;

	for (size_t i = 1; i < group->count; i++) {
		const struct query_label *other = &group->rows[i]->label;

		if (!same_key(first, other, GROUP_BY_DATABASE))
			label.database = GROUP_SEVERAL;
		if (!same_key(first, other, GROUP_BY_USER))
			label.user = GROUP_SEVERAL;
		if (!same_key(first, other, GROUP_BY_FINGERPRINT)) {
			label.fingerprint = OVERFLOW_FINGERPRINT;
			label.query = GROUP_SEVERAL;
		}
	}
	return label;
}

const struct query_row *query_group_sum(const struct query_group *group)
{
	if (group->count == 1)
		return query_row_hold(group->rows[0]);

	struct query_label label = query_group_label(group);
	struct query_row *sum = query_row_create(&label);
	for (size_t i = 0; sum && i < group->count; i++)
		query_row_merge(sum, group->rows[i]);
	return sum;
}
