#include "remote/native/fallback.h"

#include "extract/code/epilogue.h"
#include "extract/code/prologue.h"
#include "remote/native/rule_step.h"
#include "remote/process/registers.h"

enum {
	CACHED_MAX = 4096,
	FRAME_SIZE_MAX = 1 << 20,
	ROOT_REACH = 4096,
};

static bool is_return_address(struct lifter *lifter, const struct walk *walk, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(walk->space, address);
	addr_t callee;

	if (!lifter || !mapping || !mapping->executable)
		return false;
	if (!mapping->module)
		return lift_call_before(lifter, walk->memory, address, &callee);
	return lift_call_before(lifter, image_memory(mapping->module->image),
				address - mapping->module->bias, &callee);
}

bool fallback_is_sigreturn(const struct walk *walk, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(walk->space, address);
	const struct module *module = mapping ? mapping->module : NULL;

	return module &&
	       registers_is_sigreturn(image_memory(module->image), address - module->bias);
}

static bool checked_step(struct lifter *lifter, const struct walk *walk,
			 const struct cfi_rule *rule, const struct regs *callee,
			 struct regs *caller)
{
	return rule->kind == CFI_PLAIN && rule_step(walk, rule, callee, caller) == WALK_OK &&
	       (is_return_address(lifter, walk, caller->pc) ||
		fallback_is_sigreturn(walk, caller->pc));
}

static bool step_by_epilogue(struct lifter *lifter, const struct walk *walk,
			     const struct native_frame *frame, struct regs *caller)
{
	if (!lifter || !frame->module)
		return false;

	struct cache *rules = &frame->module->binary->derived_rules;
	addr_t pc = frame->regs.pc - frame->module->bias;
	uint64_t key = (pc << 2) | 2 | frame->interrupted;
	struct cfi_rule *rule = cache_get(rules, key);

	if (!rules->limit)
		*rules = CACHE_OF(struct cfi_rule, CACHED_MAX, NULL);
	if (!rule) {
		rule = cache_put(rules, key);
		*rule = epilogue_rule(lifter, frame->module->image, pc, !frame->interrupted);
	}
	return checked_step(lifter, walk, rule, &frame->regs, caller);
}

/* fp -> [caller's fp][return address] */
static bool step_by_frame_pointer(struct lifter *lifter, const struct walk *walk,
				  const struct native_frame *frame, struct regs *caller)
{
	const struct cpu *cpu = walk->space->cpu;
	const struct cfi_rule rule = {
		.kind = CFI_PLAIN,
		.cfa_register = cpu->fp,
		.cfa_offset = 16,
		.saved_count = 2,
		.saved_register = { cpu->fp, cpu->return_address },
		.saved_offset = { -16, -8 },
	};
	addr_t fp;

	if (!regs_get(&frame->regs, cpu->fp, &fp) || fp % sizeof(addr_t) ||
	    fp - frame->sp > FRAME_SIZE_MAX ||
	    !checked_step(lifter, walk, &rule, &frame->regs, caller))
		return false;
	/* The function may have saved and changed any other register. */
	caller->known &= 1u << cpu->fp | 1u << cpu->sp;
	return true;
}

static addr_t stack_end(const struct walk *walk, addr_t sp)
{
	const struct mapping *stack = space_mapping_at(walk->space, sp);
	addr_t end = stack ? stack->range.end : 0;

	if (walk->space->stack_start >= sp && walk->space->stack_start < end)
		return walk->space->stack_start;
	/* C libraries put a thread's control block on top of its stack. */
	return walk->thread_pointer >= sp && walk->thread_pointer < end ? walk->thread_pointer
									: end;
}

/* Start-up code often has no CFI and never returns.  At the very end of the
 * stack, no return address is left above the root, and one above its callee. */
static bool step_at_stack_end(struct lifter *lifter, const struct walk *walk,
			      const struct native_frame *frame, struct regs *caller)
{
	addr_t end = stack_end(walk, frame->sp), word;

	if (!frame->module || end - frame->sp > ROOT_REACH)
		return false;
	*caller = (struct regs){ 0 };
	for (addr_t slot = frame->sp; slot < end; slot += sizeof word) {
		if (!mem_u64(walk->memory, slot, &word))
			return false;
		if (!is_return_address(lifter, walk, word & walk->pointer_mask))
			continue;
		if (caller->pc)
			return false;
		caller->pc = word & walk->pointer_mask;
		regs_set(caller, walk->space->cpu->sp, slot + sizeof word);
	}
	return true;
}

/* makecontext() makes a coroutine return to the first byte of a function. */
static bool is_planted(const struct native_frame *frame)
{
	struct addr_range function;

	return frame->module && !frame->interrupted &&
	       cfi_function_at(frame->module->image, frame->regs.pc - frame->module->bias,
			       &function);
}

enum walk_status fallback_without_cfi(struct lifter *lifter, const struct walk *walk,
				      const struct native_frame *frame, struct regs *caller)
{
	if (is_planted(frame) && !is_return_address(lifter, walk, frame->regs.pc)) {
		caller->pc = 0;
		return WALK_OK;
	}
	if (step_by_epilogue(lifter, walk, frame, caller) ||
	    step_by_frame_pointer(lifter, walk, frame, caller) ||
	    step_at_stack_end(lifter, walk, frame, caller))
		return WALK_OK;
	return frame->regs.known >> walk->space->cpu->fp & 1 ? WALK_NO_UNWIND_INFO
							     : WALK_UNKNOWN_REGISTER;
}

struct frame_distance {
	bool known;
	uint64_t bytes;
};

static const struct frame_distance *frame_distance(const struct module *module, addr_t pc)
{
	struct cache *distances = &module->binary->frame_distances;
	struct frame_distance *distance = cache_get(distances, pc);
	struct addr_range function;

	if (distance)
		return distance;
	if (!distances->limit)
		*distances = CACHE_OF(struct frame_distance, CACHED_MAX, NULL);
	distance = cache_put(distances, pc);

	AUTO(eval_destroy) struct eval *eval = eval_create_for_image(module->image);
	distance->known = eval && cfi_function_at(module->image, pc - 1, &function) &&
			  prologue_frame_distance(eval, function, pc, &distance->bytes);
	return distance;
}

enum walk_status fallback_without_fp(struct lifter *lifter, const struct walk *walk,
				     const struct native_frame *frame, struct regs *caller)
{
	const struct module *module = frame->module;
	const struct frame_distance *distance =
		frame_distance(module, frame->regs.pc - module->bias);
	struct cfi_rule rule =
		*cfi_rule_at(module->image, native_frame_address(frame) - module->bias);
	struct regs regs = frame->regs;

	regs_set(&regs, walk->space->cpu->fp, frame->sp + distance->bytes);
	return distance->known && checked_step(lifter, walk, &rule, &regs, caller)
		       ? WALK_OK
		       : WALK_UNKNOWN_REGISTER;
}
