#include "remote/sample/stack.h"

#include <string.h>

#include "remote/native/names.h"

static void push_marker(struct stack *stack, struct functions *functions, const char *name)
{
	*VEC_PUSH(stack->frames) = (struct frame){ .function = functions_marker(functions, name) };
}

static void name_run(struct stack *stack, struct functions *functions, const struct walk *walk,
		     const struct script_run *run)
{
	const struct script_frame *frames = walk->script.items + run->first;
	struct frame *named = stack->script.items + run->first;

	memset(named, 0, run->count * sizeof *named);
	run->vm->runtime->name_frames(run->vm, walk->memory, frames, run->count, named);
	for (size_t i = 0; i < run->count; i++) {
		if (frames[i].marker || !named[i].function)
			named[i] = (struct frame){ .function = functions_marker(
							   functions, frames[i].marker
									      ? frames[i].marker
									      : "[unknown]") };
		else
			named[i].compiled = frames[i].compiled;
	}
}

static void push_native(struct stack *stack, struct target *target,
			const struct native_frame *frame, bool named_only)
{
	addr_t address = native_frame_address(frame);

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
			*VEC_PUSH(stack->frames) = stack->script.items[entry->index];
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

static void describe(struct stack *stack, const struct target *target, const struct walk *walk)
{
	const struct script_run *innermost = NULL;

	for (size_t i = 0; i < walk->runs.count; i++)
		if (!innermost || walk->runs.items[i].anchor < innermost->anchor)
			innermost = &walk->runs.items[i];
	stack->labels = walk->labels;
	if (innermost) {
		labels_set(&stack->labels, LABEL_RUNTIME, innermost->vm->runtime->name);
		labels_set(&stack->labels, LABEL_VM_STATE, vm_state_text(innermost->state));
	}
	for (size_t i = 0; walk->vm_thread && i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];
		char name[LABEL_VALUE_SIZE];

		if (vm->runtime->name_thread &&
		    vm->runtime->name_thread(vm, walk->memory, walk->vm_thread, name, sizeof name))
			labels_set(&stack->labels, LABEL_THREAD_NAME, name);
	}
}

void stack_build(struct stack *stack, struct target *target, struct walk *walk,
		 enum frame_filter filter)
{
	struct functions *functions = target->catalog->functions;

	for (size_t i = 0; i < target->vms.count; i++)
		if (target->vms.items[i]->runtime->refine)
			target->vms.items[i]->runtime->refine(target->vms.items[i], walk->memory,
							      walk);
	VEC_RESERVE(stack->script, walk->script.count);
	for (size_t i = 0; i < walk->runs.count; i++)
		if (walk->runs.items[i].count)
			name_run(stack, functions, walk, &walk->runs.items[i]);
	describe(stack, target, walk);

	merge(walk, &stack->merged);
	stack->status = stack->merged.status;
	stack->frames.count = 0;
	push_frames(stack, target, walk, filter);
	if (stack->frames.count > walk->max_depth) {
		stack->frames.count = walk->max_depth;
		stack->status = WALK_TOO_DEEP;
	}

	if (stack->status != WALK_OK) {
		char marker[64];

		snprintf(marker, sizeof marker, "[truncated: %s]", walk_status_text(stack->status));
		push_marker(stack, functions, marker);
	} else if (!stack->frames.count) {
		push_marker(stack, functions, "[native code]");
	}
}

void stack_deinit(struct stack *stack)
{
	free(stack->frames.items);
	free(stack->merged.frames.items);
	free(stack->script.items);
}
