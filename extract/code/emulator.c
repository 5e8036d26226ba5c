#include "extract/code/emulator.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cache.h"
#include "extract/code/meaning.h"

enum {
	STACK_SIZE = 128 << 10,
	STACK_ALIGNMENT = 16,
	STORES_MAX = 1024, /* outside the stack, in one call */
	RUNS_MAX = 64 << 10,
	RUN_OPS_MAX = 128,
	RECENT_RUNS = 4096,

	/* No process has code this low. */
	END_OF_CALL = 0x100,
	FIRST_HOOK = 0x200,
	HOOK_SPACING = 16,
};

/* The operations of some instructions in a row.  Only the last can change the flow of control. */
struct run {
	addr_t address, next;
	size_t count;
	struct op ops[];
};

struct hook {
	emulator_hook *function;
	void *context;
};

struct written {
	addr_t address;
	uint64_t value;
	unsigned size;
};

enum flags_kind {
	FLAGS_UNKNOWN,
	FLAGS_COMPARED,
	FLAGS_COMPARED_SIGNED,
	FLAGS_SET,
};

struct emulator {
	/* SLOT_NONE always holds a known zero, so that a constant needs no test. */
	uint64_t slots[SLOT_NONE + 1];
	bool is_unknown[SLOT_NONE + 1];
	struct {
		enum flags_kind kind;
		unsigned size;
		uint64_t a, b;
	} flags;

	const struct cpu *cpu;
	struct lifter *lifter;
	struct memory *code, *data;
	VEC(struct hook) hooks;
	uint64_t work;

	VEC(struct written) stores;
	uint64_t stored_words; /* a bit for each, by its address: most loads need no search */
	addr_t stack_bottom;
	uint8_t stack[STACK_SIZE + sizeof(uint64_t)];

	struct cache runs;
	const struct run *recent[RECENT_RUNS];
};

static void free_run(void *entry)
{
	free(*(struct run **)entry);
}

struct emulator *emulator_create(const struct cpu *cpu, struct memory *code, struct memory *data,
				 addr_t stack_top, addr_t thread_pointer)
{
	struct lifter *lifter = lifter_create(cpu);
	if (!lifter)
		return NULL;

	struct emulator *emulator = xcalloc(1, sizeof *emulator);
	emulator->cpu = cpu;
	emulator->lifter = lifter;
	emulator->code = code;
	emulator->data = data;
	emulator->stack_bottom = stack_top - stack_top % STACK_ALIGNMENT - STACK_SIZE;
	emulator->slots[SLOT_THREAD] = thread_pointer;
	emulator->runs = CACHE_OF(struct run *, SIZE_MAX, free_run);
	return emulator;
}

void emulator_destroy(struct emulator *emulator)
{
	if (!emulator)
		return;
	lifter_destroy(emulator->lifter);
	cache_clear(&emulator->runs);
	free(emulator->hooks.items);
	free(emulator->stores.items);
	free(emulator);
}

addr_t emulator_add_hook(struct emulator *emulator, emulator_hook *hook, void *context)
{
	*VEC_PUSH(emulator->hooks) = (struct hook){ hook, context };
	return FIRST_HOOK + (emulator->hooks.count - 1) * HOOK_SPACING;
}

uint64_t emulator_work(const struct emulator *emulator)
{
	return emulator->work;
}

static uint64_t bits_of_words(addr_t address, unsigned size)
{
	return UINT64_C(1) << address / WORD % 64 | UINT64_C(1) << (address + size - 1) / WORD % 64;
}

static void apply_stores(const struct emulator *emulator, addr_t address, unsigned size,
			 uint8_t *bytes)
{
	for (size_t i = 0; i < emulator->stores.count; i++) {
		const struct written *store = &emulator->stores.items[i];

		for (unsigned at = 0; at < store->size; at++)
			if (store->address + at - address < size)
				bytes[store->address + at - address] =
					(uint8_t)(store->value >> 8 * at);
	}
}

bool emulator_load(struct emulator *emulator, addr_t address, unsigned size, uint64_t *value)
{
	if (address - emulator->stack_bottom < STACK_SIZE) {
		memcpy(value, emulator->stack + (address - emulator->stack_bottom), sizeof *value);
		*value = op_extend(OP_MOVE, *value, size);
		return true;
	}
	/* A whole word is the quickest to read. */
	if (mem_u64(emulator->data, address, value))
		*value = op_extend(OP_MOVE, *value, size);
	else if (!mem_uint(emulator->data, address, size, value) &&
		 !mem_uint(emulator->code, address, size, value))
		return false;
	if (emulator->stored_words & bits_of_words(address, size))
		apply_stores(emulator, address, size, (uint8_t *)value);
	return true;
}

