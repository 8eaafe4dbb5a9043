#include "admin/page.h"

#include <string.h>

#include "base/list.h"

/* X(symbol, file in src/admin/page, path that it is served at, content type) */
#define PAGE_FILES(X) \
	X(page_index, "index.html", "/", "text/html; charset=utf-8") \
	X(page_style, "page.css", "/page.css", "text/css; charset=utf-8") \
	X(page_icon, "icon.svg", "/icon.svg", "image/svg+xml") \
	X(page_script, "page.js", "/page.js", SCRIPT) \
	X(page_parts, "parts.js", "/parts.js", SCRIPT) \
	X(page_patch, "patch.js", "/patch.js", SCRIPT) \
	X(page_route, "route.js", "/route.js", SCRIPT) \
	X(page_status, "status.js", "/status.js", SCRIPT) \
	X(page_summary, "summary.js", "/summary.js", SCRIPT) \
	X(page_views, "views.js", "/views.js", SCRIPT) \
	X(page_detail, "detail.js", "/detail.js", SCRIPT)
#define SCRIPT "text/javascript; charset=utf-8"

#define EMBED(symbol, file, path, type) \
	__asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol ":\n" \
	        ".incbin \"src/admin/page/" file "\"\n.byte 0\n.popsection"); \
	extern const char(symbol)[];
PAGE_FILES(EMBED)

#define AS_ROW(symbol, file, path, type) {path, type, symbol},

const struct page_file *page_find(const char *path)
{
	static const struct page_file files[] = {PAGE_FILES(AS_ROW)};

	for (size_t i = 0; i < lengthof(files); i++) {
		if (strcmp(files[i].path, path) == 0)
			return &files[i];
	}
	return NULL;
}
