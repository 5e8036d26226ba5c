#include "extract/code/run.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "extract/code/meaning.h"

enum {
	WORK_MAX = 128,
	CALL_STEPS = 3, /* that a call gets beyond its own operations */
	STEPS_MAX = WORK_MAX + INSTRUCTION_OP_MAX + CALL_STEPS + 1,
};

static const struct operand zero = { SLOT_NONE, 0 };

struct draft {
	const struct cpu *cpu;
	struct step steps[STEPS_MAX];
	size_t count;
	addr_t returns[WORK_MAX]; /* of the calls that the run has entered */
	size_t depth;
};

static struct operand constant(uint64_t value)
{
	return (struct operand){ SLOT_NONE, (int64_t)value };
}

/* A move, and an AND or a SUB with a constant, become a masked ADD, which is the quickest step. */
static struct step step_for(struct op op)
{
	bool has_constant = op.b.slot == SLOT_NONE;
	bool has_twins = op.a.slot == op.b.slot && op.a.constant == op.b.constant;
	struct step step = { op, .mask = UINT64_MAX };

	if (op.kind == OP_MOVE || op.kind == OP_LOAD)
		step.mask = op_extend(OP_MOVE, UINT64_MAX, op.size);

	if ((op.kind == OP_XOR || op.kind == OP_SUB) && has_twins) {
		/* This clears a register, even one whose value is unknown. */
		step.op.a = step.op.b = zero;
	} else if (op.kind == OP_SUB && has_constant) {
		step.op.b = constant(-(uint64_t)op.b.constant);
	} else if (op.kind == OP_AND && has_constant) {
		step.mask = (uint64_t)op.b.constant;
		step.op.b = zero;
	} else if (op.kind == OP_MOVE) {
		step.op.b = zero;
	} else {
		return step;
	}
	step.op.kind = OP_ADD;
	return step;
}

static void add(struct draft *draft, struct op op)
{
	draft->steps[draft->count] = step_for(op);
	draft->steps[draft->count].work = (uint32_t)draft->count + 1;
	draft->count++;
}

static void add_move(struct draft *draft, unsigned to, struct operand from)
{
	add(draft, (struct op){ OP_MOVE, WORD, IF_ALWAYS, (uint8_t)to, from, zero });
}

static void add_jump(struct draft *draft, enum condition condition, struct operand target,
		     struct operand tested)
{
	add(draft, (struct op){ OP_JUMP, WORD, condition, SLOT_NONE, target, tested });
}

static void save_return_address(struct draft *draft, addr_t address)
{
	const struct cpu *cpu = draft->cpu;
	struct operand below_sp = { (uint8_t)cpu->sp, -WORD };

	if (cpu->has_link_register) {
		add_move(draft, cpu->return_address, constant(address));
		return;
	}
	add(draft,
	    (struct op){ OP_STORE, WORD, IF_ALWAYS, SLOT_NONE, below_sp, constant(address) });
	add_move(draft, cpu->sp, below_sp);
}

/* These return the address at which the run goes on, or 0 if it has ended. */

static addr_t go_to(struct draft *draft, struct operand target)
{
	if (target.slot == SLOT_NONE && target.constant)
		return (addr_t)target.constant;
	add_jump(draft, IF_ALWAYS, target, zero);
	return 0;
}

static addr_t add_call(struct draft *draft, struct operand target, addr_t next)
{
	/* Saving the return address may change the register that holds the target. */
	if (target.slot != SLOT_NONE) {
		add_move(draft, SLOT_SCRATCH, target);
		target = (struct operand){ SLOT_SCRATCH, 0 };
	}
	save_return_address(draft, next);
	draft->returns[draft->depth++] = next;
	return go_to(draft, target);
}

/* The run is left if the return goes elsewhere than to its call. */
static addr_t add_return(struct draft *draft, struct operand target)
{
	if (!draft->depth)
		return go_to(draft, target);

	addr_t expected = draft->returns[--draft->depth];
	struct operand difference = { target.slot,
				      (int64_t)((uint64_t)target.constant - expected) };
	add_jump(draft, IF_NOT_ZERO, target, difference);
	return expected;
}

static addr_t add_instruction(struct draft *draft, const struct instruction *lifted)
{
	for (const struct op *op = lifted->ops; op < lifted->ops + lifted->count; op++) {
		if (op->kind == OP_CALL)
			return add_call(draft, op->a, lifted->next);
		if (op->kind == OP_RETURN)
			return add_return(draft, op->a);
		if (op->kind == OP_TRAP)
			return go_to(draft, zero);
		if (op->kind == OP_JUMP && op->condition == IF_ALWAYS)
			return go_to(draft, op->a);
		add(draft, *op);
	}
	return go_to(draft, constant(lifted->next));
}

