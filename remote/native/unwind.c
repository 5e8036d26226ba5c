#include "remote/native/unwind.h"

#include "remote/native/fallback.h"
#include "remote/native/libunwind_step.h"
#include "remote/native/rule_step.h"
#include "remote/process/registers.h"

void unwinder_init(struct unwinder *unwinder, const struct cpu *cpu, bool reference)
{
	*unwinder = (struct unwinder){
		.reference = reference,
		.libunwind = libunwind_create(),
		.lifter = lifter_create(cpu),
	};
}

void unwinder_deinit(struct unwinder *unwinder)
{
	libunwind_destroy(unwinder->libunwind);
	lifter_destroy(unwinder->lifter);
}

/* The frame above the one being stepped.  A pc of 0 means that there is none. */
struct caller {
	struct regs regs;
	bool interrupted;
};

void unwinder_open_tables(struct unwinder *unwinder, const struct walk_input *input)
{
	const struct module *module = unwinder->unopened;
	bool had_rules = cfi_is_loaded(module->image);

	cfi_load(module->image);
	/* On the fast path most modules never need libunwind. */
	if (had_rules || unwinder->reference)
		libunwind_open(unwinder->libunwind, module, input->outer_tid);
}

static enum walk_status step_by_libunwind(struct unwinder *unwinder, const struct walk *walk,
					  struct native_frame *frame, struct caller *caller)
{
	if (!libunwind_is_open(unwinder->libunwind, frame->module)) {
		unwinder->unopened = frame->module;
		return WALK_UNPREPARED;
	}
	return libunwind_step(unwinder->libunwind, walk, frame, caller->interrupted, &caller->regs);
}

static enum walk_status step_by_plain_rule(struct unwinder *unwinder, const struct walk *walk,
					   const struct cfi_rule *rule, struct native_frame *frame,
					   struct caller *caller)
{
	const struct cpu *cpu = walk->in.space->cpu;
	enum walk_status status = rule_step(walk, rule, &frame->regs, &caller->regs);

	if (status != WALK_UNKNOWN_REGISTER)
		return status;

	if (cpu->has_link_register && frame->interrupted && rule->cfa_register == cpu->sp)
		return fallback_without_link(unwinder->lifter, walk, frame, &caller->regs);
	return fallback_without_fp(unwinder->lifter, walk, frame, &caller->regs);
}

static const struct cfi_rule *rule_of(const struct native_frame *frame)
{
	return cfi_rule_at(frame->module->image, native_frame_address(frame) - frame->module->bias);
}

static enum walk_status step_by_rule_cache(struct unwinder *unwinder, const struct walk *walk,
					   struct native_frame *frame, struct caller *caller)
{
	const struct cfi_rule *rule = rule_of(frame);

	switch (rule->kind) {
	case CFI_PLAIN:
		return step_by_plain_rule(unwinder, walk, rule, frame, caller);
	case CFI_ROOT:
		caller->regs.pc = 0;
		return WALK_OK;
	case CFI_SWITCH:
		return WALK_VM_IN_TRANSITION;
	case CFI_COMPLEX:
		return step_by_libunwind(unwinder, walk, frame, caller);
	}

	caller->interrupted = rule->kind == CFI_SIGNAL;
	/* The kernel's signal frame is read directly, since not every trampoline has true CFI. */
	if (fallback_is_sigreturn(walk, frame->regs.pc)) {
		caller->interrupted = true;
		return registers_from_signal_frame(walk->in.memory, frame->sp, &caller->regs)
			       ? WALK_OK
			       : WALK_UNREADABLE;
	}
	if (rule->kind == CFI_SIGNAL)
		return step_by_libunwind(unwinder, walk, frame, caller);
	return fallback_without_cfi(unwinder->lifter, walk, frame, &caller->regs);
}

static enum walk_status step_in_module(struct unwinder *unwinder, const struct walk *walk,
				       struct native_frame *frame, struct caller *caller)
{
	if (!cfi_is_loaded(frame->module->image)) {
		unwinder->unopened = frame->module;
		return WALK_UNPREPARED;
	}
	if (!unwinder->reference)
		return step_by_rule_cache(unwinder, walk, frame, caller);

	/* In longjmp the CFI leads to where the thread is going, and libunwind would follow it. */
	if (frame->interrupted && rule_of(frame)->kind == CFI_SWITCH)
		return WALK_VM_IN_TRANSITION;

	caller->interrupted = fallback_is_sigreturn(walk, frame->regs.pc);

