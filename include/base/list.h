/* list.h: intrusive circular lists. A node that is in no list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define container_of(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
#define lengthof(array) (sizeof(array) / sizeof((array)[0]))

struct list {
	struct list *next, *prev;
};

#define list_each(node, head) for (struct list * (node) = (head)->next; (node) != (head); (node) = (node)->next)
/* The body may remove `node`, and no other. */
#define list_each_safe(node, head) \
	for (struct list * (node) = (head)->next, *node##_next = (node)->next; (node) != (head); \
	     (node) = node##_next, node##_next = (node)->next)

static inline void list_init(struct list *list)
{
	list->next = list->prev = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_prepend(struct list *head, struct list *node)
{
	node->prev = head;
	node->next = head->next;
	head->next->prev = node;
	head->next = node;
}

static inline void list_append(struct list *head, struct list *node)
{
	list_prepend(head->prev, node);
}

/* Harmless on a node that is in no list. */
static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

/* Removes and returns the first node, or NULL. */
static inline struct list *list_pop(struct list *head)
{
	struct list *node = head->next;

	if (node == head)
		return NULL;
	head->next = node->next;
	node->next->prev = head;
	list_init(node);
	return node;
}
