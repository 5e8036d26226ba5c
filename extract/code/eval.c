#include "extract/code/eval.h"

#include <sys/param.h>

#include "base/cache.h"
#include "base/hash.h"
#include "extract/code/constants.h"
#include "extract/code/machine.h"
#include "extract/elf/cfi.h"

enum {
	DEFAULT_BUDGET = 4000,
	CALL_DEPTH_MAX = 64,
	FORKS_PER_BRANCH = 2, /* bounds loops, yet lets a second path through a join */
	PENDING_MAX = 256,
	STUB_LENGTH_MAX = 6,
	DECODED_MAX = 8192,
};

/* Where a path is, apart from the machine's state. */
struct position {
	addr_t pc;
	unsigned depth;
	addr_t returns[CALL_DEPTH_MAX];
};

struct path {
	struct position position;
	struct machine_state state;
};

/* An instruction, without the room for operations that it lacks. */
struct decoded {
	addr_t next;
	uint32_t first_op, op_count; /* in eval->decoded_ops */
};

struct eval {
	struct machine machine;
	struct lifter *lifter;
	struct memory *code;
	struct constants constants; /* its image may be NULL */
	struct cache decoded;
	VEC(struct op) decoded_ops;

	struct position position;
	bool recording;
	uint32_t block;
	VEC(struct event) events;
	VEC(struct path) pending;
	struct cache forks; /* how often each branch was undecided */
};

enum outcome {
	GOES_ON,
	RETURNED,
	LOST,
	UNDECIDED, /* position.pc falls through; the other way is in `*target` */
};

struct eval *eval_create(const struct cpu *cpu, struct memory *code, struct memory *data)
{
	struct lifter *lifter = lifter_create(cpu);
	if (!lifter)
		return NULL;

	struct eval *eval = xcalloc(1, sizeof *eval);
	eval->machine.cpu = cpu;
	eval->machine.data = data;
	eval->lifter = lifter;
	eval->code = code;
	eval->decoded = CACHE_OF(struct decoded, DECODED_MAX, NULL);
	eval->forks = CACHE_OF(unsigned, SIZE_MAX, NULL);
	eval_reset(eval);
	return eval;
}

struct eval *eval_create_for_image(struct image *image)
{
	struct eval *eval = eval_create(image_cpu(image), image_memory(image), NULL);

	if (eval) {
		eval->constants = constants_of(image);
		eval_use_data(eval, &eval->constants.memory);
	}
	return eval;
}

void eval_destroy(struct eval *eval)
{
	if (!eval)
		return;
	machine_deinit(&eval->machine);
	lifter_destroy(eval->lifter);
	cache_clear(&eval->decoded);
	free(eval->decoded_ops.items);
	cache_clear(&eval->forks);
	free(eval->events.items);
	free(eval->pending.items);
	free(eval);
}

const struct cpu *eval_cpu(const struct eval *eval)
{
	return eval->machine.cpu;
}

void eval_reset(struct eval *eval)
{
	expr_pool_clear(&eval->machine.pool);
	eval->events.count = 0;
	eval->block = 0;
	machine_restart(&eval->machine, 0);
}

void eval_forget_code(struct eval *eval)
{
	cache_clear(&eval->decoded);
	eval->decoded_ops.count = 0;
}

void eval_use_data(struct eval *eval, struct memory *data)
{
	eval->machine.data = data;
}

void eval_set(struct eval *eval, unsigned slot, uint64_t constant)
{
	eval->machine.state.slots[slot] = value_of(constant);
}

void eval_set_argument(struct eval *eval, unsigned index, uint64_t constant)
{
	eval_set(eval, eval_cpu(eval)->arguments[index], constant);
}

void eval_poke(struct eval *eval, addr_t address, uint64_t word)
{
	machine_add_store(&eval->machine, (struct store){ value_of(address), value_of(word),
							  sizeof word, .given = true });
}

struct value eval_get(struct eval *eval, unsigned slot)
{
	return machine_get(&eval->machine, slot);
}

struct value eval_peek(struct eval *eval, addr_t address)
{
	const struct op load = { OP_LOAD, sizeof(uint64_t), .to = SLOT_SCRATCH };

	machine_apply(&eval->machine, &load, value_of(address), value_of(0));
	return eval_get(eval, SLOT_SCRATCH);
}

