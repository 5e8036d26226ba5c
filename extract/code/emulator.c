#include "extract/code/emulator.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cache.h"
#include "extract/code/meaning.h"
#include "extract/code/run.h"

enum {
	STACK_SIZE = 128 << 10,
	STACK_ALIGNMENT = 16,
	STORES_MAX = 1024,     /* outside the stack, in one call */
	STEPS_MAX = 256 << 10, /* in all runs */
	RECENT_RUNS = 4096,

	/* No process has code this low. */
	END_OF_CALL = 0x100,
	FIRST_HOOK = 0x200,
	HOOK_SPACING = 16,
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

struct emulator {
	/* SLOT_NONE always holds a known zero, so that a constant needs no test. */
	uint64_t slots[SLOT_NONE + 1];
	bool is_unknown[SLOT_NONE + 1];
	struct flags {
		enum op_kind kind; /* that has set them; OP_FORGET if they are unknown */
		unsigned size;
		uint64_t a, b;
	} flags;

	const struct cpu *cpu;
	struct lifter *lifter;
	struct memory *code;
	struct block_cache *data;
	VEC(struct hook) hooks;
	uint64_t work;

	VEC(struct written) stores;
	uint64_t stored_words; /* a bit for each, by its address: most loads need no search */
	addr_t stack_bottom;
	uint8_t stack[STACK_SIZE + sizeof(uint64_t)];

	struct cache runs;
	size_t steps;
	const struct run *recent[RECENT_RUNS];
};

static void free_run(void *entry)
{
	free(*(struct run **)entry);
}

struct emulator *emulator_create(const struct cpu *cpu, struct memory *code,
				 struct block_cache *data, addr_t stack_top, addr_t thread_pointer)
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
		bool overlaps =
			store->address - address < size || address - store->address < store->size;

		for (unsigned at = 0; overlaps && at < store->size; at++)
			if (store->address + at - address < size)
				bytes[store->address + at - address] =
					(uint8_t)(store->value >> 8 * at);
	}
}

/* NULL if the address is elsewhere. */
static uint8_t *place_on_stack(struct emulator *emulator, addr_t address)
{
	uint64_t offset = address - emulator->stack_bottom;

	return offset < STACK_SIZE ? emulator->stack + offset : NULL;
}

bool emulator_load(struct emulator *emulator, addr_t address, unsigned size, uint64_t *value)
{
	const uint8_t *place = place_on_stack(emulator, address);

	if (place) {
		memcpy(value, place, sizeof *value);
		*value = op_extend(OP_MOVE, *value, size);
		return true;
	}
	if (!mem_uint(block_cache_memory(emulator->data), address, size, value) &&
	    !mem_uint(emulator->code, address, size, value))
		return false;
	apply_stores(emulator, address, size, (uint8_t *)value);
	return true;
}

/* As emulator_load(), but quicker, and the bits beyond `size` are arbitrary. */
static inline bool load_word(struct emulator *emulator, addr_t address, unsigned size,
			     uint64_t *value)
{
	const uint8_t *place = place_on_stack(emulator, address);

	if (!place && !(emulator->stored_words & bits_of_words(address, WORD)))
		place = block_cache_peek(emulator->data, address, WORD);
	if (!place)
		return emulator_load(emulator, address, size, value);
	memcpy(value, place, WORD);
	return true;
}

