#include "proxy/rewrite/report.h"

void rewrite_each(void (*visit)(const struct rewrite_row *row, void *arg), void *arg)
{
	(void)visit, (void)arg;
}