const struct event *eval_events(const struct eval *eval, size_t *count)
{
	*count = eval->events.count;
	return eval->events.items;
}

static bool decode_anew(struct eval *eval, addr_t address, struct instruction *instruction)
{
	if (!lift(eval->lifter, eval->code, address, instruction))
		return false;
	if (cache_is_full(&eval->decoded))
		eval_forget_code(eval);

	struct decoded *decoded = cache_put(&eval->decoded, instruction->address);
	*decoded = (struct decoded){ instruction->next, (uint32_t)eval->decoded_ops.count,
				     (uint32_t)instruction->count };
	for (size_t i = 0; i < instruction->count; i++)
		*VEC_PUSH(eval->decoded_ops) = instruction->ops[i];
	return true;
}

static bool decode(struct eval *eval, addr_t address, struct instruction *instruction)
{
	const struct decoded *known = cache_get(&eval->decoded, address);

	if (!known)
		return decode_anew(eval, address, instruction);
	instruction->address = address;
	instruction->next = known->next;
	instruction->count = known->op_count;
	for (size_t i = 0; i < known->op_count; i++)
		instruction->ops[i] = eval->decoded_ops.items[known->first_op + i];
	return true;
}

static struct value as_signed(struct eval *eval, struct value value, unsigned size)
{
	return value.expr || !size ? value
				   : value_extend(&eval->machine.pool, OP_SIGN_EXTEND, value, size);
}

static void record(struct eval *eval, enum event_kind kind, unsigned size, struct value a,
		   struct value b)
{
	if (!eval->recording)
		return;

	struct event *event = VEC_PUSH(eval->events);
	*event = (struct event){ .kind = kind,
				 .size = (uint8_t)size,
				 .depth = (uint8_t)eval->position.depth,
				 .address = eval->position.pc,
				 .block = eval->block,
				 .a = kind == EVENT_COMPARE ? as_signed(eval, a, size) : a,
				 .b = kind == EVENT_LOAD ? b : as_signed(eval, b, size) };
	for (size_t i = 0; (kind == EVENT_CALL || kind == EVENT_JUMP) && i < EVENT_ARGUMENT_COUNT;
	     i++)
		event->arguments[i] = eval_get(eval, eval_cpu(eval)->arguments[i]);
}

/* Returns the operation that changes the flow of control, which it leaves undone. */
static const struct op *apply(struct eval *eval, const struct instruction *instruction)
{
	for (const struct op *op = instruction->ops; op < instruction->ops + instruction->count;
	     op++) {
		if (op->kind >= OP_JUMP)
			return op;

		struct value a = machine_operand(&eval->machine, op->a);
		struct value b = machine_operand(&eval->machine, op->b);

		machine_apply(&eval->machine, op, a, b);
		if (op->kind == OP_LOAD)
			record(eval, EVENT_LOAD, op->size, a, eval_get(eval, op->to));
		else if (op->kind == OP_STORE)
			record(eval, EVENT_STORE, op->size, a, b);
		else if (op->kind == OP_COMPARE)
			record(eval, EVENT_COMPARE, op->size, a, b);
	}
	return NULL;
}

static bool keeps_arguments(struct eval *eval, const struct machine_state *before)
{
	const struct cpu *cpu = eval_cpu(eval);
	const struct machine_state *after = &eval->machine.state;

	for (size_t i = 0; i < CPU_ARGUMENT_COUNT; i++)
		if (!value_equal(before->slots[cpu->arguments[i]], after->slots[cpu->arguments[i]]))
			return false;
	return before->store_count == after->store_count;
}

/* A PLT stub does nothing but jump through a table. */
static struct value skip_stub(struct eval *eval, struct value target)
{
	if (target.expr || !eval->recording)
		return target;

	struct machine_state before = eval->machine.state;
	struct instruction instruction = { .next = target.constant };
	const struct op *op = NULL;

	eval->recording = false;
	for (int i = 0; !op && i < STUB_LENGTH_MAX && decode(eval, instruction.next, &instruction);
	     i++)
		op = apply(eval, &instruction);
	if (op && op->kind == OP_JUMP && op->a.slot != SLOT_NONE && keeps_arguments(eval, &before))
		target = machine_operand(&eval->machine, op->a);
	eval->machine.state = before;
	eval->recording = true;
	return target;
}

