#include "remote/sample/stack.h"

#include <inttypes.h>
#include <string.h>

#include "remote/host.h"
#include "remote/native/names.h"

static void push_marker(struct stack *stack, struct functions *functions, const char *name)
{
	*VEC_PUSH(stack->frames) = (struct frame){ .function = functions_marker(functions, name) };
}

/* False if what a host has read is stale. */
static bool name_request(struct stack *stack, const struct vm *vm, const struct walk *walk)
{
	for (size_t i = 0; walk->in.requests.endpoints && i < vm->hosts.count; i++) {
		struct host *host = vm->hosts.items[i];
		enum naming naming =
			host->kind->label ? host->kind->label(host, walk, stack) : NAMING_DONE;

		if (naming == NAMING_STALE)
			return false;
	}
	return true;
}

/* False if a name is stale. */
static bool name_script_frames(struct stack *stack, struct target *target, const struct walk *walk)
{
	bool in_time = true;

	VEC_RESERVE(stack->script, walk->script.count);
	stack->script.count = walk->script.count;
	if (walk->script.count)
		memset(stack->script.items, 0, walk->script.count * sizeof *stack->script.items);
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];
		enum naming naming = vm->runtime->name_frames(vm, walk->in.memory, walk,
							      stack->script.items, &stack->labels);

		in_time &= naming == NAMING_DONE;
		if (in_time)
			in_time = name_request(stack, vm, walk);
	}
	return in_time;
}

static void push_script(struct stack *stack, struct functions *functions, const struct walk *walk,
			size_t index)
{
	const struct script_frame *frame = &walk->script.items[index];
	struct frame named = stack->script.items[index];

	named.compiled = frame->compiled;
	named.key = walk->locals.all.count ? script_frame_key(frame) : 0;
	if (frame->marker)
		push_marker(stack, functions, frame->marker);
	else if (!named.function)
		push_marker(stack, functions, "[unknown]");
	else
		*VEC_PUSH(stack->frames) = named;
}

static void push_native(struct stack *stack, struct target *target,
			const struct native_frame *frame, bool named_only)
{
	addr_t address = native_frame_address(frame);

	if (frame->is_wild) {
		AUTO(free) char *marker = xasprintf("[no code at 0x%" PRIx64 "]", frame->regs.pc);

		push_marker(stack, target->catalog->functions, marker);
		return;
	}
	if (!frame->module) {
		push_marker(stack, target->catalog->functions, "[generated code]");
		return;
	}

	const struct native_name *name =
		native_name_at(target->catalog, frame->module, target->root, address);
	for (size_t i = 0; i < name->count && (name->has_symbol || !named_only); i++)
		*VEC_PUSH(stack->frames) = (struct frame){
			.function = name->sources[i].function,
			.line = name->sources[i].line,
			.address = address,
			.module = frame->module,
		};
}

/* One past the script frame nearest the root; 0 if there is none. */
static size_t script_end(const struct merged *merged)
{
	size_t end = merged->frames.count;

	while (end && !merged->frames.items[end - 1].run)
		end--;
	return end;
}

static void push_frames(struct stack *stack, struct target *target, const struct walk *walk,
			enum frame_filter filter)
{
	size_t end = script_end(&stack->merged);
	const struct vm *callee_vm = NULL;

	for (size_t i = 0; i < stack->merged.frames.count; i++) {
		const struct merged_frame *entry = &stack->merged.frames.items[i];

		if (entry->run) {
			push_script(stack, target->catalog->functions, walk, entry->index);
			if (!walk->script.items[entry->index].marker)
				callee_vm = entry->run->vm;
			continue;
		}

		const struct native_frame *frame = &walk->native.items[entry->index];
		bool between_scripts = callee_vm && i < end && frame->module == callee_vm->module;
		/* Plumbing gives way to the script frames that it runs, if there are any. */
		if (filter == FRAMES_ALL || (filter == FRAMES_DEFAULT && !(frame->plumbing && end)))
			push_native(stack, target, frame,
				    filter == FRAMES_DEFAULT && between_scripts);
	}
}

static void label_innermost_run(struct stack *stack, const struct walk *walk)
{
	const struct script_run *innermost = NULL;

	for (size_t i = 0; i < walk->runs.count; i++)
		if (!innermost || walk->runs.items[i].anchor < innermost->anchor)
			innermost = &walk->runs.items[i];
	if (!innermost)
		return;
	labels_set(&stack->labels, LABEL_RUNTIME, innermost->vm->runtime->name);
	labels_set(&stack->labels, LABEL_VM_STATE, vm_state_text(innermost->state));
}

