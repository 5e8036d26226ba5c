#include "remote/luajit/inline/ir.h"

#include <string.h>

/* All 2.1 builds agree up to IR_ABS.  Later numbers move by one or two. */
enum {
	IR_EQ = 8,
	IR_NE,
	IR_KGC = LJ_IR_KGC,
	IR_KPTR,
	IR_KSLOT = 30,
	IR_BNOT,
	IR_ADD = 41,
	IR_SUB,
	IR_MUL,
	IR_DIV,
	IR_MOD,
	IR_POW,
	IR_NEG,
	IR_ABS,
	IR_HREFK_USUAL = 57,
};

/* So these count from HREFK, and the last few are only about right. */
enum {
	FROM_HREFK_ADDOV = -4,
	FROM_HREFK_AREF = -1,
	FROM_HREFK_NEWREF = 2,
	FROM_HREFK_UREFC = 4,
	FROM_HREFK_LOADS = 8,
	FROM_HREFK_STORES = 15,
	FROM_HREFK_ALLOCATIONS = 22,
	FROM_HREFK_BARRIERS = 29,
	FROM_HREFK_CALLS = 35,
};

enum {
	TYPE_MASK = 0x1f,
	TYPE_GUARD = 0x80,
	TYPE_NUMBER = 14,
	TYPE_INTEGER = 19,
	REG_NONE = 0x80,
	REG_SUNK = 0xfd,
	REG_SINK = 0xfe,
};

struct reader {
	struct lj_heap heap;
	const struct lj_trace *trace;
	const struct lj_ir *all; /* from trace->first_constant */
	int hrefk;
	struct lj_program *program;
};

/* NULL for an operand that is a literal. */
static const struct lj_ir *operand(const struct reader *reader, uint32_t ref)
{
	const struct lj_trace *trace = reader->trace;

	return ref >= trace->first_constant && ref < trace->end
		       ? &reader->all[ref - trace->first_constant]
		       : NULL;
}

static bool has_op(const struct reader *reader, uint32_t ref, unsigned op)
{
	const struct lj_ir *ir = operand(reader, ref);

	return ir && ir->op == op;
}

static const struct lj_step *step_at(const struct reader *reader, uint32_t ref)
{
	static const struct lj_step none;

	return ref - LJ_REF_BIAS < reader->program->count
		       ? &reader->program->steps[ref - LJ_REF_BIAS]
		       : &none;
}

static addr_t object_at(const struct reader *reader, uint32_t ref, enum lj_type type)
{
	return has_op(reader, ref, IR_KGC) && (operand(reader, ref)->type & TYPE_MASK) == type
		       ? lj_ir_constant(reader->heap, reader->trace, ref)
		       : 0;
}

static enum lj_work metamethod_of(struct lj_heap heap, addr_t key)
{
	static const char *const names[] = {
		[LJ_WORK_ADD] = "__add", [LJ_WORK_SUB] = "__sub",    [LJ_WORK_MUL] = "__mul",
		[LJ_WORK_DIV] = "__div", [LJ_WORK_NEGATE] = "__unm", [LJ_WORK_INDEX] = "__index",
	};
	char text[sizeof "__index" + 1];

	if (!lj_read_string(heap, key, text, sizeof text))
		return LJ_WORK_NONE;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i] && !strcmp(text, names[i]))
			return (enum lj_work)i;
	return LJ_WORK_NONE;
}

/* A call checks the closure, or its bytecode if there are many closures of that function. */
static bool read_call_guard(struct reader *reader, uint32_t ref, const struct lj_ir *ir,
			    struct lj_step *step)
{
	struct lj_callee callee = { object_at(reader, ir->right, LJ_FUNCTION), .slot = -1,
				    .guard = ref };
	const struct lj_ir *load = operand(reader, ir->left);
	struct lj_function function;