bool emulator_store(struct emulator *emulator, addr_t address, unsigned size, uint64_t value)
{
	struct written *stores = emulator->stores.items;
	size_t count = emulator->stores.count;

	if (!size || size > sizeof value)
		return false;
	if (address - emulator->stack_bottom < STACK_SIZE) {
		uint8_t *place = emulator->stack + (address - emulator->stack_bottom);

		if (size == sizeof value)
			memcpy(place, &value, sizeof value);
		else
			memcpy(place, &value, size);
		return true;
	}

	/* A loop that counts in memory must not fill the list. */
	for (size_t i = 0; i < count; i++) {
		if (stores[i].address == address && stores[i].size == size) {
			memmove(stores + i, stores + i + 1, (count - i - 1) * sizeof *stores);
			emulator->stores.count--;
			break;
		}
	}
	*VEC_PUSH(emulator->stores) = (struct written){ address, value, size };
	emulator->stored_words |= bits_of_words(address, size);
	emulator->work += count;
	return count < STORES_MAX;
}

/* A register is cleared by combining it with itself, whatever it held. */
static struct op simplified(struct op op)
{
	bool clears = (op.kind == OP_XOR || op.kind == OP_SUB) && op.a.slot == op.b.slot &&
		      op.a.constant == op.b.constant;

	if (clears)
		op.a = op.b = (struct operand){ SLOT_NONE, 0 };
	return op;
}

static struct run *lift_run(struct emulator *emulator, addr_t address)
{
	struct op ops[RUN_OPS_MAX + INSTRUCTION_OP_MAX];
	struct instruction lifted = { .next = address };
	addr_t next = address;
	size_t count = 0;

	for (size_t lifts = 0; lifts < RUN_OPS_MAX && count < RUN_OPS_MAX; lifts++) {
		if (!lift(emulator->lifter, emulator->code, next, &lifted))
			break;
		next = lifted.next;
		for (size_t i = 0; i < lifted.count; i++)
			ops[count++] = simplified(lifted.ops[i]);
		if (count && ops[count - 1].kind >= OP_JUMP)
			break;
	}
	if (next == address)
		return NULL;

	struct run *run = xmalloc(sizeof *run + count * sizeof *ops);
	*run = (struct run){ address, next, count };
	memcpy(run->ops, ops, count * sizeof *ops);
	return run;
}

static const struct run *find_run(struct emulator *emulator, addr_t address)
{
	const struct run **recent = &emulator->recent[(address ^ address >> 2) % RECENT_RUNS];

	if (*recent && (*recent)->address == address)
		return *recent;

	struct run **known = cache_get(&emulator->runs, address);
	if (!known && emulator->runs.entries.count < RUNS_MAX) {
		known = cache_put(&emulator->runs, address);
		*known = lift_run(emulator, address);
	}
	*recent = known ? *known : NULL;
	return *recent;
}

/* False if the flags do not tell. */
static bool test(const struct emulator *emulator, enum condition condition, bool *holds)
{
	const __auto_type flags = &emulator->flags;

	if (condition == IF_ALWAYS)
		*holds = true;
	else if (condition == IF_UNKNOWN || flags->kind == FLAGS_UNKNOWN)
		return false;
	else if (flags->kind == FLAGS_SET)
		*holds = condition_is_set(condition, flags->a);
	else if (flags->kind == FLAGS_COMPARED_SIGNED && condition_is_unsigned(condition))
		return false;
	else
		*holds = condition_holds(condition, flags->a, flags->b, flags->size);
	return true;
}

static void set_flags(struct emulator *emulator, const struct op *op, uint64_t a, uint64_t b,
		      bool is_unknown)
{
	enum flags_kind kind = op->kind == OP_COMPARE     ? FLAGS_COMPARED
			       : op->kind == OP_SET_FLAGS ? FLAGS_SET
							  : FLAGS_COMPARED_SIGNED;

	emulator->flags.kind = is_unknown ? FLAGS_UNKNOWN : kind;
	emulator->flags.size = op->size;
	emulator->flags.a = a;
	emulator->flags.b = b;
}

/* On a CPU without a link register, the return address goes on the stack. */
static bool save_return_address(struct emulator *emulator, addr_t address)
{
	const struct cpu *cpu = emulator->cpu;

	if (cpu->has_link_register) {
		emulator->slots[cpu->return_address] = address;
		emulator->is_unknown[cpu->return_address] = false;
		return true;
	}
	emulator->slots[cpu->sp] -= WORD;
	return emulator_store(emulator, emulator->slots[cpu->sp], WORD, address);
}

static bool fill(struct emulator *emulator, const struct op *op, addr_t address, uint64_t value)
{
	uint64_t count = emulator->slots[op->to];
	bool is_done = !emulator->is_unknown[op->to] && count <= STORES_MAX;

	for (size_t i = 0; is_done && i < count; i++)
		is_done = emulator_store(emulator, address + i * op->size, op->size, value);
	return is_done;
}

/* These return the address to go on at, or 0 for a failure. */

static addr_t jump(struct emulator *emulator, const struct op *op, uint64_t target, uint64_t b,
		   addr_t next)
{
	bool is_taken;

	if (op->condition >= IF_ZERO)
		is_taken = !op_extend(OP_MOVE, b, op->size) == (op->condition == IF_ZERO);
	else if (!test(emulator, op->condition, &is_taken))
		return 0;
	return is_taken ? target : next;
}

