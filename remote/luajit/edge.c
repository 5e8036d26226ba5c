#include "remote/luajit/edge.h"

enum {
	INSTRUCTIONS_MAX = 20,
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

struct lj_edge lj_edge_at(const struct luajit *lj, const struct native_frame *frame,
			  const struct cfi_rule *rule)
{
	const struct module *module = lj->vm.module;
	addr_t size = (addr_t)lj->vm.layout.value[LJ_CFRAME_SIZE];
	struct instruction instruction = { .next = frame->regs.pc - module->bias };
	struct run run = { .sp = lj->vm.layout.cpu->sp };
	struct lj_edge edge = { .cframe = frame->sp };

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