static void move_stack(struct eval *eval, int64_t bytes)
{
	unsigned sp = eval_cpu(eval)->sp;

	eval->machine.state.slots[sp] =
		machine_operand(&eval->machine, (struct operand){ (uint8_t)sp, bytes });
}

static void enter(struct eval *eval, addr_t function, addr_t next)
{
	const struct cpu *cpu = eval_cpu(eval);

	if (cpu->has_link_register) {
		eval_set(eval, cpu->return_address, next);
	} else {
		move_stack(eval, -8);
		machine_store(&eval->machine, eval_get(eval, cpu->sp), value_of(next), 8);
	}
	eval->position.returns[eval->position.depth++] = next;
	eval->position.pc = function;
}

static enum outcome leave(struct eval *eval)
{
	if (!eval->position.depth) {
		record(eval, EVENT_RETURN, 8, eval_get(eval, eval_cpu(eval)->result), value_of(0));
		return RETURNED;
	}
	eval->position.pc = eval->position.returns[--eval->position.depth];
	return GOES_ON;
}

/* A call that does not return may be the last thing in its function. */
static bool ends_function(struct eval *eval, const struct instruction *instruction)
{
	struct addr_range function;

	return eval->constants.image &&
	       cfi_function_at(eval->constants.image, instruction->address, &function) &&
	       instruction->next >= function.end;
}

static bool is_tls_resolver(struct eval *eval, struct value target)
{
	static const uint32_t types[CPU_COUNT] = {
		[CPU_X86_64] = R_X86_64_TLSDESC,
		[CPU_ARM64] = R_AARCH64_TLSDESC,
	};
	struct relocation relocation;

	return eval->constants.image && target.expr && target.expr->kind == OP_LOAD &&
	       !target.expr->a.expr &&
	       image_relocation_at(eval->constants.image, target.expr->a.constant, &relocation) &&
	       relocation.type == types[eval_cpu(eval)->id];
}

static enum outcome call(struct eval *eval, const struct instruction *instruction,
			 struct value target, unsigned call_depth)
{
	struct instruction first;

	target = skip_stub(eval, target);
	record(eval, EVENT_CALL, 8, target, value_of(0));
	if (ends_function(eval, instruction))
		return LOST;
	/* In a live process, a call may lead into a library that we were not given. */
	if (!target.expr && eval->position.depth < call_depth &&
	    decode(eval, target.constant, &first)) {
		enter(eval, target.constant, instruction->next);
		return GOES_ON;
	}
	if (!eval->recording)
		return LOST;
	if (is_tls_resolver(eval, target))
		machine_skip_resolver(&eval->machine, target);
	else
		machine_skip_call(&eval->machine, target);
	eval->position.pc = instruction->next;
	return GOES_ON;
}

static enum outcome jump(struct eval *eval, struct value target)
{
	record(eval, EVENT_JUMP, 8, target, value_of(0));
	if (!target.expr) {
		eval->position.pc = target.constant;
		return GOES_ON;
	}

	/* Through a GOT slot, it is a tail call into another library. */
	bool tail_call = target.expr->kind == OP_LOAD && !target.expr->a.expr;
	if (!tail_call || !eval->recording || !eval->position.depth)
		return LOST;
	machine_skip_call(&eval->machine, target);
	if (!eval_cpu(eval)->has_link_register)
		move_stack(eval, 8);
	return leave(eval);
}

static enum outcome step(struct eval *eval, const struct instruction *instruction,
			 unsigned call_depth, addr_t *other_way)
{
	const struct op *op = apply(eval, instruction);
	if (!op) {
		eval->position.pc = instruction->next;
		return GOES_ON;
	}

	struct value target = machine_operand(&eval->machine, op->a);
	if (op->kind == OP_CALL)
		return call(eval, instruction, target, call_depth);
	if (op->kind != OP_JUMP)
		return op->kind == OP_RETURN ? leave(eval) : LOST;
	if (op->condition == IF_ALWAYS)
		return jump(eval, target);

	if (op->condition >= IF_ZERO)
		record(eval, EVENT_COMPARE, op->size, machine_operand(&eval->machine, op->b),
		       value_of(0));

	enum truth truth = machine_test_jump(&eval->machine, op);
	eval->position.pc = truth == TRUTH_TRUE ? target.constant : instruction->next;
	*other_way = target.constant;
	return truth == TRUTH_UNKNOWN ? UNDECIDED : GOES_ON;
}

