/* table_output.h - the output options of a command that prints a summary unless told otherwise. */
#pragma once

#include "src/cli/options.h"
#include "src/export/output.h"

struct table_output {
	struct outputs outputs;
	bool is_limit_given;
};

/* clang-format off */
#define TABLE_OUTPUT_SHORT_OPTIONS "o:f:j"
#define TABLE_OUTPUT_LONG_OPTIONS \
	{ "output", required_argument, NULL, 'o' }, \
	{ "format", required_argument, NULL, 'f' }, \
	{ "json", no_argument, NULL, 'j' }, \
	{ "limit", required_argument, NULL, OPTION_LIMIT }
/* clang-format on */

bool table_output_has(int key);
bool table_output_take(struct table_output *output, int key, struct err *err);

/* Call it once all options are taken. */
void table_output_choose_default(struct table_output *output);

/* Whether the first output is a summary for people.  Call outputs_check() first. */
bool table_output_is_summary(const struct table_output *output);