bool emulator_store(struct emulator *emulator, addr_t address, unsigned size, uint64_t value)
{
	struct written *stores = emulator->stores.items;
	size_t count = emulator->stores.count;
	uint8_t *place = place_on_stack(emulator, address);

	if (!size || size > sizeof value)
		return false;
	if (place) {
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

static inline bool store(struct emulator *emulator, addr_t address, unsigned size, uint64_t value)
{
	uint8_t *place = place_on_stack(emulator, address);

	if (!place || size != WORD)
		return emulator_store(emulator, address, size, value);
	memcpy(place, &value, WORD);
	return true;
}

static const struct run *find_run(struct emulator *emulator, addr_t address)
{
	const struct run **recent = &emulator->recent[(address ^ address >> 2) % RECENT_RUNS];

	if (*recent && (*recent)->address == address)
		return *recent;

	struct run **known = cache_get(&emulator->runs, address);
	if (!known && emulator->steps < STEPS_MAX) {
		known = cache_put(&emulator->runs, address);
		*known = run_translate(emulator->lifter, emulator->code, address);
		emulator->steps += *known ? (*known)->count : 1;
	}
	*recent = known ? *known : NULL;
	return *recent;
}

/* False if the flags do not tell. */
static bool test(const struct emulator *emulator, enum condition condition, bool *holds)
{
	const struct flags *flags = &emulator->flags;

	if (condition == IF_ALWAYS)
		*holds = true;
	else if (condition == IF_UNKNOWN || flags->kind == OP_FORGET)
		return false;
	else if (flags->kind == OP_SET_FLAGS)
		*holds = condition_is_set(condition, flags->a);
	else if (flags->kind == OP_COMPARE_SIGNED && condition_is_unsigned(condition))
		return false;
	else
		*holds = condition_holds(condition, flags->a, flags->b, flags->size);
	return true;
}

static bool fill(struct emulator *emulator, const struct op *op, addr_t address, uint64_t value)
{
	uint64_t count = emulator->slots[op->to];
	bool is_done = !emulator->is_unknown[op->to] && count <= STORES_MAX;

	for (size_t i = 0; is_done && i < count; i++)
		is_done = emulator_store(emulator, address + i * op->size, op->size, value);
	return is_done;
}

static uint64_t value_of(const struct emulator *emulator, const struct operand *operand)
{
	return emulator->slots[operand->slot] + (uint64_t)operand->constant;
}

static void set_result(struct emulator *emulator, const struct step *step, uint64_t value,
		       bool is_unknown)
{
	emulator->slots[step->op.to] = value & step->mask;
	emulator->is_unknown[step->op.to] = is_unknown;
}

/* The steps that execute() has no short cut for.  False for a failure. */
static bool take_step(struct emulator *emulator, const struct step *step, uint64_t a, uint64_t b,
		      bool is_unknown)
{
	const struct op *op = &step->op;
	bool holds = false;

	switch (op->kind) {
	case OP_SIGN_EXTEND:
		set_result(emulator, step, op_extend(OP_SIGN_EXTEND, a, op->size), is_unknown);
		return true;
	case OP_SELECT:
		is_unknown = !test(emulator, op->condition, &holds) ||
			     emulator->is_unknown[holds ? op->a.slot : op->b.slot];
		set_result(emulator, step, holds ? a : b, is_unknown);
		return true;
	case OP_FILL:
		return !is_unknown && fill(emulator, op, a, b);
	case OP_FORGET:
		if (op->to == SLOT_NONE)
			emulator->flags.kind = OP_FORGET;
		else
			emulator->is_unknown[op->to] = true;
		return true;
	case OP_COMPARE:
	case OP_COMPARE_SIGNED:
	case OP_SET_FLAGS:
		if (op->kind != OP_SET_FLAGS || b || is_unknown)
			emulator->flags =
				(struct flags){ is_unknown ? OP_FORGET : op->kind, op->size, a, b };
		return true;
	default:
		set_result(emulator, step, op_compute(op->kind, a, b), is_unknown);
		return true;
	}
}

/* False if that cannot be told. */
static bool is_jump_taken(const struct emulator *emulator, const struct op *op, uint64_t b,
			  bool *is_taken)
{
	if (op->condition < IF_ZERO)
		return test(emulator, op->condition, is_taken);
	*is_taken = !op_extend(OP_MOVE, b, op->size) == (op->condition == IF_ZERO);
	return true;
}

/* Returns the last step that it took.  `pc` gets the address to go on at, or 0 for a failure.
 * Most of a Ruby census is spent here.  The commonest kinds come first, and are not in a switch,
 * whose indirect jump costs more than most steps do. */
static const struct step *execute(struct emulator *emulator, const struct run *run, addr_t *pc)
{
	*pc = 0;
	for (const struct step *step = run->steps;; step++) {
		const struct op *op = &step->op;
		uint64_t a = value_of(emulator, &op->a), b = value_of(emulator, &op->b);
		bool is_unknown =
			emulator->is_unknown[op->a.slot] | emulator->is_unknown[op->b.slot];
		bool is_taken;

		if (op->kind == OP_ADD) {
			set_result(emulator, step, op_compute(OP_ADD, a, b), is_unknown);
		} else if (op->kind == OP_LOAD) {
			uint64_t loaded;

			if (is_unknown || !load_word(emulator, a, op->size, &loaded))
				return step;
			set_result(emulator, step, loaded, false);
		} else if (op->kind == OP_BRANCH) {
			if (is_unknown)
				return step;
			emulator->flags = (struct flags){ OP_COMPARE, op->size, a & step->mask, b };
			if (condition_holds(op->condition, a & step->mask, b, op->size)) {
				*pc = step->target;
				return step;
			}
		} else if (op->kind == OP_STORE) {
			if (is_unknown || !store(emulator, a, op->size, b))
				return step;
		} else if (op->kind == OP_JUMP) {
			if (is_unknown || !is_jump_taken(emulator, op, b, &is_taken))
				return step;
			if (is_taken) {
				*pc = a;
				return step;
			}
		} else if (!take_step(emulator, step, a, b, is_unknown)) {
			return step;
		}
	}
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
	emulator->flags.kind = OP_FORGET;
	emulator->stores.count = 0;
	emulator->stored_words = 0;
	for (size_t i = 0; i < EMULATOR_ARGUMENT_COUNT; i++)
		emulator->slots[cpu->arguments[i]] = call->arguments[i];
	emulator->slots[cpu->sp] = emulator->stack_bottom + STACK_SIZE;
	if (cpu->has_link_register) {
		emulator->slots[cpu->return_address] = END_OF_CALL;
	} else {
		emulator->slots[cpu->sp] -= WORD;
		store(emulator, emulator->slots[cpu->sp], WORD, END_OF_CALL);
	}
}

bool emulator_call(struct emulator *emulator, struct emulator_call *call)
{
	addr_t pc = call->function;

	begin_call(emulator, call);
	while (pc && pc != END_OF_CALL && call->budget > 0) {
		size_t hook = (pc - FIRST_HOOK) / HOOK_SPACING;
		uint32_t work = 1;

		if (hook < emulator->hooks.count) {
			pc = call_hook(emulator, &emulator->hooks.items[hook]);
		} else {
			const struct run *run = find_run(emulator, pc);

			pc = 0;
			if (run)
				work = execute(emulator, run, &pc)->work;
		}
		call->budget -= work;
		emulator->work += work;
	}
	call->result = emulator->slots[emulator->cpu->result];
	return pc == END_OF_CALL;
}