	if (load && has_op(reader, ir->right, IR_KPTR) && operand(reader, load->left) &&
	    (operand(reader, load->left)->type & TYPE_MASK) == LJ_FUNCTION) {
		callee.proto = lj_ir_constant(reader->heap, reader->trace, ir->right) -
			       lj_offset(reader->heap, LJ_PROTO_SIZE);
		load = operand(reader, load->left);
	} else if (load && lj_read_function(reader->heap, callee.closure, &function)) {
		callee.proto = function.proto;
	} else {
		return false;
	}
	if (!operand(reader, load->left)) {
		callee.slot = load->left - 1 - lj_is_gc64(reader->heap);
	} else {
		callee.key = step_at(reader, load->left)->subject;
		callee.metamethod = metamethod_of(reader->heap, callee.key);
	}
	*VEC_PUSH(reader->program->callees) = callee;
	step->subject = callee.proto;
	return true;
}

static enum lj_work work_of_comparison(struct reader *reader, uint32_t ref, const struct lj_ir *ir,
				       struct lj_step *step)
{
	if (ir->op == IR_EQ && read_call_guard(reader, ref, ir, step))
		return LJ_WORK_CALL;

	/* Integers are tested for equality mostly to check the size of a table. */
	bool ordered = ir->op < IR_EQ && (ir->type & TYPE_MASK) == TYPE_INTEGER;
	return step->is_float || ordered ? LJ_WORK_COMPARE : LJ_WORK_NONE;
}

static enum lj_work work_of_arithmetic(const struct lj_ir *ir, unsigned op)
{
	static const enum lj_work works[] = {
		LJ_WORK_ADD,     LJ_WORK_SUB,     LJ_WORK_MUL,    LJ_WORK_DIV,
		LJ_WORK_LIBRARY, LJ_WORK_LIBRARY, LJ_WORK_NEGATE,
	};
	unsigned type = ir->type & TYPE_MASK;

	return type == TYPE_NUMBER || type == TYPE_INTEGER ? works[op - IR_ADD] : LJ_WORK_NONE;
}

static enum lj_work work_of_reference(const struct reader *reader, const struct lj_ir *ir,
				      int from_hrefk, struct lj_step *step)
{
	if (from_hrefk > FROM_HREFK_NEWREF)
		return LJ_WORK_UPVALUE;

	uint32_t key =
		has_op(reader, ir->right, IR_KSLOT) ? operand(reader, ir->right)->left : ir->right;
	step->subject = object_at(reader, key, LJ_STRING);
	if (!step->subject)
		return LJ_WORK_INDEX;
	return metamethod_of(reader->heap, step->subject) ? LJ_WORK_NONE : LJ_WORK_FIELD;
}

/* A load or store does the work of the reference that it goes through. */
static enum lj_work work_of_access(const struct reader *reader, const struct lj_ir *ir,
				   int from_hrefk, struct lj_step *step)
{
	const struct lj_ir *through = operand(reader, ir->left);
	int kind = through ? through->op - reader->hrefk : FROM_HREFK_LOADS;

	step->is_store = from_hrefk >= FROM_HREFK_STORES && operand(reader, ir->right);
	if (kind < FROM_HREFK_AREF || kind > FROM_HREFK_UREFC)
		return LJ_WORK_NONE;
	step->continues = true;
	step->subject = step_at(reader, ir->left)->subject;
	return step_at(reader, ir->left)->work;
}

/* A helper is named by a literal.  What has two references is a foreign call, unless it
 * turns out to be a pair of arguments to the next. */
static enum lj_work work_of_call(const struct reader *reader, const struct lj_ir *ir,
				 struct lj_step *step)
{
	if (step_at(reader, ir->left)->is_foreign &&
	    (operand(reader, ir->left)->type & TYPE_MASK) == LJ_NIL)
		reader->program->steps[ir->left - LJ_REF_BIAS] = (struct lj_step){ 0 };
	step->is_foreign = operand(reader, ir->right);
	return LJ_WORK_LIBRARY;
}

static enum lj_work work_of(struct reader *reader, uint32_t ref, const struct lj_ir *ir,
			    struct lj_step *step)
{
	int from_hrefk = ir->op - reader->hrefk;

