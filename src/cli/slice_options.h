/* slice_options.h - the options by which `report` and `top` slice a profile. */
#pragma once

#include "formats/slice/slice.h"
#include "src/cli/command.h"

/* Adds the heading, and the rows that both commands have. */
void slice_options_add_rows(option_table *table, struct slice *slice);

/* Adds the rows that need a saved profile. */
void slice_options_add_saved_rows(option_table *table, struct slice *slice);

/* Call it once all options are taken. */
bool slice_options_check(const struct slice *slice, struct err *err);

/* For a row of --by, whose context is a slice. */
bool slice_options_take_grouping(void *context, const char *text, struct err *err);
