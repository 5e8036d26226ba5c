/* cframe.c - unwinding through LuaJIT's own machine code.
 *
 * Traces have no unwind rules, and the interpreter has one, which holds only while
 * sp is at the C frame.  Both are left through that frame, wherever sp is. */
#include "extract/elf/cfi.h"
#include "remote/luajit/trace.h"
#include "remote/luajit/vm.h"
#include "remote/native/fallback.h"
#include "remote/native/rule_step.h"

enum {
	STACK_ALIGNMENT = 16,
	SPILL_MAX = 2048,         /* between a trace's sp and the C frame, exit state included */
	FFI_ARGUMENTS_MAX = 1024, /* bytes of arguments on the stack */
	FOREIGN_STACK_MAX = 256 << 10,
	CALLBACK_PAGES = 4,
	INSTRUCTIONS_MAX = 20,
};

struct step {
	struct luajit *lj;
	struct walk *walk;
	struct lj_heap heap;
	struct native_frame *frame;
	struct regs *caller;
};

/* A C frame may be half built or half removed, and then its one unwind rule is wrong. */
struct edge {
	addr_t cframe;    /* where it is, will be or was */
	uint32_t unsaved; /* a bit for each register that is yet to be stored in its slot */
};

/* Straight code, run for what it does with addresses on the stack. */
struct run {
	unsigned sp;
	bool on_stack[SLOT_NONE + 1];
	addr_t value[SLOT_NONE + 1];
	addr_t first_stored_at[REG_COUNT];
	bool returns;
};

static void assign(struct run *run, const struct op *op, addr_t a)
{
	bool adds = (op->kind == OP_ADD || op->kind == OP_SUB) && op->b.slot == SLOT_NONE;

	if (adds)
		a += op->kind == OP_ADD ? (addr_t)op->b.constant : -(addr_t)op->b.constant;
	run->on_stack[op->to] = (adds || op->kind == OP_MOVE) && run->on_stack[op->a.slot];
	if (run->on_stack[op->to])
		run->value[op->to] = a;
}

/* False where the code stops being straight. */
static bool execute(struct run *run, const struct instruction *instruction)
{
	for (const struct op *op = instruction->ops; op < instruction->ops + instruction->count;
	     op++) {
		addr_t a = run->value[op->a.slot] + (addr_t)op->a.constant;

		run->returns = op->kind == OP_RETURN;
		if (op->kind >= OP_JUMP)
			return false;
		if (op->kind <= OP_FORGET && op->to != SLOT_NONE)
			assign(run, op, a);
		else if (op->kind == OP_STORE && run->on_stack[op->a.slot] &&
			 op->b.slot < REG_COUNT && !run->first_stored_at[op->b.slot])
			run->first_stored_at[op->b.slot] = a;
	}
	return run->on_stack[run->sp];
}

/* For a frame of the interpreter whose C frame is in no thread's chain. */
static struct edge edge_at(const struct luajit *lj, const struct native_frame *frame,
			   const struct cfi_rule *rule)
{
	const struct module *module = lj->vm.module;
	addr_t size = (addr_t)lj->vm.layout.value[LJ_CFRAME_SIZE];
	struct instruction instruction = { .next = frame->regs.pc - module->bias };
	struct run run = { .sp = lj->vm.layout.cpu->sp };
	struct edge edge = { .cframe = frame->sp };

	run.on_stack[run.sp] = true;
	run.value[run.sp] = frame->sp;
	for (int i = 0; i < INSTRUCTIONS_MAX && frame->interrupted; i++) {
		if (!lift(lj->lifter, image_memory(module->image), instruction.next,
			  &instruction) ||
		    !execute(&run, &instruction))
			break;
		edge.cframe = run.value[run.sp];
	}
	if (run.returns)
		edge.cframe = run.value[run.sp] - size;
	for (size_t i = 0; i < rule->saved_count; i++)
		if (run.first_stored_at[rule->saved_register[i]] ==
		    edge.cframe + size + (addr_t)rule->saved_offset[i])
			edge.unsaved |= 1u << rule->saved_register[i];
	return edge;
}

