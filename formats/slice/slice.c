#include "formats/slice/slice.h"

#include <string.h>

#include "base/label_rules.h"
#include "formats/request_counts.h"
#include "formats/slice/copy.h"
#include "formats/slice/fold.h"
#include "formats/slice/pass_through.h"
#include "formats/slice/requests.h"
#include "formats/timeline.h"

/* One pass over a profile, and the sample that it has come to. */
struct pass {
	const struct slice *slice;
	enum slice_purpose purpose;
	struct slice_outcome *outcome;
	struct frame_facts facts;
	size_t facts_matched; /* how many of them have been held against the patterns */
	bool is_heap;

	struct profile_sample sample;
	slice_stack stack;
	VEC(struct profile_label) changed_labels;
};

bool slice_compile(struct slice *slice, struct err *err)
{
	return patterns_compile(&slice->focus, "--focus", err) &&
	       patterns_compile(&slice->hide, "--hide", err) &&
	       patterns_compile(&slice->callers, "--callers", err);
}

void slice_deinit(struct slice *slice)
{
	for (size_t i = 0; i < slice->where.count; i++)
		free(slice->where.items[i].key);
	free(slice->where.items);
	patterns_deinit(&slice->focus);
	patterns_deinit(&slice->hide);
	patterns_deinit(&slice->callers);
}

static bool is_for_people(const struct pass *pass)
{
	return pass->purpose != SLICE_FOR_PROGRAMS;
}

/* A ranking and a script get plain stacks with their labels, and arrange those themselves. */
static bool is_arranged_later(const struct pass *pass)
{
	return pass->purpose == SLICE_FOR_TABLE || pass->purpose == SLICE_FOR_BROWSER;
}

static void push_frame(struct pass *pass, enum profile_kind kind, const char *name)
{
	struct slice_frame *frame = frame_facts_add(&pass->facts, kind, name);

	*VEC_PUSH(pass->stack) = frame;
}

/* Returns whether the stack had any frame that `is_dropped` holds for. */
static bool drop_frames(struct pass *pass, bool (*is_dropped)(const struct facts *facts))
{
	slice_stack *stack = &pass->stack;
	size_t before = stack->count;

	stack->count = 0;
	for (size_t i = 0; i < before; i++)
		if (!is_dropped(stack->items[i]->facts))
			stack->items[stack->count++] = stack->items[i];
	return stack->count < before;
}

static bool matches(const struct patterns *patterns, const struct facts *facts)
{
	const struct profile_function *function = &facts->function;

	if (patterns_match(patterns, function->name) || patterns_match(patterns, function->file))
		return true;
	if (facts->short_name != function->name && patterns_match(patterns, facts->short_name))
		return true;
	return patterns_match(patterns, facts->short_file);
}

static bool is_about_classes(const struct slice *slice)
{
	bool is_asked = slice->by == SLICE_BY_LABEL && !strcmp(slice->label, PROFILE_CLASS_LABEL);

	for (size_t i = 0; i < slice->where.count; i++)
		is_asked |= !strcmp(slice->where.items[i].key, PROFILE_CLASS_LABEL);
	return is_asked;
}

/* The steps follow.  Each returns false to drop the sample. */

static bool select_by_duration(struct pass *pass)
{
	const char *age = profile_sample_get(&pass->sample, LABEL_REQUEST_AGE);

	if (pass->slice->slower_than_ns && !slice_keeps_age(pass->slice, request_age_step(age)))
		return false;
	pass->outcome->has_slow_request = true;
	return true;
}

static bool select_by_labels(struct pass *pass)
{
	for (size_t i = 0; i < pass->slice->where.count; i++) {
		const struct slice_condition *condition = &pass->slice->where.items[i];
		const char *value = profile_sample_label(&pass->sample, condition->key);

		if ((value && !strcmp(value, condition->value)) == condition->negated)
			return false;
	}
	pass->outcome->labels_matched = true;
	return true;
}

