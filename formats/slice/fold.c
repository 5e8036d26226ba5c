#include "formats/slice/fold.h"

#include <string.h>

#include "base/label_rules.h"

/* The script frames of a stack lie from `first` up to `end`.  Both are 0 if there are none. */
struct script_range {
	size_t first, end;
};

static struct script_range find_scripts(const slice_stack *stack)
{
	struct script_range range = { 0, stack->count };

	while (range.end && !slice_frame_is_script(stack->items[range.end - 1]))
		range.end--;
	while (range.first < range.end && !slice_frame_is_script(stack->items[range.first]))
		range.first++;
	return range;
}

bool fold_is_collector(const struct facts *facts)
{
	return facts->origin == ORIGIN_MARKER && !strcmp(facts->function.name, MARKER_GC);
}

/* Where a frame stands, as far as that tells whose it is. */
struct setting {
	const struct facts *caller; /* or NULL */
	bool caller_folded, below_script;
	bool called_by_interpreter;
};

static bool serves_script(const struct facts *facts, const struct setting *setting)
{
	const struct facts *caller = setting->caller;
	bool caller_is_native = caller && caller->function.kind == PROFILE_NATIVE;

	switch (facts->origin) {
	case ORIGIN_RUNTIME:
		return true;
	case ORIGIN_LIBC:
		return setting->caller_folded || (setting->below_script && !caller_is_native);
	case ORIGIN_EMBEDDER:
		/* The runtime's static functions have no prefix that would tell them from the
		 * host's. */
		if (!setting->below_script || !caller)
			return false;
		return setting->caller_folded || setting->called_by_interpreter ||
		       caller->is_lua_library || fold_is_collector(caller) ||
		       (facts->nameless && !caller_is_native);
	default:
		return false;
	}
}

/* An address says nothing to a reader, and neither do the helpers of a function of libc. */
static bool is_detail_of(const struct facts *facts, const struct facts *caller)
{
	bool is_helper =
		facts->origin == ORIGIN_LIBC && (*facts->function.name == '_' || !facts->blocks);

	return (facts->nameless || is_helper) && facts->binary == caller->binary;
}

/* How many frames at the root only start the runtime, as `_start` and `start_thread` do. */
static size_t count_starters(const slice_stack *stack, struct script_range scripts)
{
	for (size_t i = 0; i < scripts.first; i++) {
		enum origin origin = stack->items[i]->facts->origin;

		if (origin != ORIGIN_LIBC && origin != ORIGIN_RUNTIME)
			return 0;
	}
	return scripts.first;
}

/* Under the collector's marker stand the native frames that allocated.  The time is not theirs. */
static void end_at_collector(slice_stack *stack)
{
	size_t end = stack->count;

	while (end && slice_frame_is_native(stack->items[end - 1]))
		end--;
	if (end && fold_is_collector(stack->items[end - 1]->facts))
		stack->count = end;
}

void fold_stack(slice_stack *stack, bool interpreting)
{
	struct script_range scripts = find_scripts(stack);
	struct setting setting = { 0 };
	size_t kept = 0;

	for (size_t i = count_starters(stack, scripts); i < stack->count; i++) {
		struct slice_frame *frame = stack->items[i];

		setting.below_script = i > scripts.first;
		setting.called_by_interpreter = interpreting && i == scripts.end;

		bool folded = scripts.end && serves_script(frame->facts, &setting);
		bool is_detail = kept && is_detail_of(frame->facts, stack->items[kept - 1]->facts);
		if (!folded && !is_detail)
			stack->items[kept++] = frame;
		setting.caller = frame->facts;
		setting.caller_folded = folded;
	}
	stack->count = kept;
	if (setting.caller_folded)
		end_at_collector(stack);
}

void fold_name_bodies(slice_stack *stack, struct frame_facts *all)
{
	const struct facts *builtin = NULL;

	for (size_t i = 0; i < stack->count; i++) {
		const struct facts *facts = stack->items[i]->facts;

		/* A name such as "<C function>" would tell less than the address. */
		if (facts->origin == ORIGIN_BUILTIN && *facts->function.name != '<')
			builtin = facts;
		else if (builtin && facts->nameless)
			stack->items[i] = frame_facts_add_body(all, builtin, stack->items[i]);
		else
			builtin = NULL;
	}
}
