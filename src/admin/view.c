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

static bool check_request(struct showing *showing)
{
	const struct view *view = showing->view;
	const char *text = showing->selection.fingerprint;
	struct error *error = showing->error;

	if ((view->flags & VIEW_FOR_ADMINS) && !showing->admin)
		return error_set(error, "admin access needed");
	if (showing->selection.group_by.count && !(view->flags & VIEW_SUMS))
		return error_set(error, "%s cannot be grouped", view->name);
	if (!*text)
		return !(view->flags & VIEW_ONE_QUERY) || error_set(error, "a fingerprint is required");
	if (!(view->flags & VIEW_OF_QUERY))
		return error_set(error, "%s takes no fingerprint", view->name);
	if (!value_fingerprint(text, strlen(text), &showing->fingerprint))
		return error_set(error, "a fingerprint is 16 hexadecimal digits");
	showing->narrowed = true;
	return true;
}

/* In the order of SQL's clauses. */
static bool apply_selection(struct showing *showing)
{
	struct selection *selection = &showing->selection;
	struct report *report = &showing->report;
	struct error *error = showing->error;

	if (!selection_filter(selection, report, error))
		return false;
	if (selection->group_by.count && !view_sum_queries(report, &selection->group_by, error))
		return false;
	showing->matched = report_rows(report);
	if (!*selection->order_by)
		selection->order_by = showing->view->order_by;
	if (!selection_order(selection, report, error))
		return false;
	if (showing->condense)
		showing->condense(report);
	return selection_project(selection, report, error) &&
	       (!report_failed(report) || error_set(error, "out of memory"));
}

void view_filled(struct showing *showing, bool succeeded)
{
	showing->built(showing, succeeded && apply_selection(showing));
}

void view_build(const struct view *view, struct showing *showing,
                void (*built)(struct showing *showing, bool succeeded))
{
	showing->view = view;
	showing->built = built;
	if (!check_request(showing)) {
		built(showing, false);
		return;
	}
	view->fill(showing);
	if (!(view->flags & VIEW_FILLS_LATER))
		view_filled(showing, true);
}
