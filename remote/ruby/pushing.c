/* pushing.c - noticing a frame that Ruby has only half pushed.
 *
 * To push a frame, the VM moves ec->cfp to a free slot and fills that slot in.  A C compiler or a
 * JIT may put those stores in any order.  So a thread can be stopped when ec->cfp has moved, but
 * the slot still holds the frame that was last called at that depth.  That old frame is valid in
 * every field, and nothing in memory gives it away.
 *
 * The machine code does.  The evaluator runs the thread's next instructions on paper.  If they
 * store to the top frame's iseq, ep or environment before they move ec->cfp again, the push is
 * unfinished.  The answer depends only on the pc, so it is cached. */
#include "remote/ruby/pushing.h"

#include "remote/ruby/jit.h"
#include "remote/ruby/workbench.h"

enum {
	LOOK_AHEAD = 150,
	ENV_REACH = 64,
	METHOD_ENTRY_BELOW_EP = 2 * sizeof(addr_t),
};

/* To the end of the function, or of the VM instruction. */
static bool goes_straight_on(void *context, struct eval *eval,
			     const struct instruction *instruction)
{
	const struct op *last =
		instruction->count ? &instruction->ops[instruction->count - 1] : NULL;

	(void)context;
	(void)eval;
	return !last || last->kind < OP_JUMP ||
	       (last->kind == OP_JUMP && last->a.slot == SLOT_NONE);
}

static bool will_write_frame(struct ruby_vm *vm, struct memory *memory, const struct regs *regs,
			     addr_t ep)
{
	const struct context *context = &vm->notes.context;
	size_t count;

	ruby_eval_begin(vm, memory);
	for (unsigned slot = 0; slot < REG_COUNT; slot++)
		if (regs->known >> slot & 1)
			eval_set(vm->eval, slot, regs->value[slot]);
	eval_explore(vm->eval, regs->pc,
		     &(struct eval_options){
			     .budget = LOOK_AHEAD, .one_path = true, .visit = goes_straight_on });

	const struct event *events = eval_events(vm->eval, &count);
	for (const struct event *event = events; event < events + count; event++) {
		addr_t address = event->a.constant;

		if (event->kind != EVENT_STORE || event->a.expr)
			continue;
		if (address == context->address + ruby_field(vm, RUBY_EC_CFP))
			return false;
		if (address == context->cfp + ruby_field(vm, RUBY_FRAME_ISEQ) ||
		    address == context->cfp + ruby_field(vm, RUBY_FRAME_EP) || address == ep ||
		    address == ep - METHOD_ENTRY_BELOW_EP)
			return true;
	}
	return false;
}

/* A store into the frame or its environment needs a register that points near it. */
static bool points_at_frame(const struct ruby_vm *vm, const struct regs *regs, addr_t ep)
{
	addr_t cfp = vm->notes.context.cfp;

	for (unsigned i = 0; i < REG_COUNT; i++)
		if (regs->known >> i & 1 &&
		    (regs->value[i] - cfp <= ruby_field(vm, RUBY_FRAME_SIZE) ||
		     regs->value[i] - (ep - ENV_REACH) <= UINT64_C(2) * ENV_REACH))
			return true;
	return false;
}

bool ruby_pushing_is_unfinished(struct ruby_vm *vm, struct memory *memory, const struct walk *walk)
{
	const struct native_frame *leaf = &walk->native.items[0];

	/* Of the JITs, MJIT does so, and the YJIT of 3.1, which is the only one not in Rust. */
	bool suspect =
		leaf->module ? leaf->module == vm->base.module || ruby_jit_is_library(leaf->module)
			     : leaf->plumbing && !ruby_has(vm, RUBY_COMPILER_START);
	addr_t ep = ruby_member(vm, memory, vm->notes.context.cfp, RUBY_FRAME_EP);

	if (walk->in.asleep || !suspect || !points_at_frame(vm, &leaf->regs, ep))
		return false;

	bool *verdict = cache_get(&vm->pushing_sites, leaf->regs.pc);
	if (!verdict) {
		verdict = cache_put(&vm->pushing_sites, leaf->regs.pc);
		*verdict = will_write_frame(vm, memory, &leaf->regs, ep);
	}
	return *verdict;
}
