#include "src/cli/slice_options.h"

#include <string.h>

static bool take_condition(struct slice *slice, const char *text, struct err *err)
{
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

static void take_grouping(struct slice *slice, const char *text)
{
	static const char *const names[] = {
		[SLICE_BY_FUNCTION] = "function",
		[SLICE_BY_LINE] = "line",
		[SLICE_BY_FILE] = "file",
		[SLICE_BY_PACKAGE] = "package",
	};

	slice->by = SLICE_BY_LABEL;
	slice->label = text;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(text, names[i]))
			slice->by = (enum slice_grouping)i;
}

/* A duration cannot be 0, but a start can. */
static bool take_start(struct slice *slice, const char *text, struct err *err)
{
	const char *suffix = text + strspn(text, "0.");

	slice->from_ns = 0;
	if (*text == '0' && (!*suffix || !strcmp(suffix, "s") || !strcmp(suffix, "ms")))
		return true;
	return options_parse_duration("--from", text, &slice->from_ns, err);
}

static bool take_option(struct slice *slice, int key, struct err *err)
{
	switch (key) {
	case OPTION_FOCUS:
		patterns_add(&slice->focus, optarg);
		return true;
	case OPTION_HIDE:
		patterns_add(&slice->hide, optarg);
		return true;
	case OPTION_CALLERS:
		patterns_add(&slice->callers, optarg);
		return true;
	case OPTION_WHERE:
		return take_condition(slice, optarg, err);
	case OPTION_APP:
		slice->app = true;
		return true;
	case OPTION_BY:
		take_grouping(slice, optarg);
		return true;
	case OPTION_SORT:
		slice->sort_by_total = !strcmp(optarg, "total");
		if (slice->sort_by_total || !strcmp(optarg, "self"))
			return true;
		return err_set_kind(err, ERR_USAGE, "--sort needs self or total, not '%s'", optarg);
	case OPTION_INVERTED:
		slice->inverted = true;
		return true;
	case OPTION_ABSOLUTE:
		slice->absolute = true;
		return true;
	case OPTION_FROM:
		slice->has_stretch = true;
		return take_start(slice, optarg, err);
	default:
		slice->has_stretch = true;
		return options_parse_duration("--to", optarg, &slice->to_ns, err);
	}
}

bool slice_options_take(struct slice *slice, int key, struct err *err)
{
	if (!take_option(slice, key, err))
		return false;
	if (slice->to_ns && slice->to_ns <= slice->from_ns)
		return err_set_kind(err, ERR_USAGE, "--to must be later than --from");
	if (slice->by == SLICE_BY_LABEL && slice->callers.all.count) {
		err_set_kind(err, ERR_USAGE, "--callers lists frames, so it cannot go with --by %s",
			     slice->label);
		return err_hint(err, "to split a function's time by a label, use --focus");
	}
	return true;
}