static enum step_result fail(struct step *step, enum walk_status status)
{
	step->walk->native_status = status;
	return STEP_FAILED;
}

static const struct cfi_rule *rule_at(const struct step *step, enum luajit_field field)
{
	return cfi_rule_at(step->lj->vm.module->image, lj_offset(step->heap, field));
}

/* A register whose slot lies below sp is yet to be saved, or restored already.  Those that
 * the rule does not name are the caller's still, if `rest_is_kept`. */
static enum step_result leave(struct step *step, const struct cfi_rule *rule, addr_t cfa,
			      uint32_t unsaved, bool rest_is_kept)
{
	const struct cpu *cpu = step->heap.layout->cpu;
	struct regs regs = step->frame->regs;
	uint64_t value;

	if (!rest_is_kept)
		regs.known = 0;
	for (size_t i = 0; i < rule->saved_count; i++) {
		addr_t slot = cfa + (addr_t)rule->saved_offset[i];

		if (slot < step->frame->sp || unsaved >> rule->saved_register[i] & 1)
			continue;
		if (!mem_u64(step->heap.memory, slot, &value))
			return fail(step, WALK_UNREADABLE);
		regs_set(&regs, rule->saved_register[i], value);
	}
	if (!regs_get(&regs, cpu->return_address, &value))
		return fail(step, WALK_UNKNOWN_REGISTER);
	regs.pc = value & step->walk->in.pointer_mask;
	regs.known &= cpu->callee_saved;
	regs_set(&regs, cpu->sp, cfa);
	*step->caller = regs;
	return STEP_DONE;
}

static enum step_result leave_cframe(struct step *step, struct edge edge, bool rest_is_kept)
{
	step->frame->plumbing = true;
	return leave(step, rule_at(step, LJ_INTERPRETER_START),
		     edge.cframe + lj_offset(step->heap, LJ_CFRAME_SIZE), edge.unsaved,
		     rest_is_kept);
}

/* Stale C frames litter the stack.  A live one is where its thread's chain has got to. */
static bool read_live_entry(const struct luajit *lj, struct lj_heap heap, addr_t cframe,
			    struct lj_entry *entry)
{
	addr_t thread = lj_read_ref(heap, cframe + lj_offset(heap, LJ_CFRAME_L));
	size_t inner = lj->entries.count;

	while (inner && lj->entries.items[inner - 1].thread.address != thread)
		inner--;
	*entry = (struct lj_entry){ .cframe = cframe };
	if (inner)
		entry->thread = lj->entries.items[inner - 1].thread;
	else if (!lj_read_thread(heap, thread, &entry->thread))
		return false;
	if (cframe != (inner ? lj->entries.items[inner - 1].previous : entry->thread.cframe) ||
	    !mem_u64(heap.memory, cframe + lj_offset(heap, LJ_CFRAME_PREVIOUS), &entry->previous))
		return false;
	entry->previous &= ~(addr_t)LJ_CFRAME_FLAGS;
	return true;
}

/* From the CFA. */
static addr_t return_slot(const struct cpu *cpu, const struct cfi_rule *rule)
{
	for (size_t i = 0; i < rule->saved_count; i++)
		if (rule->saved_register[i] == cpu->return_address)
			return (addr_t)rule->saved_offset[i];
	return 0;
}

addr_t lj_cframe_return_address(const struct luajit *lj, struct memory *memory, addr_t cframe)
{
	const struct layout *layout = &lj->vm.layout;
	const struct cfi_rule *rule =
		cfi_rule_at(lj->vm.module->image, (addr_t)layout->value[LJ_INTERPRETER_START]);
	addr_t cfa = cframe + (addr_t)layout->value[LJ_CFRAME_SIZE];

	return mem_pointer(memory, cfa + return_slot(layout->cpu, rule));
}

