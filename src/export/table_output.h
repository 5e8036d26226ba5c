/* table_output.h - the output options of a command that prints a summary unless told otherwise. */
#pragma once

#include "src/cli/command.h"
#include "src/export/output.h"

void table_output_add_rows(option_table *table, struct outputs *outputs);

/* Call it once all options are taken. */
void table_output_choose_default(struct outputs *outputs);

/* Whether the first output is a summary for people.  Call outputs_check() first. */
bool table_output_is_summary(const struct outputs *outputs);