/* Keeps the other way of a branch for later.  False if the branch has been seen enough. */
static bool fork_path(struct eval *eval, addr_t other_way)
{
	const struct position *position = &eval->position;
	uint64_t key =
		hash_bytes(position->pc, position->returns, position->depth * sizeof(addr_t)) | 1;
	unsigned *forks = cache_get_or_put(&eval->forks, key);

	if (++*forks > FORKS_PER_BRANCH)
		return false;
	if (eval->pending.count < PENDING_MAX) {
		struct path *path = VEC_PUSH(eval->pending);

		*path = (struct path){ *position, eval->machine.state };
		path->position.pc = other_way;
	}
	return true;
}

static enum outcome return_to_caller(struct eval *eval, const struct instruction *instruction,
				     addr_t mask)
{
	const struct op *last = &instruction->ops[instruction->count - 1];
	struct value target = machine_operand(&eval->machine, last->a);

	if (last->kind != OP_RETURN || target.expr)
		return LOST;
	eval->position.pc = target.constant & mask;
	return GOES_ON;
}

static void follow_path(struct eval *eval, const struct eval_options *options, unsigned *budget)
{
	unsigned depth = MIN(options->call_depth, CALL_DEPTH_MAX);
	struct instruction instruction;
	addr_t other_way = 0;

	while (*budget && decode(eval, eval->position.pc, &instruction)) {
		if (options->visit && !options->visit(options->context, eval, &instruction))
			return;

		enum outcome outcome = step(eval, &instruction, depth, &other_way);
		if (outcome == RETURNED && options->return_mask)
			outcome = return_to_caller(eval, &instruction, options->return_mask);
		if (outcome == RETURNED || outcome == LOST ||
		    (outcome == UNDECIDED && !fork_path(eval, other_way)))
			return;
		--*budget;
	}
}

bool eval_explore(struct eval *eval, addr_t start, const struct eval_options *options)
{
	unsigned budget = options->budget ? options->budget : DEFAULT_BUDGET;

	eval->recording = true;
	eval->position = (struct position){ .pc = start };
	eval->pending.count = 0;
	cache_clear(&eval->forks);
	for (;;) {
		follow_path(eval, options, &budget);
		if (!budget || options->one_path || !eval->pending.count)
			return budget;

		const struct path *path = &eval->pending.items[--eval->pending.count];
		eval->position = path->position;
		eval->machine.state = path->state;
		eval->block++;
	}
}

void eval_sweep(struct eval *eval, struct addr_range range)
{
	struct instruction instruction;
	addr_t other_way;

	eval_reset(eval);
	eval->recording = true;
	for (addr_t address = range.start; address < range.end; address = instruction.next) {
		bool ends_block = true;

		eval->position = (struct position){ .pc = address };
		if (lift(eval->lifter, eval->code, address, &instruction)) {
			const struct op *last =
				instruction.count ? &instruction.ops[instruction.count - 1] : NULL;

			step(eval, &instruction, 0, &other_way);
			ends_block = last && last->kind >= OP_JUMP && last->kind != OP_CALL &&
				     last->condition == IF_ALWAYS;
		} else {
			instruction.next = address + lift_alignment(eval->lifter);
		}
		if (ends_block)
			machine_restart(&eval->machine, ++eval->block);
	}
}

bool eval_call(struct eval *eval, addr_t function, unsigned budget, uint64_t *result)
{
	enum outcome outcome = GOES_ON;
	struct instruction instruction;
	addr_t other_way;

	/* Code tests pointers to its locals, so the stack needs an address: one that no CPU maps.
	 */
	eval_set(eval, eval_cpu(eval)->sp, UINT64_C(1) << 62);
	eval->recording = false;
	eval->position = (struct position){ .pc = function };
	while (outcome == GOES_ON && budget-- && decode(eval, eval->position.pc, &instruction))
		outcome = step(eval, &instruction, CALL_DEPTH_MAX, &other_way);

	struct value value = eval_get(eval, eval_cpu(eval)->result);
	*result = value.constant;
	return outcome == RETURNED && !value.expr;
}
