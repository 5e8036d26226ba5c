#include "remote/native/fallback.h"

#include "extract/code/epilogue.h"
#include "extract/code/prologue.h"
#include "remote/native/rule_step.h"
#include "remote/process/registers.h"

enum {
	CACHED_MAX = 4096,
	CALLER_SIZE_MAX = 2048,
	FRAME_SIZE_MAX = 1 << 20,
	ROOT_REACH = 4096,
	STUB_LENGTH_MAX = 6,
};

static bool is_return_address(struct lifter *lifter, const struct walk *walk, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(walk->in.space, address);
	addr_t callee;

	if (!lifter || !mapping || !mapping->executable)
		return false;
	if (!mapping->module)
		return lift_call_before(lifter, walk->in.memory, address, &callee);
	return lift_call_before(lifter, image_memory(mapping->module->image),
				address - mapping->module->bias, &callee);
}

bool fallback_is_sigreturn(const struct walk *walk, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(walk->in.space, address);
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

const struct cfi_rule *fallback_derived_rule(struct lifter *lifter,
					     const struct native_frame *frame)
{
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
	return rule;
}

static bool step_by_epilogue(struct lifter *lifter, const struct walk *walk,
			     const struct native_frame *frame, struct regs *caller)
{
	return lifter && frame->module &&
	       checked_step(lifter, walk, fallback_derived_rule(lifter, frame), &frame->regs,
			    caller);
}

/* Code that jumps on within a few instructions, and leaves sp and the link register alone. */
static bool is_stub(struct lifter *lifter, const struct native_frame *frame)
{
	const struct cpu *cpu = lifter_cpu(lifter);
	struct instruction instruction = { .next = frame->regs.pc - frame->module->bias };

	for (int i = 0; i < STUB_LENGTH_MAX; i++) {
		if (!lift(lifter, image_memory(frame->module->image), instruction.next,
			  &instruction))
			return false;
		for (const struct op *op = instruction.ops;
		     op < instruction.ops + instruction.count; op++) {
			if (op->kind >= OP_JUMP)
				return op->kind == OP_JUMP && op->condition == IF_ALWAYS &&
				       op->a.slot >= ARM64_IP0 && op->a.slot <= ARM64_IP1;
			if (op->kind != OP_STORE && op->kind <= OP_FORGET &&
			    (op->to == cpu->sp || op->to == cpu->return_address))
				return false;
		}
	}
	return false;
}

/* On arm64 the linker's stubs have no CFI, and the frame pointer there is still the caller's. */
static bool step_by_link_register(struct lifter *lifter, const struct walk *walk,
				  const struct native_frame *frame, struct regs *caller)
{
	const struct cpu *cpu = walk->in.space->cpu;
	const struct cfi_rule rule = { .kind = CFI_PLAIN, .cfa_register = cpu->sp };

	return lifter && cpu->has_link_register && frame->interrupted && frame->module &&
	       is_stub(lifter, frame) && checked_step(lifter, walk, &rule, &frame->regs, caller);
}

/* On arm64 a frame record can lie anywhere in its frame, so it does not give the caller's sp.
 * The caller's own rule does, by where that says its record is. */
static void find_sp_by_frame_pointer(struct lifter *lifter, const struct walk *walk,
				     struct regs *regs)
{
	const struct cpu *cpu = walk->in.space->cpu;
	const struct mapping *mapping = space_mapping_at(walk->in.space, regs->pc);
	const struct native_frame frame = { .regs = *regs, .module = mapping->module };

	if (!frame.module || !cfi_is_loaded(frame.module->image))
		return;

	const struct cfi_rule *rule =
		cfi_rule_at(frame.module->image, regs->pc - 1 - frame.module->bias);
	if (rule->kind == CFI_NONE)
		rule = fallback_derived_rule(lifter, &frame);
	for (size_t i = 0; rule->kind == CFI_PLAIN && i < rule->saved_count; i++) {
		addr_t sp =
			regs->value[cpu->fp] - (addr_t)(rule->cfa_offset + rule->saved_offset[i]);

		if (rule->saved_register[i] == cpu->fp && rule->cfa_register == cpu->sp &&
		    sp - regs->value[cpu->sp] <= FRAME_SIZE_MAX)
			regs_set(regs, cpu->sp, sp);
	}
}

/* fp -> [caller's fp][return address] */
static bool step_by_frame_pointer(struct lifter *lifter, const struct walk *walk,
				  const struct native_frame *frame, struct regs *caller)
{
	const struct cpu *cpu = walk->in.space->cpu;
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
	if (cpu->has_link_register)
		find_sp_by_frame_pointer(lifter, walk, caller);
	return true;
}

static addr_t stack_end(const struct walk *walk, addr_t sp)
{
	const struct mapping *stack = space_mapping_at(walk->in.space, sp);
	addr_t end = stack ? stack->range.end : 0;

	if (walk->in.space->stack_start >= sp && walk->in.space->stack_start < end)
		return walk->in.space->stack_start;
	/* C libraries put a thread's control block on top of its stack. */
	return walk->in.thread_pointer >= sp && walk->in.thread_pointer < end
		       ? walk->in.thread_pointer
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
		if (!mem_u64(walk->in.memory, slot, &word))
			return false;
		if (!is_return_address(lifter, walk, word & walk->in.pointer_mask))
			continue;
		if (caller->pc)
			return false;
		caller->pc = word & walk->in.pointer_mask;
		regs_set(caller, walk->in.space->cpu->sp, slot + sizeof word);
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
	if (step_by_link_register(lifter, walk, frame, caller) ||
	    step_by_epilogue(lifter, walk, frame, caller) ||
	    step_by_frame_pointer(lifter, walk, frame, caller) ||
	    step_at_stack_end(lifter, walk, frame, caller))
		return WALK_OK;
	return frame->regs.known >> walk->in.space->cpu->fp & 1 ? WALK_NO_UNWIND_INFO
								: WALK_UNKNOWN_REGISTER;
}

enum walk_status fallback_after_wild_call(struct lifter *lifter, const struct walk *walk,
					  const struct native_frame *frame, struct regs *caller)
{
	const struct cpu *cpu = walk->in.space->cpu;
	const int word = sizeof(addr_t);
	struct cfi_rule rule = { .kind = CFI_PLAIN, .cfa_register = cpu->sp };

	if (!cpu->has_link_register) {
		rule.cfa_offset = word;
		rule.saved_register[0] = cpu->return_address;
		rule.saved_offset[0] = -word;
		rule.saved_count = 1;
	}
	return checked_step(lifter, walk, &rule, &frame->regs, caller) ? WALK_OK : WALK_BAD_FRAME;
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

	regs_set(&regs, walk->in.space->cpu->fp, frame->sp + distance->bytes);
	return distance->known && checked_step(lifter, walk, &rule, &regs, caller)
		       ? WALK_OK
		       : WALK_UNKNOWN_REGISTER;
}

/* Just behind the one call of `callee` in the function that starts at `caller`; or 0. */
static addr_t find_only_call(struct lifter *lifter, struct image *image, addr_t caller,
			     addr_t callee)
{
	struct addr_range function;
	addr_t found = 0, target;

	if (!cfi_function_at(image, caller, &function) || function.start != caller ||
	    function.end - caller > CALLER_SIZE_MAX)
		return 0;
	for (addr_t behind = caller; (behind += lift_alignment(lifter)) <= function.end;) {
		if (!lift_call_before(lifter, image_memory(image), behind, &target) ||
		    target != callee)
			continue;
		if (found)
			return 0;
		found = behind;
	}
	return found;
}

static bool saves_return_address_at(const struct cpu *cpu, const struct cfi_rule *rule,
				    int above_sp)
{
	for (size_t i = 0; rule->kind == CFI_PLAIN && i < rule->saved_count; i++)
		if (rule->saved_register[i] == cpu->return_address)
			return rule->cfa_register == cpu->sp &&
			       (int64_t)rule->cfa_offset + rule->saved_offset[i] == above_sp;
	return false;
}

/* GCC puts a frame record at the bottom of its frame.  The caller's record leads to the call that
 * entered the caller, and so to its code, which must call this leaf and keep its record there. */
enum walk_status fallback_without_link(struct lifter *lifter, const struct walk *walk,
				       const struct native_frame *frame, struct regs *caller)
{
	const struct cpu *cpu = walk->in.space->cpu;
	const struct module *module = frame->module;
	struct image *image = module->image;
	addr_t pc = frame->regs.pc - module->bias, outer, entered;
	const struct cfi_rule rule = *cfi_rule_at(image, pc);
	struct addr_range leaf;

	if (!lifter || !cfi_function_at(image, pc, &leaf) ||
	    !mem_u64(walk->in.memory, frame->sp + (addr_t)rule.cfa_offset + sizeof outer, &outer) ||
	    !lift_call_before(lifter, image_memory(image),
			      (outer & walk->in.pointer_mask) - module->bias, &entered))
		return WALK_UNKNOWN_REGISTER;

	addr_t link = find_only_call(lifter, image, entered, leaf.start);
	if (!link || !saves_return_address_at(cpu, cfi_rule_at(image, link - 1), sizeof outer))
		return WALK_UNKNOWN_REGISTER;

	struct regs regs = frame->regs;
	regs_set(&regs, cpu->return_address, link + module->bias);
	return rule_step(walk, &rule, &regs, caller);
}