static bool is_code(const struct step *step, addr_t address)
{
	const struct mapping *mapping =
		space_mapping_at(step->walk->in.space, address & step->walk->in.pointer_mask);

	return mapping && mapping->executable;
}

/* Spares the read of a page for most words that are no thread. */
static bool has_return_address(const struct step *step, addr_t cframe)
{
	return is_code(step, lj_cframe_return_address(step->lj, step->heap.memory, cframe));
}

/* The interpreter's C frame is mostly right at sp, even if it was called from code that is new. */
static bool find_entry(const struct step *step, addr_t reach, struct lj_entry *entry)
{
	addr_t sp = step->frame->sp;

	for (addr_t cframe = (sp + STACK_ALIGNMENT - 1) & -(addr_t)STACK_ALIGNMENT;
	     cframe - sp <= reach; cframe += STACK_ALIGNMENT) {
		bool is_expected = cframe == sp && step->frame->module;

		if ((is_expected || has_return_address(step, cframe)) &&
		    read_live_entry(step->lj, step->heap, cframe, entry)) {
			entry->anchor = step->walk->native.count - 1;
			return true;
		}
	}
	return false;
}

/* A subroutine has no frame, and leaves all of the interpreter's registers alone. */
static enum step_result step_subroutine(struct step *step)
{
	const struct cpu *cpu = step->heap.layout->cpu;
	struct regs *caller = step->caller;

	step->frame->plumbing = true;
	*caller = step->frame->regs;
	if (cpu->has_link_register)
		return regs_get(caller, cpu->return_address, &caller->pc)
			       ? STEP_DONE
			       : fail(step, WALK_UNKNOWN_REGISTER);
	regs_set(caller, cpu->sp, step->frame->sp + 8);
	return mem_u64(step->heap.memory, step->frame->sp, &caller->pc)
		       ? STEP_DONE
		       : fail(step, WALK_UNREADABLE);
}

static enum step_result step_interpreter(struct step *step, addr_t address)
{
	bool exiting = lj_code_contains(step->lj, LJ_EXIT_HANDLER_START, address);
	addr_t reach = step->frame->interrupted ? step->lj->registers->trace_push : 0;
	struct lj_entry entry;

	if (find_entry(step, exiting ? SPILL_MAX : reach, &entry)) {
		entry.exiting = exiting;
		*VEC_PUSH(step->lj->entries) = entry;
		return leave_cframe(step, (struct edge){ .cframe = entry.cframe },
				    entry.cframe == step->frame->sp);
	}
	/* An error on its way out has already cut the chain short. */
	if (exiting)
		return fail(step, WALK_VM_IN_TRANSITION);
	return leave_cframe(
		step, edge_at(step->lj, step->frame, rule_at(step, LJ_INTERPRETER_START)), true);
}

/* The stubs that C calls for FFI callbacks follow a pointer into the interpreter. */
static bool is_callback_stub(const struct step *step, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(step->walk->in.space, address);
	addr_t page = address & -(addr_t)PAGE, target;

	for (int i = 0; i < CALLBACK_PAGES && mapping && page >= mapping->range.start; i++) {
		if (mem_u64(step->heap.memory, page + step->lj->registers->callback_target,
			    &target) &&
		    lj_code_contains(step->lj, LJ_INTERPRETER_START, target))
			return true;
		page -= PAGE;
	}
	return false;
}

static bool find_trace_entry(struct step *step, addr_t address, struct lj_entry *entry)
{
	struct lj_heap heap = step->heap;

	if (!layout_has(heap.layout, LJ_G_TRACES) || !find_entry(step, SPILL_MAX, entry) ||
	    !lj_read_ref(heap, entry->thread.g + lj_offset(heap, LJ_G_JIT_BASE)))
		return false;
	entry->in_trace = true;
	entry->trace = lj_trace_at(step->lj, heap.memory, entry->thread.g, address);
	entry->trace_offset = (uint32_t)(address - lj_trace_mcode(heap, entry->trace).start);

	/* An interrupt waits for a slow instruction to end, so the time is the one before's. */
	if (step->frame->interrupted && entry->trace_offset)
		entry->trace_offset--;
	return entry->trace ||
	       (step->frame->interrupted &&
		lj_is_among_traces(step->lj, heap.memory, entry->thread.g, address));
}