	/* Where libunwind finds no caller, it cannot tell a root from a frame that it cannot take.
	 */
	enum walk_status status = step_by_libunwind(unwinder, walk, frame, caller);
	if (status != WALK_NO_UNWIND_INFO && status != WALK_UNKNOWN_REGISTER)
		return status;
	caller->interrupted = false;
	return step_by_rule_cache(unwinder, walk, frame, caller);
}

static enum step_result offer_to_vms(struct walk *walk, struct vm *const *vms, size_t vm_count,
				     struct regs *caller)
{
	for (size_t i = 0; i < vm_count; i++) {
		struct vm *vm = vms[i];

		if (!vm->runtime->step)
			continue;
		caller->known = 0;

		enum step_result result = vm->runtime->step(vm, walk, caller);
		if (result != STEP_PASS)
			return result;
	}
	return STEP_PASS;
}

/* A stack grows down, so callers lie above, unless they are on another stack. */
static bool makes_progress(const struct walk *walk, const struct native_frame *frame,
			   const struct caller *caller, addr_t caller_sp)
{
	if (caller_sp > frame->sp || caller->interrupted)
		return true;
	if (caller_sp == frame->sp)
		return frame->interrupted;
	return space_mapping_at(walk->in.space, caller_sp) !=
	       space_mapping_at(walk->in.space, frame->sp);
}

static enum walk_status step_natively(struct unwinder *unwinder, struct walk *walk,
				      const struct mapping *mapping, struct caller *caller)
{
	struct native_frame *frame = &walk->native.items[walk->native.count - 1];

	if (!mapping || !mapping->executable) {
		/* Either the mappings are out of date or this is no frame at all. */
		unwinder->unknown_code = native_frame_address(frame);
		walk->native.count--;
		return WALK_UNPREPARED;
	}

	enum walk_status status =
		frame->module ? step_in_module(unwinder, walk, frame, caller)
			      : fallback_without_cfi(unwinder->lifter, walk, frame, &caller->regs);
	if (status == WALK_OK && caller->regs.pc &&
	    !makes_progress(walk, frame, caller, caller->regs.value[walk->in.space->cpu->sp]))
		return WALK_BAD_FRAME;
	return status;
}

/* Whether a thread has crashed by going to an address that has no code, such as 0.  Only a core
 * file's mappings are sure to be up to date. */
static bool is_wild(const struct walk *walk, const struct caller *next)
{
	const struct space *space = walk->in.space;
	addr_t sp;

	if (space->live || walk->in.task || !next->interrupted ||
	    !regs_get(&next->regs, space->cpu->sp, &sp))
		return false;

	const struct mapping *mapping = space_mapping_at(space, next->regs.pc);
	return !mapping || !mapping->executable;
}

static enum walk_status unwind_frames(struct unwinder *unwinder, struct walk *walk,
				      const struct regs *leaf, struct vm *const *vms,
				      size_t vm_count)
{
	struct caller next = { *leaf, .interrupted = true };
	const struct mapping *mapping = NULL;
	enum walk_status status = WALK_OK;

	if (!next.regs.pc && !is_wild(walk, &next))
		return WALK_NOT_STOPPED;
	while (status == WALK_OK && (next.regs.pc || is_wild(walk, &next))) {
		if (walk->native.count >= walk->in.max_depth)
			return WALK_TOO_DEEP;

		struct native_frame *frame = VEC_PUSH(walk->native);
		frame->regs = next.regs;
		frame->sp = next.regs.value[walk->in.space->cpu->sp];
		frame->interrupted = next.interrupted;
		frame->plumbing = false;
		frame->is_wild = is_wild(walk, &next);
		if (!mapping || !range_contains(mapping->range, native_frame_address(frame)))
			mapping = space_mapping_at(walk->in.space, native_frame_address(frame));
		frame->module = mapping && mapping->executable ? mapping->module : NULL;

		next.interrupted = false;
		if (frame->is_wild) {
			status =
				fallback_after_wild_call(unwinder->lifter, walk, frame, &next.regs);
			continue;
		}
		switch (offer_to_vms(walk, vms, vm_count, &next.regs)) {
		case STEP_PASS:
			status = step_natively(unwinder, walk, mapping, &next);
			break;
		case STEP_DONE:
			break;
		case STEP_ROOT:
			return WALK_OK;
		case STEP_FAILED:
			return walk->native_status ? walk->native_status : WALK_BAD_FRAME;
		}
	}
	return status;
}

void unwind(struct unwinder *unwinder, struct walk *walk, const struct regs *leaf,
	    struct vm *const *vms, size_t vm_count)
{
	unwinder->unopened = NULL;
	unwinder->unknown_code = 0;
	walk->native_status = unwind_frames(unwinder, walk, leaf, vms, vm_count);
}