	if (ir->op <= IR_NE)
		return work_of_comparison(reader, ref, ir, step);
	if (ir->op < IR_BNOT)
		return LJ_WORK_NONE;
	if (ir->op >= IR_ADD && ir->op < IR_ABS)
		return work_of_arithmetic(ir, ir->op);
	if (from_hrefk < FROM_HREFK_ADDOV)
		return LJ_WORK_LIBRARY;
	if (from_hrefk < FROM_HREFK_AREF)
		return work_of_arithmetic(ir, (unsigned)(IR_ADD + from_hrefk - FROM_HREFK_ADDOV));
	if (from_hrefk <= FROM_HREFK_UREFC)
		return work_of_reference(reader, ir, from_hrefk, step);
	if (from_hrefk < FROM_HREFK_ALLOCATIONS)
		return work_of_access(reader, ir, from_hrefk, step);
	if (from_hrefk < FROM_HREFK_BARRIERS && (ir->type & TYPE_MASK) == LJ_TABLE)
		return LJ_WORK_NEW;
	if (from_hrefk >= FROM_HREFK_CALLS)
		return work_of_call(reader, ir, step);
	return from_hrefk < FROM_HREFK_BARRIERS ? LJ_WORK_LIBRARY : LJ_WORK_NONE;
}

static void read_step(struct reader *reader, uint32_t ref)
{
	const struct lj_ir *ir = operand(reader, ref);
	struct lj_step *step = &reader->program->steps[ref - LJ_REF_BIAS];

	step->is_float = (ir->type & TYPE_MASK) == TYPE_NUMBER;
	step->is_guard = ir->type & TYPE_GUARD;
	step->is_comparison = ir->op <= IR_NE;
	step->work = work_of(reader, ref, ir, step);
	step->has_code = ir->reg != REG_SUNK && ir->reg != REG_SINK &&
			 (!(ir->reg & REG_NONE) || ir->spill || step->is_guard || step->is_store ||
			  step->work == LJ_WORK_LIBRARY);
}

/* Functions in upvalues that never change are called with no check at all. */
static void read_constants(struct reader *reader)
{
	struct lj_function function;

	for (uint32_t ref = reader->trace->first_constant; ref < LJ_REF_BIAS; ref++) {
		addr_t closure = object_at(reader, ref, LJ_FUNCTION);

		if (lj_read_function(reader->heap, closure, &function))
			*VEC_PUSH(reader->program->callees) =
				(struct lj_callee){ closure, function.proto, .slot = -1 };
	}
}

bool lj_program_init(struct lj_program *program, struct lj_heap heap, const struct lj_trace *trace)
{
	*program = (struct lj_program){ 0 };
	if (trace->first_constant > LJ_REF_BIAS || trace->end <= LJ_REF_BIAS)
		return false;

	size_t count = trace->end - trace->first_constant;
	AUTO(free) struct lj_ir *all = xcalloc(count, sizeof *all);
	struct reader reader = { heap, trace, all, IR_HREFK_USUAL, program };
	if (!mem_read(heap.memory, trace->ir + trace->first_constant * sizeof *all, all,
		      count * sizeof *all))
		return false;

	/* HREFK alone takes a KSLOT. */
	for (uint32_t ref = LJ_REF_BIAS; ref < trace->end; ref++)
		if (operand(&reader, ref)->op > IR_ABS &&
		    has_op(&reader, operand(&reader, ref)->right, IR_KSLOT))
			reader.hrefk = operand(&reader, ref)->op;
	program->count = trace->end - LJ_REF_BIAS;
	program->steps = xcalloc(program->count, sizeof *program->steps);
	for (uint32_t ref = LJ_REF_BIAS; ref < trace->end; ref++)
		read_step(&reader, ref);
	read_constants(&reader);
	return true;
}

void lj_program_deinit(struct lj_program *program)
{
	free(program->steps);
	free(program->callees.items);
}