/* What later steps, or the code behind an exit, may read. */
struct liveness {
	bool slots[SLOT_NONE + 1], flags;
};

static bool sets_flags(const struct op *op)
{
	return op->kind == OP_COMPARE || op->kind == OP_COMPARE_SIGNED ||
	       (op->kind == OP_FORGET && op->to == SLOT_NONE);
}

static bool has_result(const struct op *op)
{
	return op->kind <= OP_LOAD || (op->kind == OP_FORGET && op->to != SLOT_NONE);
}

/* A load is needed even so, since the call must fail where the memory cannot be read. */
static bool is_dead(const struct op *op, const struct liveness *after)
{
	if (sets_flags(op))
		return !after->flags;
	return has_result(op) && op->kind != OP_LOAD && !after->slots[op->to];
}

/* From what is live behind the operation to what is live before it. */
static void step_back(struct liveness *live, const struct op *op)
{
	if (op->kind == OP_JUMP) {
		memset(live->slots, true, SLOT_SCRATCH);
		memset(live->slots + SLOT_VECTOR, true, SLOT_COUNT - SLOT_VECTOR);
	}
	if (op->kind == OP_JUMP || op->kind == OP_SELECT || sets_flags(op))
		live->flags = !sets_flags(op);
	if (has_result(op) || op->kind == OP_FILL)
		live->slots[op->to] = op->kind == OP_FILL;
	live->slots[op->a.slot] = live->slots[op->b.slot] = true;
}

static bool is_move(const struct op *op)
{
	return op->kind == OP_ADD && op->b.slot == SLOT_NONE && !op->b.constant;
}

static bool tests_flags(const struct op *op)
{
	return op->kind == OP_JUMP && op->condition >= IF_EQUAL && op->condition < IF_ZERO;
}

/* Makes `second` do the work of both, if it can.  `is_last_use` says that nothing else reads what
 * it has as its operand a. */
static bool join(const struct step *first, struct step *second, bool is_last_use)
{
	struct step both = *first;
	const struct op *next = &second->op;
	bool feeds = has_result(&first->op) && is_last_use && next->a.slot == first->op.to &&
		     !next->a.constant && next->b.slot != first->op.to;

	if (feeds && is_move(next)) {
		both.op.to = next->to;
		both.mask &= second->mask;
	} else if (feeds && is_move(&first->op) && next->kind == OP_BRANCH) {
		both = *second;
		both.op.a = first->op.a;
		both.mask &= first->mask;
	} else if (first->op.kind == OP_COMPARE && tests_flags(next) && next->a.slot == SLOT_NONE) {
		both.op.kind = OP_BRANCH;
		both.op.condition = next->condition;
		both.target = (addr_t)next->a.constant;
	} else {
		return false;
	}
	both.work = second->work;
	*second = both;
	return true;
}

/* Goes backwards, and gathers what it keeps at the end of the steps.  Returns the first of that. */
static size_t simplify(struct draft *draft)
{
	struct liveness live = { 0 };
	size_t kept = draft->count;
	bool is_last_use = false;

	for (size_t i = draft->count; i--;) {
		struct step step = draft->steps[i];
		const struct op *op = &step.op;

		if (is_dead(op, &live))
			continue;
		if (kept == draft->count || !join(&step, &draft->steps[kept], is_last_use))
			draft->steps[--kept] = step;
		is_last_use = !live.slots[op->a.slot] && op->kind != OP_JUMP;
		step_back(&live, op);
	}
	return kept;
}

struct run *run_translate(struct lifter *lifter, struct memory *code, addr_t address)
{
	struct draft draft = { .cpu = lifter_cpu(lifter) };
	struct instruction lifted;
	addr_t next = address;

	/* No-ops and direct jumps add no step, and a loop of them must end too. */
	for (size_t lifts = 0; next && MAX(lifts, draft.count) < WORK_MAX; lifts++) {
		if (lift(lifter, code, next, &lifted))
			next = add_instruction(&draft, &lifted);
		else if (lifts)
			break;
		else
			return NULL;
	}
	if (next)
		add_jump(&draft, IF_ALWAYS, constant(next), zero);

	size_t first = simplify(&draft), count = draft.count - first;
	struct run *run = xmalloc(sizeof *run + count * sizeof *run->steps);
	*run = (struct run){ address, count };
	memcpy(run->steps, draft.steps + first, count * sizeof *run->steps);
	return run;
}