/* The innermost C frame above sp, of the global states met so far; or 0. */
static addr_t cframe_above(const struct step *step, addr_t *g)
{
	const struct mapping *stack = space_mapping_at(step->walk->in.space, step->frame->sp);
	struct lj_thread thread;
	addr_t nearest = 0;

	for (size_t i = 0; stack && i < ARRAY_SIZE(step->lj->recent); i++) {
		if (lj_read_current_thread(step->heap, step->lj->recent[i], &thread) &&
		    thread.cframe > step->frame->sp && thread.cframe < stack->range.end &&
		    thread.cframe - step->frame->sp < FOREIGN_STACK_MAX &&
		    (!nearest || thread.cframe < nearest)) {
			nearest = thread.cframe;
			*g = thread.g;
		}
	}
	return nearest;
}

static bool has_frame_pointer(const struct step *step, addr_t limit)
{
	addr_t fp, address;

	return regs_get(&step->frame->regs, step->heap.layout->cpu->fp, &fp) &&
	       fp >= step->frame->sp && fp < limit &&
	       mem_u64(step->heap.memory, fp + 8, &address) && is_code(step, address);
}

/* Another compiler's code, such as a regular expression's, cannot be unwound.  Go on where
 * LuaJIT called out, which its return address shows, and have the gap marked. */
static enum step_result step_over_gap(struct step *step)
{
	struct lj_heap heap = step->heap;
	addr_t g = 0, cframe = heap.layout->cpu->has_link_register ? 0 : cframe_above(step, &g), pc;
	uint32_t vmstate;

	if (!cframe || step->lj->entries.count || has_frame_pointer(step, cframe) ||
	    !mem_u32(heap.memory, g + lj_offset(heap, LJ_G_VMSTATE), &vmstate))
		return STEP_PASS;

	addr_t trace =
		layout_has(heap.layout, LJ_G_TRACES) ? lj_trace_by_number(heap, g, vmstate) : 0;
	addr_t sp = cframe;

	/* A trace lowers sp further, for its own use. */
	if (trace)
		sp -= step->lj->registers->trace_push +
		      mem_number(heap.memory, trace + lj_offset(heap, LJ_TRACE_SPADJUST),
				 sizeof(uint16_t));
	if (sp <= step->frame->sp || !mem_u64(heap.memory, sp - 8, &pc) ||
	    !(trace ? range_contains(lj_trace_mcode(heap, trace), pc)
		    : lj_code_contains(step->lj, LJ_INTERPRETER_START, pc)))
		return STEP_PASS;
	step->lj->gap_anchor = step->walk->native.count;
	step->caller->pc = pc;
	regs_set(step->caller, heap.layout->cpu->sp, sp);
	return STEP_DONE;
}

static enum step_result step_generated_code(struct step *step, addr_t address)
{
	struct lj_entry entry;

	if (find_trace_entry(step, address, &entry)) {
		*VEC_PUSH(step->lj->entries) = entry;
		return leave_cframe(step, (struct edge){ .cframe = entry.cframe }, false);
	}
	if (step->frame->interrupted && is_callback_stub(step, address))
		return fail(step, WALK_VM_IN_TRANSITION);

	return is_code(step, address) ? step_over_gap(step) : STEP_PASS;
}

static bool returns_from(const struct step *step, addr_t address, addr_t function)
{
	const struct module *module = step->lj->vm.module;
	addr_t target;

	return range_contains(module->range, address) &&
	       lift_call_before(step->lj->lifter, image_memory(module->image),
				address - module->bias, &target) &&
	       target == function;
}

