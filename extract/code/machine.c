#include "extract/code/machine.h"

#include "extract/code/meaning.h"

/* Most slots are never read, so their symbols are made on demand.  Until then a
 * slot holds one of these, with the block or the serial as its constant. */
static const struct expr untouched = { .kind = EXPR_SLOT }, spoiled = { .kind = EXPR_UNKNOWN };

void machine_restart(struct machine *machine, uint32_t block)
{
	machine->state = (struct machine_state){ 0 };
	for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
		machine->state.slots[slot] = (struct value){ &untouched, block };
}

void machine_deinit(struct machine *machine)
{
	expr_pool_clear(&machine->pool);
	free(machine->stores.items);
}

struct value machine_get(struct machine *machine, unsigned slot)
{
	struct value *held = &machine->state.slots[slot];

	if (held->expr == &untouched || held->expr == &spoiled)
		*held = value_symbol(&machine->pool,
				     (struct expr){ .kind = held->expr->kind,
						    .a = value_of(slot),
						    .b = value_of(held->constant) });
	return *held;
}

static void forget(struct machine *machine, unsigned slot)
{
	if (slot == SLOT_NONE)
		machine->state.flags.size = 0;
	else
		machine->state.slots[slot] = (struct value){ &spoiled, ++machine->pool.serial };
}

struct value machine_operand(struct machine *machine, struct operand operand)
{
	struct value value =
		operand.slot == SLOT_NONE ? value_of(0) : machine_get(machine, operand.slot);

	value.constant += (uint64_t)operand.constant;
	return value;
}

static enum truth truth_of(bool known)
{
	return known ? TRUTH_TRUE : TRUTH_FALSE;
}

static enum truth machine_test(const struct machine *machine, enum condition condition)
{
	const __auto_type flags = &machine->state.flags;
	enum condition plain = condition & ~1u;

	if (condition == IF_ALWAYS)
		return TRUTH_TRUE;
	if (condition != IF_UNKNOWN && flags->size && flags->are_set)
		return truth_of(condition_is_set(condition, flags->a.constant));
	if (condition == IF_UNKNOWN || !flags->size || flags->a.expr != flags->b.expr)
		return TRUTH_UNKNOWN;
	if (flags->signed_only && condition_is_unsigned(condition))
		return TRUTH_UNKNOWN;
	if (flags->a.expr && plain != IF_EQUAL && flags->a.constant != flags->b.constant)
		return TRUTH_UNKNOWN;
	return truth_of(
		condition_holds(condition, flags->a.constant, flags->b.constant, flags->size));
}

enum truth machine_test_jump(struct machine *machine, const struct op *jump)
{
	if (jump->condition < IF_ZERO)
		return machine_test(machine, jump->condition);

	struct value value = value_extend(&machine->pool, OP_MOVE,
					  machine_operand(machine, jump->b), jump->size);
	return value.expr ? TRUTH_UNKNOWN
			  : truth_of(!value.constant == (jump->condition == IF_ZERO));
}

void machine_add_store(struct machine *machine, struct store store)
{
	machine->stores.count = machine->state.store_count++;
	*VEC_PUSH(machine->stores) = store;
}

void machine_store(struct machine *machine, struct value address, struct value value, unsigned size)
{
	machine_add_store(machine, (struct store){ address, value, size, false, false });
}

static bool on_stack(struct machine *machine, struct value address)
{
	return address.expr && address.expr == machine_get(machine, machine->cpu->sp).expr;
}

/* The latest store that touches any of the bytes. */
static const struct store *find_store(struct machine *machine, struct value address, unsigned size)
{
	bool is_stale = false;

	for (size_t i = machine->state.store_count; i--;) {
		const struct store *store = &machine->stores.items[i];
		int64_t offset = (int64_t)(address.constant - store->address.constant);

		if (store->barrier)
			is_stale = !on_stack(machine, address);
		else if (store->address.expr == address.expr && offset > -(int64_t)size &&
			 (!store->size || offset < store->size))
			return is_stale && !store->given ? NULL : store;
	}
	return NULL;
}

/* False if the bytes come from more than one place. */
static bool load_whole(struct machine *machine, struct value address, unsigned size,
		       struct value *value)
{
	const struct store *store = find_store(machine, address, size);
	struct expr_pool *pool = &machine->pool;

