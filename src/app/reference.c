#include "app/app.h"
#include "config/value.h"

#include <stdio.h>

#define AS_OVERRIDE(key, kind, global, scope) [SETTING_INDEX_##global] = (scope),
static const unsigned scopes[SETTING_COUNT] = {POOL_SETTINGS(AS_OVERRIDE)};

void app_list_settings(void)
{
	static const char *const scope_names[] = {"", [IN_DATABASE] = "database", [IN_USER] = "user",
	                                          [IN_DATABASE | IN_USER] = "database, user"};

	puts("name\tdefault\taccepts\tchanged by\talso per\tin PgBouncer\tmeaning");
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		const struct setting *setting = &setting_table[i];
		char accepts[256];

		value_describe(setting->kind, accepts, sizeof(accepts));
		printf("%s\t%s\t%s\t%s\t%s\t%s\t%s\n", setting->name, setting->fallback ? setting->fallback : "",
		       accepts, setting->flags & SETTING_RESTART ? "restart" : "reload", scope_names[scopes[i]],
		       setting->flags & SETTING_NEW ? "no" : "yes", setting->help);
	}
}