/* A heap's path ends in a class, which --by and --where can then take as a label. */
static bool label_class(struct pass *pass)
{
	struct profile_sample *sample = &pass->sample;

	if (!pass->is_heap || !is_about_classes(pass->slice) || !pass->stack.count ||
	    profile_sample_label(sample, PROFILE_CLASS_LABEL))
		return true;
	pass->changed_labels.count = 0;
	for (size_t i = 0; i < sample->label_count; i++)
		*VEC_PUSH(pass->changed_labels) = sample->labels[i];
	*VEC_PUSH(pass->changed_labels) = (struct profile_label){
		PROFILE_CLASS_LABEL, pass->stack.items[pass->stack.count - 1]->facts->function.name
	};
	sample->labels = pass->changed_labels.items;
	sample->label_count++;
	return true;
}

/* A recording without native frames has this marker, and the innermost one's name in this label. */
static bool name_native_code(struct pass *pass)
{
	const char *name = profile_sample_get(&pass->sample, LABEL_NATIVE_LEAF);

	if (is_for_people(pass) && name && pass->stack.count == 1 &&
	    !strcmp(pass->stack.items[0]->facts->function.name, MARKER_NATIVE_CODE)) {
		pass->stack.count = 0;
		push_frame(pass, PROFILE_NATIVE, name);
	}
	return true;
}

static bool fold_runtime(struct pass *pass)
{
	if (!is_for_people(pass) || pass->slice->all_frames || !pass->facts.has_scripts)
		return true;
	fold_stack(&pass->stack,
		   profile_sample_has(&pass->sample, LABEL_VM_STATE, VM_STATE_INTERPRETER));
	fold_name_bodies(&pass->stack, &pass->facts);
	return true;
}

/* A finalizer runs in the interpreter, but under the collector's marker.  It counts as the
 * collector's, and must still do so once a later step has dropped that marker. */
static bool label_finalizer(struct pass *pass)
{
	struct profile_sample *sample = &pass->sample;
	bool has_marker = false;

	for (size_t i = 0; is_arranged_later(pass) && i < pass->stack.count; i++)
		has_marker |= fold_is_collector(pass->stack.items[i]->facts);
	if (!has_marker)
		return true;
	pass->changed_labels.count = 0;
	for (size_t i = 0; i < sample->label_count; i++) {
		struct profile_label label = sample->labels[i];

		if (!strcmp(label.key, label_name(LABEL_VM_STATE)))
			label.value = VM_STATE_GC;
		*VEC_PUSH(pass->changed_labels) = label;
	}
	sample->labels = pass->changed_labels.items;
	return true;
}

static bool show_gvl_wait(struct pass *pass)
{
	if (is_for_people(pass) && profile_sample_has(&pass->sample, LABEL_WAIT, WAIT_GVL))
		push_frame(pass, PROFILE_MARKER, MARKER_GVL_WAIT);
	return true;
}

/* Each function is tried once.  Earlier steps may have added some. */
static bool match_new_functions(struct pass *pass)
{
	for (; pass->facts_matched < pass->facts.all.count; pass->facts_matched++) {
		struct facts *facts = pass->facts.all.items[pass->facts_matched];

		facts->focused = matches(&pass->slice->focus, facts);
		facts->hidden = matches(&pass->slice->hide, facts);
		facts->function.asked_about = matches(&pass->slice->callers, facts);
	}
	return true;
}

static bool focus(struct pass *pass)
{
	slice_stack *stack = &pass->stack;
	size_t first = 0;

	if (!pass->slice->focus.all.count)
		return true;
	while (first < stack->count && !stack->items[first]->facts->focused)
		first++;
	if (first == stack->count)
		return false;
	stack->count -= first;
	memmove(stack->items, stack->items + first, stack->count * sizeof *stack->items);
	pass->outcome->focus_matched = true;
	return true;
}

static bool is_native(const struct facts *facts)
{
	return facts->function.kind == PROFILE_NATIVE;
}

static bool hide_native(struct pass *pass)
{
	slice_stack *stack = &pass->stack;

	if (!pass->slice->no_native)
		return true;

	struct slice_frame *leaf = stack->count ? stack->items[stack->count - 1] : NULL;
	drop_frames(pass, is_native);
	if (stack->count)
		return true;
	if (leaf && is_for_people(pass))
		*VEC_PUSH(*stack) = leaf;
	else
		push_frame(pass, PROFILE_MARKER, MARKER_NATIVE_CODE);
	return true;
}

/* The function that --callers asks about stays, since the question is who calls it. */
static bool is_foreign(const struct facts *facts)
{
	return !facts->function.own && !facts->function.asked_about;
}