/* lj_vm_ffi_call follows the interpreter.  Its frame varies in size, and its one rule needs
 * the frame pointer, which a sleeper does not show and its first instructions have yet to set.
 * Look for its return address instead. */
static enum step_result step_ffi_call(struct step *step, addr_t address)
{
	const struct module *module = step->lj->vm.module;
	const struct cpu *cpu = step->heap.layout->cpu;
	addr_t start = lj_offset(step->heap, LJ_INTERPRETER_END), word, sp = step->frame->sp;
	struct addr_range function;

	if ((!step->frame->interrupted && regs_get(&step->frame->regs, cpu->fp, &word)) ||
	    !cfi_function_at(module->image, address - module->bias, &function) ||
	    function.start != start)
		return STEP_PASS;

	/* A return address that is still in its register leaves only stale ones to be found. */
	if (step->frame->interrupted && cpu->has_link_register) {
		const struct cfi_rule *rule = fallback_derived_rule(step->lj->lifter, step->frame);

		return rule->kind == CFI_PLAIN && rule_step(step->walk, rule, &step->frame->regs,
							    step->caller) == WALK_OK
			       ? STEP_DONE
			       : fail(step, WALK_VM_IN_TRANSITION);
	}

	struct cfi_rule rule = *rule_at(step, LJ_INTERPRETER_END);
	addr_t slot = sp + ((return_slot(cpu, &rule) - sp) & (STACK_ALIGNMENT - 1));
	for (; slot - sp < FFI_ARGUMENTS_MAX && mem_u64(step->heap.memory, slot, &word);
	     slot += STACK_ALIGNMENT)
		if (returns_from(step, word & step->walk->in.pointer_mask, start))
			return leave(step, &rule, slot - return_slot(cpu, &rule), 0, true);
	return STEP_PASS;
}

enum step_result luajit_step(struct vm *vm, struct walk *walk, struct regs *caller)
{
	struct luajit *lj = luajit_of(vm);
	struct native_frame *frame = &walk->native.items[walk->native.count - 1];
	struct step step = { lj, walk, lj_heap_in(lj, walk->in.memory), frame, caller };
	addr_t address = native_frame_address(frame);

	lj_begin_walk(lj, walk);
	if (!frame->module)
		return step_generated_code(&step, address);
	if (frame->module != vm->module)
		return STEP_PASS;
	if (frame->interrupted && lj_code_contains(lj, LJ_SUBROUTINES_START, address))
		return step_subroutine(&step);
	if (lj_code_contains(lj, LJ_INTERPRETER_START, address))
		return step_interpreter(&step, address);
	return step_ffi_call(&step, address);
}

void lj_find_unstopped_entries(struct luajit *lj, struct walk *walk)
{
	const struct mapping *stack = space_mapping_at(walk->in.space, walk->in.space->stack_start);
	struct native_frame frame = { .sp = stack ? stack->range.start : 0 };
	struct step step = { lj, walk, lj_heap_in(lj, walk->in.memory), &frame, NULL };
	struct lj_entry entry;
	addr_t g;

	/* Of a thread without registers, only the main one's stack is known. */
	if (!walk->in.main_thread || !stack)
		return;
	if (stack->range.end - frame.sp > FOREIGN_STACK_MAX)
		frame.sp = stack->range.end - FOREIGN_STACK_MAX;
	frame.sp = cframe_above(&step, &g);
	while (frame.sp && frame.sp < walk->in.space->stack_start &&
	       find_entry(&step, walk->in.space->stack_start - frame.sp, &entry)) {
		entry.anchor = ANCHOR_ROOT;
		entry.in_trace = !lj->entries.count && layout_has(&lj->vm.layout, LJ_G_TRACES) &&
				 lj_read_ref(step.heap, g + lj_offset(step.heap, LJ_G_JIT_BASE));
		*VEC_PUSH(lj->entries) = entry;
		frame.sp = entry.cframe + lj_offset(step.heap, LJ_CFRAME_SIZE);
	}
}
