/* table_output.h - the output options of a command that prints a summary unless told otherwise. */
#pragma once

#include "src/cli/command.h"
#include "src/export/output.h"

struct table_output {
	struct outputs outputs;
	bool is_limit_given;
};

void table_output_add_rows(option_table *table, struct table_output *output);

/* Call it once all options are taken. */
void table_output_choose_default(struct table_output *output);

/* Whether the first output is a summary for people.  Call outputs_check() first. */
bool table_output_is_summary(const struct table_output *output);