static bool keep_application(struct pass *pass)
{
	if (!pass->slice->app)
		return true;

	slice_stack *stack = &pass->stack;
	bool is_passed_on = pass_through_ends(stack);
	drop_frames(pass, is_foreign);
	pass->outcome->app_matched |= stack->count > 0;
	/* The innermost frame may also be a library's that --callers asks about. */
	if (!stack->count || (is_passed_on && stack->items[stack->count - 1]->passes_on))
		push_frame(pass, PROFILE_MARKER, "[outside the application]");
	return true;
}

static bool is_hidden(const struct facts *facts)
{
	return facts->hidden;
}

static bool hide(struct pass *pass)
{
	if (!pass->slice->hide.all.count || !drop_frames(pass, is_hidden))
		return true;
	pass->outcome->hide_matched = true;
	if (!pass->stack.count)
		push_frame(pass, PROFILE_MARKER, "[hidden]");
	return true;
}

/* A table keeps the other samples, so that its shares are of the whole. */
static bool select_by_callers(struct pass *pass)
{
	if (!pass->slice->callers.all.count)
		return true;
	for (size_t i = 0; i < pass->stack.count; i++) {
		if (pass->stack.items[i]->facts->function.asked_about) {
			pass->outcome->callers_matched = true;
			return true;
		}
	}
	return pass->purpose == SLICE_FOR_TABLE;
}

static bool is_builtin(const struct facts *facts)
{
	return facts->origin == ORIGIN_BUILTIN;
}

/* A builtin has no file and no package, so its time belongs to those of its caller. */
static bool charge_builtins_to_callers(struct pass *pass)
{
	if (pass->slice->by != SLICE_BY_FILE && pass->slice->by != SLICE_BY_PACKAGE)
		return true;
	if (drop_frames(pass, is_builtin) && !pass->stack.count)
		push_frame(pass, PROFILE_MARKER, "[builtin]");
	return true;
}

/* A heap's frames mean little alone, so a table shows each with those above it. */
static bool spell_paths(struct pass *pass)
{
	slice_stack *stack = &pass->stack;

	if (!pass->is_heap || pass->purpose != SLICE_FOR_TABLE || pass->slice->callers.all.count)
		return true;
	for (size_t i = 1; i < stack->count; i++) {
		const struct profile_function *holder = &stack->items[i - 1]->facts->function;
		AUTO(free)
		char *path = xasprintf("%s" SLICE_PATH_SEPARATOR "%s", holder->name,
				       stack->items[i]->facts->function.name);

		stack->items[i] = frame_facts_add(&pass->facts, holder->kind, path);
	}
	return true;
}

static bool invert(struct pass *pass)
{
	slice_stack *stack = &pass->stack;

	if (!pass->slice->inverted || is_arranged_later(pass))
		return true;
	for (size_t i = 0; i < stack->count / 2; i++) {
		struct slice_frame *outer = stack->items[i];

		stack->items[i] = stack->items[stack->count - 1 - i];
		stack->items[stack->count - 1 - i] = outer;
	}
	return true;
}

static bool add_label_root(struct pass *pass)
{
	slice_stack *stack = &pass->stack;

	if (pass->slice->by != SLICE_BY_LABEL || is_arranged_later(pass))
		return true;

	AUTO(free) char *name = slice_label_name(&pass->sample, pass->slice->label);
	push_frame(pass, PROFILE_MARKER, name);

	struct slice_frame *root = stack->items[stack->count - 1];
	memmove(stack->items + 1, stack->items, (stack->count - 1) * sizeof *stack->items);
	stack->items[0] = root;
	return true;
}

static bool (*const steps[])(struct pass *pass) = {
	select_by_duration,
	label_class,
	select_by_labels,
	name_native_code,
	fold_runtime,
	label_finalizer,
	show_gvl_wait,
	match_new_functions,
	focus,
	hide_native,
	keep_application,
	hide,
	select_by_callers,
	charge_builtins_to_callers,
	spell_paths,
	invert,
	add_label_root,
};

char *slice_label_name(const struct profile_sample *sample, const char *key)
{
	const char *value = profile_sample_label(sample, key);

	return value ? xstrdup(value) : xasprintf("[no %s]", key);
}

