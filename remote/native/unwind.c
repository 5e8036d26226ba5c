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

static enum walk_status step_in_module(struct unwinder *unwinder, const struct walk *walk,
				       const struct native_frame *frame, struct caller *caller)
{
	struct image *image = frame->module->image;

	if (!cfi_is_loaded(image)) {
		unwinder->unloaded = image;
		return WALK_UNPREPARED;
	}

	const struct cfi_rule *rule =
		cfi_rule_at(image, native_frame_address(frame) - frame->module->bias);
	if ((rule->kind == CFI_NONE || (rule->kind == CFI_SIGNAL && !unwinder->reference)) &&
	    fallback_is_sigreturn(walk, frame->regs.pc)) {
		caller->interrupted = true;
		return registers_from_signal_frame(walk->memory, frame->sp, &caller->regs)
			       ? WALK_OK
			       : WALK_UNREADABLE;
	}
	if (rule->kind == CFI_NONE)
		return fallback_without_cfi(unwinder->lifter, walk, frame, &caller->regs);
	if (rule->kind == CFI_SWITCH)
		return WALK_VM_IN_TRANSITION;
	if (rule->kind == CFI_ROOT) {
		caller->regs.pc = 0;
		return WALK_OK;
	}

	bool plain = rule->kind == CFI_PLAIN;
	bool may_need_link = walk->space->cpu->has_link_register && frame->interrupted &&
			     rule->cfa_register == walk->space->cpu->sp;
	caller->interrupted = rule->kind == CFI_SIGNAL;
	enum walk_status status = plain && !unwinder->reference
					  ? rule_step(walk, rule, &frame->regs, &caller->regs)
					  : libunwind_step(unwinder->libunwind, walk, frame,
							   caller->interrupted, &caller->regs);
	if (status == WALK_NO_UNWIND_INFO && plain)
		status = rule_step(walk, rule, &frame->regs, &caller->regs);
	if (status == WALK_UNKNOWN_REGISTER && plain && may_need_link)
		return fallback_without_link(unwinder->lifter, walk, frame, &caller->regs);
	if (status == WALK_UNKNOWN_REGISTER && plain)
		return fallback_without_fp(unwinder->lifter, walk, frame, &caller->regs);
	return status;
}

static enum step_result offer_to_vms(struct walk *walk, struct vm *const *vms, size_t vm_count,
				     struct regs *caller)
{
	for (size_t i = 0; i < vm_count; i++) {
		if (!vms[i]->runtime->step)
			continue;
		caller->known = 0;

		enum step_result result = vms[i]->runtime->step(vms[i], walk, caller);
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
	return space_mapping_at(walk->space, caller_sp) != space_mapping_at(walk->space, frame->sp);
}

static enum walk_status step_natively(struct unwinder *unwinder, struct walk *walk,
				      const struct mapping *mapping, struct caller *caller)
{
	const struct native_frame *frame = &walk->native.items[walk->native.count - 1];

	if (!mapping || !mapping->executable) {
		/* Either the mappings are out of date or this is no frame at all. */
		unwinder->stranger = native_frame_address(frame);
		walk->native.count--;
		return WALK_UNPREPARED;
	}

	enum walk_status status =
		frame->module ? step_in_module(unwinder, walk, frame, caller)
			      : fallback_without_cfi(unwinder->lifter, walk, frame, &caller->regs);
	if (status == WALK_OK && caller->regs.pc &&
	    !makes_progress(walk, frame, caller, caller->regs.value[walk->space->cpu->sp]))
		return WALK_BAD_FRAME;
	return status;
}

static enum walk_status unwind_frames(struct unwinder *unwinder, struct walk *walk,
				      struct caller *next, struct vm *const *vms, size_t vm_count)
{
	const struct mapping *mapping = NULL;
	enum walk_status status = WALK_OK;

	while (status == WALK_OK && next->regs.pc) {
		if (walk->native.count >= walk->max_depth)
			return WALK_TOO_DEEP;

		struct native_frame *frame = VEC_PUSH(walk->native);
		frame->regs = next->regs;
		frame->sp = next->regs.value[walk->space->cpu->sp];
		frame->interrupted = next->interrupted;
		frame->plumbing = false;
		if (!mapping || !range_contains(mapping->range, native_frame_address(frame)))
			mapping = space_mapping_at(walk->space, native_frame_address(frame));
		frame->module = mapping && mapping->executable ? mapping->module : NULL;

		next->interrupted = false;
		switch (offer_to_vms(walk, vms, vm_count, &next->regs)) {
		case STEP_PASS:
			status = step_natively(unwinder, walk, mapping, next);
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
	struct caller next = { *leaf, .interrupted = true };

	unwinder->unloaded = NULL;
	unwinder->stranger = 0;
	walk->native_status =
		leaf->pc ? unwind_frames(unwinder, walk, &next, vms, vm_count) : WALK_NOT_STOPPED;
}
