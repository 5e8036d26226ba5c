#include "src/cli/slice_options.h"

#include <string.h>

static bool take_condition(void *context, const char *text, struct err *err)
{
	struct slice *slice = context;
	const char *equals = strchr(text, '=');
	bool negated = equals && equals > text && equals[-1] == '!';
	int key_length = equals ? (int)(equals - text) - (negated ? 1 : 0) : 0;

	if (!key_length) {
		err_set_kind(err, ERR_USAGE, "--where needs KEY=VALUE or KEY!=VALUE, not '%s'",
			     text);
		return err_hint(err, "for example: --where vm_state=gc");
	}
	*VEC_PUSH(slice->where) = (struct slice_condition){ xasprintf("%.*s", key_length, text),
							    equals + 1, negated };
	return true;
}

bool slice_options_take_grouping(void *context, const char *text, struct err *err)
{
	static const char *const names[] = {
		[SLICE_BY_FUNCTION] = "function",
		[SLICE_BY_LINE] = "line",
		[SLICE_BY_FILE] = "file",
		[SLICE_BY_PACKAGE] = "package",
	};
	struct slice *slice = context;

	(void)err;
	slice->by = SLICE_BY_LABEL;
	slice->label = text;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(text, names[i]))
			slice->by = (enum slice_grouping)i;
	return true;
}

/* A duration cannot be 0, but a start can. */
static bool take_start(void *context, const char *text, struct err *err)
{
	struct slice *slice = context;
	const char *suffix = text + strspn(text, "0.");

	slice->has_stretch = true;
	slice->from_ns = 0;
	if (*text == '0' && (!*suffix || !strcmp(suffix, "s") || !strcmp(suffix, "ms")))
		return true;
	return option_parse_duration("--from", text, &slice->from_ns, err);
}

static bool take_end(void *context, const char *text, struct err *err)
{
	struct slice *slice = context;

	slice->has_stretch = true;
	return option_parse_duration("--to", text, &slice->to_ns, err);
}

static bool take_pattern(void *context, const char *text, struct err *err)
{
	(void)err;
	patterns_add(context, text);
	return true;
}

static bool take_order(void *context, const char *text, struct err *err)
{
	struct slice *slice = context;

	slice->sort_by_total = !strcmp(text, "total");
	return slice->sort_by_total || !strcmp(text, "self") ||
	       option_reject("--sort", text, "self or total", err);
}

void slice_options_add_rows(option_table *table, struct slice *slice)
{
	const struct option_row rows[] = {
		{ .help = "Slicing:" },
		{ "--focus RE", "only stacks with a matching name or file, from there down",
		  .take = take_pattern, &slice->focus },
		{ "--hide RE", "drop matching frames; their time goes to the caller",
		  .take = take_pattern, &slice->hide },
		{ "--where KEY=VALUE", "only samples with that label, or KEY!=VALUE; repeatable",
		  .take = take_condition, slice },
		{ "--slower-than T", "only the samples of requests that took at least T",
		  .duration_ns = &slice->slower_than_ns },
		{ "--app", "only the application's own frames", .flag = &slice->app },
		{ "--by WHAT", "a row for each function, line, file, package, or value\nof a label",
		  "function line file package class pid thread_name vm_state wait endpoint",
		  .take = slice_options_take_grouping, slice },
		{ "--callers RE", "who calls these functions, what they call, their lines",
		  .take = take_pattern, &slice->callers },
		{ "--sort self|total", "the order of the rows", "self total", .take = take_order,
		  slice },
	};

	OPTION_TABLE_ADD(table, rows);
}

void slice_options_add_saved_rows(option_table *table, struct slice *slice)
{
	const struct option_row rows[] = {
		{ "--inverted", "leaves at the root", .flag = &slice->inverted },
		{ "--from T", "of a profile with a timeline: leave out its first T",
		  .take = take_start, slice },
		{ "--to T", "likewise, all that comes after T", .take = take_end, slice },
		{ "--absolute", "with --diff: compare times, not shares",
		  .flag = &slice->absolute },
	};

	OPTION_TABLE_ADD(table, rows);
}

bool slice_options_check(const struct slice *slice, struct err *err)
{
	if (slice->to_ns && slice->to_ns <= slice->from_ns)
		return err_set_kind(err, ERR_USAGE, "--to must be later than --from");
	if ((slice->requests || slice->per_request) && !slice_keeps_whole_requests(slice)) {
		err_set_kind(err, ERR_USAGE, "figures per request need all of each request's time");
		return err_hint(err,
				"choose requests with --where endpoint=... or --slower-than, and "
				"leave out --focus, --callers, --from and --to");
	}
	if (slice->by == SLICE_BY_LABEL && slice->callers.all.count) {
		err_set_kind(err, ERR_USAGE, "--callers lists frames, so it cannot go with --by %s",
			     slice->label);
		return err_hint(err, "to split a function's time by a label, use --focus");
	}
	return true;
}