static void push_truncation(struct stack *stack, struct functions *functions)
{
	AUTO(free) char *marker = xasprintf("[truncated: %s]", walk_status_text(stack->status));

	push_marker(stack, functions, marker);
}

/* Code without a symbol goes by its caller in the same binary, as it does in the views. */
static const char *leaf_name(struct target *target, const struct walk *walk)
{
	const struct native_frame *leaf = walk->native.items, *end = leaf + walk->native.count;
	const char *innermost = NULL;

	for (const struct native_frame *frame = leaf; frame < end && frame->module == leaf->module;
	     frame++) {
		const struct native_name *name = native_name_at(
			target->catalog, frame->module, target->root, native_frame_address(frame));

		if (name->has_symbol)
			return name->sources[0].function->name;
		if (!innermost)
			innermost = name->sources[0].function->name;
	}
	return innermost;
}

/* For a stack that the filter has emptied.  Views for people show the label in the marker's place.
 */
static void push_native_code(struct stack *stack, struct target *target, const struct walk *walk)
{
	const struct native_frame *leaf = walk->native.count ? &walk->native.items[0] : NULL;

	push_marker(stack, target->catalog->functions, MARKER_NATIVE_CODE);
	if (!leaf || !leaf->module)
		return;

	labels_set(&stack->labels, LABEL_NATIVE_LEAF, leaf_name(target, walk));
}

void stack_give_up(struct stack *stack, struct target *target, enum walk_status status)
{
	stack->script.count = 0;
	stack->frames.count = 0;
	stack->status = status;
	stack->has_room = false;
	stack->request = (struct request_mark){ 0 };
	stack->last_request.key = stack->ticket = 0;
	labels_set(&stack->labels, LABEL_ENDPOINT, "");
	labels_set(&stack->labels, LABEL_METHOD, "");
	labels_set(&stack->labels, LABEL_PATH, "");
	labels_set(&stack->labels, LABEL_QUERY, "");
	for (enum label_key key = LABEL_FIRST_CHOSEN; key < LABEL_SLOT_COUNT; key++)
		labels_set(&stack->labels, key, "");
	push_truncation(stack, target->catalog->functions);
}

/* What has crashed a program has often damaged its VM too.  The native frames alone would then pass
 * for the whole stack. */
static bool has_lost_script(const struct target *target, const struct walk *walk)
{
	if (target->space.live || walk->native_status != WALK_OK || walk->runs.count)
		return false;
	for (size_t i = 0; i < walk->native.count; i++) {
		const struct native_frame *frame = &walk->native.items[i];

		if (frame->plumbing)
			return true;
		for (size_t k = 0; k < target->refused.count; k++)
			if (frame->module == target->refused.items[k]->module)
				return true;
	}
	return walk->script_status == WALK_UNPREPARED;
}

enum naming stack_build(struct stack *stack, struct target *target, struct walk *walk,
			enum frame_filter filter, size_t max_depth)
{
	struct functions *functions = target->catalog->functions;

	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		if (vm->runtime->finish_runs)
			vm->runtime->finish_runs(vm, walk->in.memory, walk);
	}
	stack->labels = walk->labels;
	stack->lock_wait = walk->lock_wait;
	stack->age_ms = -1;
	stack->request = walk->request;
	stack->last_request.key = stack->ticket = 0;
	label_innermost_run(stack, walk);

	bool in_time = name_script_frames(stack, target, walk);
	if (!in_time) {
		stack_give_up(stack, target, WALK_STALE_OBJECT);
		return NAMING_STALE;
	}

	merge(walk, &stack->merged);
	stack->status = has_lost_script(target, walk) ? WALK_SCRIPT_LOST : stack->merged.status;
	stack->frames.count = 0;
	if (walk->marker)
		push_marker(stack, functions, walk->marker);
	push_frames(stack, target, walk, filter);
	stack->has_room = walk_says(walk, WALK_TOO_DEEP) && stack->frames.count <= max_depth;
	if (stack->frames.count > max_depth) {
		stack->frames.count = max_depth;
		stack->status = WALK_TOO_DEEP;
	}
	if (stack->status != WALK_OK)
		push_truncation(stack, functions);
	else if (!stack->frames.count)
		push_native_code(stack, target, walk);
	return NAMING_DONE;
}

void stack_deinit(struct stack *stack)
{
	free(stack->frames.items);
	free(stack->merged.frames.items);
	free(stack->merged.runs.items);
	free(stack->script.items);
}
