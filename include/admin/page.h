/* page.h: the files of the page, which are part of the program. Threads: any. */
#pragma once

struct page_file {
	const char *path, *content_type, *text;
};

/* NULL if nothing is served at this path. */
const struct page_file *page_find(const char *path);