static addr_t execute(struct emulator *emulator, const struct run *run)
{
	uint64_t *slots = emulator->slots;

	for (const struct op *op = run->ops; op < run->ops + run->count; op++) {
		uint64_t a = slots[op->a.slot] + (uint64_t)op->a.constant;
		uint64_t b = slots[op->b.slot] + (uint64_t)op->b.constant;
		bool is_unknown =
			emulator->is_unknown[op->a.slot] | emulator->is_unknown[op->b.slot];
		bool holds = false;

		switch (op->kind) {
		/* The commonest are spared a second switch. */
		case OP_ADD:
			slots[op->to] = op_compute(OP_ADD, a, b);
			break;
		case OP_SUB:
			slots[op->to] = op_compute(OP_SUB, a, b);
			break;
		case OP_AND:
			slots[op->to] = op_compute(OP_AND, a, b);
			break;
		case OP_MOVE:
			slots[op->to] = op_extend(OP_MOVE, a, op->size);
			break;
		case OP_SIGN_EXTEND:
			slots[op->to] = op_extend(OP_SIGN_EXTEND, a, op->size);
			break;
		case OP_SELECT:
			is_unknown = !test(emulator, op->condition, &holds) ||
				     emulator->is_unknown[holds ? op->a.slot : op->b.slot];
			slots[op->to] = holds ? a : b;
			break;
		case OP_LOAD:
			if (is_unknown || !emulator_load(emulator, a, op->size, &slots[op->to]))
				return 0;
			break;
		case OP_STORE:
			if (is_unknown || !emulator_store(emulator, a, op->size, b))
				return 0;
			continue;
		case OP_FILL:
			if (is_unknown || !fill(emulator, op, a, b))
				return 0;
			continue;
		case OP_FORGET:
			is_unknown = op->to != SLOT_NONE;
			if (op->to == SLOT_NONE)
				emulator->flags.kind = FLAGS_UNKNOWN;
			break;
		case OP_COMPARE:
		case OP_COMPARE_SIGNED:
			set_flags(emulator, op, a, b, is_unknown);
			continue;
		case OP_SET_FLAGS:
			if (b || is_unknown)
				set_flags(emulator, op, a, b, is_unknown);
			continue;
		case OP_JUMP:
			return is_unknown ? 0 : jump(emulator, op, a, b, run->next);
		case OP_CALL:
			return !is_unknown && save_return_address(emulator, run->next) ? a : 0;
		case OP_RETURN:
			return is_unknown ? 0 : a;
		case OP_TRAP:
			return 0;
		default:
			slots[op->to] = op_compute(op->kind, a, b);
		}
		emulator->is_unknown[op->to] = is_unknown;
	}
	return run->next;
}

static addr_t call_hook(struct emulator *emulator, const struct hook *hook)
{
	const struct cpu *cpu = emulator->cpu;
	uint64_t *slots = emulator->slots;
	uint64_t arguments[EMULATOR_ARGUMENT_COUNT];
	uint64_t result = 0;
	addr_t back = slots[cpu->return_address];

	for (size_t i = 0; i < EMULATOR_ARGUMENT_COUNT; i++) {
		unsigned slot = cpu->arguments[i];

		arguments[i] = emulator->is_unknown[slot] ? 0 : slots[slot];
	}
	if (!hook->function(hook->context, arguments, &result))
		return 0;
	slots[cpu->result] = result;
	emulator->is_unknown[cpu->result] = false;
	if (cpu->has_link_register)
		return back;
	slots[cpu->sp] += WORD;
	return emulator_load(emulator, slots[cpu->sp] - WORD, WORD, &back) ? back : 0;
}

static void begin_call(struct emulator *emulator, const struct emulator_call *call)
{
	const struct cpu *cpu = emulator->cpu;

	memset(emulator->is_unknown, false, SLOT_COUNT);
	emulator->flags.kind = FLAGS_UNKNOWN;
	emulator->stores.count = 0;
	emulator->stored_words = 0;
	for (size_t i = 0; i < EMULATOR_ARGUMENT_COUNT; i++)
		emulator->slots[cpu->arguments[i]] = call->arguments[i];
	emulator->slots[cpu->sp] = emulator->stack_bottom + STACK_SIZE;
	save_return_address(emulator, END_OF_CALL);
}

bool emulator_call(struct emulator *emulator, struct emulator_call *call)
{
	addr_t pc = call->function;

	begin_call(emulator, call);
	while (pc && pc != END_OF_CALL && call->budget > 0) {
		size_t hook = (pc - FIRST_HOOK) / HOOK_SPACING;
		const struct run *run =
			hook < emulator->hooks.count ? NULL : find_run(emulator, pc);
		size_t cost = run ? run->count + 1 : 1;

		call->budget -= (int64_t)cost;
		emulator->work += cost;
		if (hook < emulator->hooks.count)
			pc = call_hook(emulator, &emulator->hooks.items[hook]);
		else
			pc = run ? execute(emulator, run) : 0;
	}
	call->result = emulator->slots[emulator->cpu->result];
	return pc == END_OF_CALL;
}
