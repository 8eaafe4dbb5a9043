#include "config/draft.h"

#include "config/suggest.h"
#include "config/value.h"

#include <stdarg.h>
#include <stdio.h>

bool draft_out_of_memory(struct draft *draft)
{
	return error_set(draft->error, "out of memory");
}

bool draft_fail_in(struct draft *draft, const char *format, ...)
{
	struct error cause = *draft->error;
	char context[512];
	va_list args;

	va_start(args, format);
	vsnprintf(context, sizeof(context), format, args);
	va_end(args);
	return error_set(draft->error, "%s: %s", context, cause.text);
}

bool draft_begin(struct draft *draft, const struct config_source *source, struct error *error)
{
	static _Atomic uint64_t generation;
	struct arena *own = arena_new();
	struct config *config = own ? arena_alloc(own, sizeof(*config)) : NULL;
	struct config_store *store = config ? arena_alloc(own, sizeof(*store)) : NULL;

	*draft = (struct draft){.error = error};
	if (!store) {
		arena_drop(own);
		draft_out_of_memory(draft);
		return false;
	}
	store->own = own;
	store->source = *source;
	config->store = store;
	config->generation = atomic_fetch_add(&generation, 1) + 1;
	config_hold(config);
	draft->config = config;
	draft->store = store;
	return true;
}

static void store_number(void *field, enum value_form form, int64_t number)
{
	if (form == FORM_FLAG)
		*(bool *)field = number != 0;
	else if (form == FORM_SECONDS)
		*(usec_t *)field = number;
	else
		*(unsigned *)field = (unsigned)number; /* ints and enumerations alike */
}

bool draft_assign(struct draft *draft, const struct setting *setting, const char *text)
{
	void *field = (char *)&draft->config->settings + setting->offset;
	const char **shown = &draft->store->shown[setting - setting_table];
	bool is_text = setting->kind->form == FORM_TEXT;
	char printed[VALUE_TEXT_MAX];
	int64_t number = 0;

	if (!text && is_text) {
		*shown = NULL;
		*(const char **)field = "";
		return true;
	}
	if (text && !value_parse(setting->kind, setting->name, text, &number, draft->error))
		return false;
	*shown = arena_copy(draft->store->own, is_text ? text : value_print(setting->kind, number, printed));
	if (!*shown)
		return draft_out_of_memory(draft);
	if (is_text)
		*(const char **)field = *shown;
	else
		store_number(field, setting->kind->form, number);
	return true;
}

const struct setting *draft_find_setting(struct draft *draft, const char *name)
{
	const struct setting *setting = setting_find(name);
	struct suggestion suggestion = {.word = name};

	if (setting)
		return setting;
	for (size_t i = 0; i < SETTING_COUNT; i++)
		suggestion_offer(&suggestion, setting_table[i].name);
	if (strcasecmp(name, "pool_size") == 0) /* closer in spelling to min_pool_size, but not in meaning */
		suggestion.best = "default_pool_size";
	suggestion_fail(&suggestion, "setting", draft->error);
	return NULL;
}

bool draft_set(struct draft *draft, const char *name, const char *text)
{
	const struct setting *setting = draft_find_setting(draft, name);

	if (!setting)
		return false;
	draft->given[setting - setting_table] = true;
	return check_no_comment(setting, text, draft->error) && draft_assign(draft, setting, text);
}
