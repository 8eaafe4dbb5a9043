#include "sql/effects/walk.h"

uint16_t sql_effect_flags(const struct sql_effect *effect)
{
	static const uint16_t flags[] = {
		[SQL_SET] = SQL_EFFECT_SETTING,
		[SQL_SET_LOCAL] = SQL_EFFECT_SETTING,
		[SQL_SET_BUILTIN] = SQL_EFFECT_SETTING,
		[SQL_SET_COMPUTED] = SQL_EFFECT_SETTING,
		[SQL_DYNAMIC] = SQL_EFFECT_SETTING,
		[SQL_RESET] = SQL_EFFECT_SETTING | SQL_EFFECT_RESET,
		[SQL_RESET_LOCAL] = SQL_EFFECT_SETTING | SQL_EFFECT_RESET,
		[SQL_RESET_ALL] = SQL_EFFECT_SETTING | SQL_EFFECT_RESET,
		[SQL_DISCARD_ALL] = SQL_EFFECT_SETTING | SQL_EFFECT_RESET | SQL_EFFECT_PREPARED | SQL_EFFECT_RELEASE,
		[SQL_PREPARE] = SQL_EFFECT_PREPARED,
		[SQL_EXECUTE] = SQL_EFFECT_PREPARED,
		[SQL_DEALLOCATE] = SQL_EFFECT_PREPARED,
		[SQL_DEALLOCATE_ALL] = SQL_EFFECT_PREPARED,
		[SQL_HOLD] = 0,
		[SQL_RELEASE] = SQL_EFFECT_RELEASE,
		[SQL_CODE_USES_STATEMENT] = SQL_EFFECT_PREPARED,
		[SQL_SET_ANY_LOCAL] = SQL_EFFECT_SETTING,
		[SQL_LIST_STATEMENTS] = SQL_EFFECT_LISTS,
		[SQL_CURRVAL] = SQL_EFFECT_CURRVAL,
		[SQL_NEXTVAL] = 0,
	};

	return flags[effect->action] | effect->held;
}

void effect_emit(struct walk *walk, struct sql_effect effect)
{
	walk->flags |= sql_effect_flags(&effect);
	effect.guessed = walk->guessing;
	effect.nested = walk->nesting;
	effect.certain &= !walk->nesting;
	effect.statement = walk->statement;
	effect.start = walk->start;
	effect.end = walk->end;
	if (walk->visitor)
		walk->visitor->visit(walk->visitor->context, &effect);
}

void effect_certain(struct walk *walk, enum sql_action action, const char *name)
{
	effect_emit(walk, (struct sql_effect){.action = action, .name = name, .certain = true});
}

void effect_possible(struct walk *walk, enum sql_action action, const char *name)
{
	effect_emit(walk, (struct sql_effect){.action = action, .name = name});
}

void effect_hold(struct walk *walk, uint16_t held)
{
	effect_emit(walk, (struct sql_effect){.action = SQL_HOLD, .held = held});
}

void effect_use(const struct walk *walk, enum sql_use use, const char *name)
{
	if (walk->visitor && walk->visitor->use)
		walk->visitor->use(walk->visitor->context, use, name);
}