	if (!store) {
		*value = value_of(0);
		if (address.expr || !machine->data ||
		    !mem_uint(machine->data, address.constant, size, &value->constant))
			*value = value_symbol(
				pool, (struct expr){ .kind = OP_LOAD, .size = size, .a = address });
		return true;
	}
	if (!store->size || store->size > 8) {
		*value = value_unknown(pool);
		return true;
	}

	uint64_t offset = address.constant - store->address.constant;
	if (offset >= store->size || offset + size > store->size)
		return false;
	*value =
		value_extend(pool, OP_MOVE,
			     value_combine(pool, OP_SHR, store->value, value_of(8 * offset)), size);
	return true;
}

static struct value load(struct machine *machine, struct value address, unsigned size)
{
	struct value value, byte;

	if (load_whole(machine, address, size, &value))
		return value;

	value = value_of(0);
	for (unsigned i = 0; i < size; i++, address.constant++) {
		if (!load_whole(machine, address, 1, &byte) || byte.expr)
			return value_unknown(&machine->pool);
		value.constant |= byte.constant << 8 * i;
	}
	return value;
}

static struct value choose(struct machine *machine, enum condition condition, struct value a,
			   struct value b)
{
	enum truth truth = machine_test(machine, condition);

	if (truth != TRUTH_UNKNOWN || value_equal(a, b))
		return truth == TRUTH_TRUE ? a : b;
	return value_symbol(&machine->pool,
			    (struct expr){ OP_SELECT, 8, ++machine->pool.serial, a, b });
}

void machine_apply(struct machine *machine, const struct op *op, struct value a, struct value b)
{
	struct machine_state *state = &machine->state;
	struct expr_pool *pool = &machine->pool;

	switch (op->kind) {
	case OP_MOVE:
	case OP_SIGN_EXTEND:
		state->slots[op->to] = value_extend(pool, op->kind, a, op->size);
		break;
	case OP_SELECT:
		state->slots[op->to] = choose(machine, op->condition, a, b);
		break;
	case OP_LOAD:
		state->slots[op->to] = load(machine, a, op->size);
		break;
	case OP_STORE:
		machine_store(machine, a, b, op->size);
		break;
	case OP_FILL:
		machine_store(machine, a, b, 0);
		break;
	case OP_FORGET:
		forget(machine, op->to);
		break;
	case OP_COMPARE:
	case OP_COMPARE_SIGNED:
		state->flags.a = value_extend(pool, OP_MOVE, a, op->size);
		state->flags.b = value_extend(pool, OP_MOVE, b, op->size);
		state->flags.size = op->size;
		state->flags.signed_only = op->kind == OP_COMPARE_SIGNED;
		state->flags.are_set = false;
		break;
	case OP_SET_FLAGS:
		if (!value_equal(b, value_of(0))) {
			state->flags.a = a;
			state->flags.size = b.expr ? 0 : op->size;
			state->flags.are_set = true;
		}
		break;
	default:
		state->slots[op->to] = value_combine(pool, op->kind, a, b);
	}
}

static struct value result_of_call(struct machine *machine, struct value target)
{
	return value_symbol(&machine->pool,
			    (struct expr){ OP_CALL, 8, ++machine->pool.serial, target,
					   machine_get(machine, machine->cpu->arguments[0]) });
}

void machine_skip_resolver(struct machine *machine, struct value target)
{
	machine->state.slots[machine->cpu->result] = result_of_call(machine, target);
	if (machine->cpu->has_link_register)
		forget(machine, machine->cpu->return_address);
	forget(machine, SLOT_NONE);
}

void machine_skip_call(struct machine *machine, struct value target)
{
	const struct cpu *cpu = machine->cpu;
	struct value result = result_of_call(machine, target);

	machine_add_store(machine, (struct store){ .barrier = true });
	for (unsigned i = 0; i < CPU_ARGUMENT_COUNT; i++) {
		struct value argument = machine_get(machine, cpu->arguments[i]);

		if (on_stack(machine, argument))
			machine_store(machine, argument, value_of(0), 0);
	}
	for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
		if (slot != cpu->sp && slot != SLOT_THREAD &&
		    (slot >= REG_COUNT || !(cpu->callee_saved >> slot & 1)))
			forget(machine, slot);
	forget(machine, SLOT_NONE);
	machine->state.slots[cpu->result] = result;
}
