#include "admin/view.h"

#include <strings.h>

#include "base/list.h"
#include "config/value.h"

#define VIEW_AS_ROW(name, flags, order_by) {#name, flags, order_by, show_##name},
static const struct view views[] = {VIEWS(VIEW_AS_ROW)};

const struct view *view_find(const char *name)
{
	for (size_t i = 0; i < lengthof(views); i++) {
		if (strcasecmp(views[i].name, name) == 0)
			return &views[i];
	}
	return NULL;
}

static bool narrow(const struct view *view, const char *text, struct showing *showing, struct error *error)
{
	if (!*text)
		return !(view->flags & VIEW_ONE_QUERY) || error_set(error, "a fingerprint is required");
	if (!(view->flags & VIEW_OF_QUERY))
		return error_set(error, "%s takes no fingerprint", view->name);
	if (!value_fingerprint(text, strlen(text), &showing->fingerprint))
		return error_set(error, "a fingerprint is 16 hexadecimal digits");
	showing->narrowed = true;
	return true;
}

static bool put_in_order(struct report *report, const char *name, enum direction direction, struct error *error)
{
	if (!*name || report_failed(report))
		return true;

	int column = report_find(report, name);
	if (column < 0)
		return error_set(error, "no such column: %s", name);
	if (direction == DIRECTION_NATURAL)
		direction = report_column_type(report, (size_t)column) == COLUMN_TEXT ? DIRECTION_UP : DIRECTION_DOWN;
	report_sort(report, (size_t)column, direction == DIRECTION_DOWN);
	return true;
}

bool view_build(const struct view *view, const struct selection *selection, struct showing *showing,
                struct error *error)
{
	struct report *report = &showing->report;

	if (!narrow(view, selection->fingerprint, showing, error))
		return false;
	view->fill(showing);
	if (*selection->search)
		report_search(report, selection->search);
	if (!put_in_order(report, *selection->order_by ? selection->order_by : view->order_by, selection->direction,
	                  error))
		return false;
	showing->matched = report_rows(report);
	report_limit(report, selection->limit);
	return !report_failed(report) || error_set(error, "out of memory");
}