static bool run_steps(struct pass *pass, const struct profile_sample *sample)
{
	pass->sample = *sample;
	VEC_RESERVE(pass->stack, sample->depth);
	pass->stack.count = sample->depth;
	for (size_t i = 0; i < sample->depth; i++)
		pass->stack.items[sample->depth - 1 - i] =
			&pass->facts.frames[sample->locations[i]];
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (!steps[i](pass))
			return false;
	return true;
}

static void pass_guard(struct pass *pass)
{
	frame_facts_guard(&pass->facts);
	free(pass->stack.items);
	free(pass->changed_labels.items);
}

bool slice_changes(const struct slice *slice, enum slice_purpose purpose)
{
	return purpose != SLICE_FOR_PROGRAMS || slice->has_stretch || slice->slower_than_ns ||
	       slice->where.count || slice->focus.all.count || slice->hide.all.count ||
	       slice->callers.all.count || slice->no_native || slice->app || slice->inverted ||
	       slice->by != SLICE_BY_FUNCTION;
}

/* `numbers` has the new number of each sample, or 0 for one that was dropped. */
static void copy_moments(const struct stretch *stretch, const uint32_t *numbers,
			 struct profile *copy)
{
	for (size_t i = 0; i < stretch->moments.count; i++) {
		struct profile_moment moment = stretch->moments.items[i];

		moment.sample = numbers[moment.sample];
		if (moment.sample)
			profile_add_moment(copy, &moment);
	}
}

static void copy_readings(const struct slice *slice, const struct stretch *stretch,
			  const struct profile *profile, struct profile *copy)
{
	size_t count;
	const struct profile_reading *readings = profile_readings(profile, &count);

	for (size_t i = 0; i < count; i++) {
		uint64_t since_start =
			(uint64_t)readings[i].unix_ns - (uint64_t)stretch->start_unix_ns;

		if (!slice->has_stretch || since_start <= (uint64_t)stretch->duration_ns)
			profile_add_reading(copy, &readings[i]);
	}
}

struct profile *slice_apply(const struct slice *slice, enum slice_purpose purpose,
			    const struct profile *profile, const struct profile *peer,
			    struct slice_outcome *outcome)
{
	AUTO(free) uint32_t *numbers = xcalloc(profile_sample_count(profile) + 1, sizeof *numbers);

	return slice_apply_numbered(slice, purpose, profile, peer, outcome, numbers);
}

struct profile *slice_apply_numbered(const struct slice *slice, enum slice_purpose purpose,
				     const struct profile *profile, const struct profile *peer,
				     struct slice_outcome *outcome, uint32_t *numbers)
{
	struct slice_outcome unwanted = { 0 };
	AUTO(pass)
	struct pass pass = {
		.slice = slice,
		.purpose = purpose,
		.outcome = outcome ? outcome : &unwanted,
		.is_heap = profile_is_heap(profile),
	};
	bool ranking_takes_lines = slice->by == SLICE_BY_LINE && purpose == SLICE_FOR_TABLE;
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	AUTO(stretch) struct stretch stretch;
	AUTO(copier) struct copier copier;

	frame_facts_init(&pass.facts, profile, peer);
	if (slice->app || profile_info(profile)->has_requests)
		pass_through_mark(&pass.facts, profile);
	stretch_init(&stretch, profile, slice->from_ns, slice->to_ns);
	copier_init(&copier, profile, ranking_takes_lines ? SLICE_BY_FUNCTION : slice->by,
		    is_for_people(&pass) && !slice->all_frames);
	if (is_for_people(&pass))
		profile_keep_stacks_apart(copier.profile);
	while (profile_next(profile, &cursor)) {
		if (slice->has_stretch && !stretch_take_values(&stretch, &cursor))
			continue;
		pass.outcome->in_stretch = true;
		if (run_steps(&pass, &cursor.sample))
			numbers[cursor.position] = copier_add(&copier, &pass.stack, &pass.sample);
	}
	copy_moments(&stretch, numbers, copier.profile);
	copy_readings(slice, &stretch, profile, copier.profile);
	slice_copy_requests(slice, profile, copier.profile);
	if (slice->has_stretch) {
		profile_set_time(copier.profile, stretch.start_unix_ns, stretch.duration_ns);
		/* They give the figures of the whole run. */
		profile_clear_comments(copier.profile);
	}
	return TAKE(copier.profile);
}
