/* slice_options.h - the options by which `report` and `top` slice a profile. */
#pragma once

#include "formats/slice/slice.h"
#include "src/cli/options.h"

enum {
	OPTION_FOCUS = OPTION_FIRST_FREE,
	OPTION_HIDE,
	OPTION_WHERE,
	OPTION_APP,
	OPTION_BY,
	OPTION_CALLERS,
	OPTION_SORT,
	OPTION_INVERTED,
	OPTION_ABSOLUTE,
	OPTION_FROM,
	OPTION_TO,
	OPTION_AFTER_SLICE, /* for a command's own long options */
};

/* clang-format off */

#define SLICE_LONG_OPTIONS \
	{ "focus", required_argument, NULL, OPTION_FOCUS }, \
	{ "hide", required_argument, NULL, OPTION_HIDE }, \
	{ "where", required_argument, NULL, OPTION_WHERE }, \
	{ "app", no_argument, NULL, OPTION_APP }, \
	{ "by", required_argument, NULL, OPTION_BY }, \
	{ "callers", required_argument, NULL, OPTION_CALLERS }, \
	{ "sort", required_argument, NULL, OPTION_SORT }, \
	{ "inverted", no_argument, NULL, OPTION_INVERTED }, \
	{ "absolute", no_argument, NULL, OPTION_ABSOLUTE }, \
	{ "from", required_argument, NULL, OPTION_FROM }, \
	{ "to", required_argument, NULL, OPTION_TO }

#define SLICE_OPTIONS_HELP \
	"      --focus RE          only stacks with a matching name or file, from there down\n" \
	"      --hide RE           drop matching frames; their time goes to the caller\n" \
	"      --where KEY=VALUE   only samples with that label, or KEY!=VALUE; repeatable\n" \
	"      --app               only the application's own frames\n" \
	"      --by WHAT           a row for each function, line, file, package, or value\n" \
	"                          of a label\n" \
	"      --callers RE        who calls these functions, what they call, their lines\n" \
	"      --sort self|total   the order of the rows\n" \
	"  -j, --json              the table as JSON\n"

/* clang-format on */

static inline bool slice_options_has(int key)
{
	return key >= OPTION_FOCUS && key < OPTION_AFTER_SLICE;
}

/* Takes what getopt_long just returned, if slice_options_has() holds for it. */
bool slice_options_take(struct slice *slice, int key, struct err *err);
