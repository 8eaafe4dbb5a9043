/* hba_options.h: the name=value options that follow the method of an HBA rule. Private to src/config. */
#pragma once

#include "config/hba_lines.h"
#include "config/hba_rules.h"

/* Takes the rest of the line. The entry has its transports and its method. */
bool hba_read_options(struct hba_line *line, struct hba_entry *entry);
