#include "extract/code/epilogue.h"

#include <string.h>

#include "base/alloc.h"

enum {
	INSTRUCTIONS_MAX = 600,
	PATHS_MAX = 48,
	STORES_MAX = 16,
	STACK_ALIGNMENT = 16,
};

/* What register `base` held at the start, plus `offset`; or the word stored there. */
struct content {
	bool known, loaded;
	bool global; /* not known, but loaded from a fixed address */
	uint8_t base;
	int32_t offset;
};

struct path {
	addr_t pc;
	struct content slots[SLOT_VECTOR];
	struct content sp_at_call, returns_to;
	size_t store_count;
	struct {
		struct content address, value;
	} stores[STORES_MAX];
};

struct search {
	const struct cpu *cpu;
	struct path pending[PATHS_MAX];
	size_t pending_count;
	addr_t visited[INSTRUCTIONS_MAX];
	size_t visited_count;
};

static const struct content unknown;

static struct content moved(struct content content, int64_t by)
{
	if (by && (content.loaded || by < INT16_MIN * 16 || by > INT16_MAX * 16))
		return unknown;
	content.offset += (int32_t)by;
	return content;
}

static struct content read_operand(const struct path *path, struct operand operand)
{
	return operand.slot < SLOT_VECTOR ? moved(path->slots[operand.slot], operand.constant)
					  : unknown;
}

static struct content load(const struct path *path, struct content address)
{
	if (!address.known || address.loaded)
		return unknown;
	for (size_t i = path->store_count; i--;)
		if (path->stores[i].address.base == address.base &&
		    path->stores[i].address.offset == address.offset)
			return path->stores[i].value;
	address.loaded = true;
	return address;
}

static struct content result_of(const struct path *path, const struct op *op)
{
	struct content a = read_operand(path, op->a);

	if (op->kind == OP_ADD && op->b.slot == SLOT_NONE)
		return moved(a, op->b.constant);
	if (op->kind == OP_SUB && op->b.slot == SLOT_NONE && op->b.constant != INT64_MIN)
		return moved(a, -op->b.constant);
	if (op->kind == OP_MOVE && op->size == sizeof(addr_t))
		return a;
	if (op->kind == OP_LOAD && op->a.slot == SLOT_NONE)
		return (struct content){ .global = true };
	if (op->kind == OP_LOAD && op->size == sizeof(addr_t))
		return load(path, a);
	return unknown;
}

static void store(const struct cpu *cpu, struct path *path, const struct op *op)
{
	struct content address = read_operand(path, op->a);

	if (!address.known || address.loaded ||
	    (address.base != cpu->sp && address.base != cpu->fp) || op->size != sizeof(addr_t) ||
	    path->store_count == STORES_MAX)
		return;
	path->stores[path->store_count].address = address;
	path->stores[path->store_count++].value = read_operand(path, op->b);
}

static void call(const struct cpu *cpu, struct path *path)
{
	path->sp_at_call = path->slots[cpu->sp];
	for (int number = 0; number < REG_COUNT; number++)
		if (number != cpu->sp && !(cpu->callee_saved >> number & 1))
			path->slots[number] = unknown;
}

static bool add_saved(struct cfi_rule *rule, int number, struct content content)
{
	int64_t offset = (int64_t)content.offset - rule->cfa_offset;

	if (content.known && !content.loaded)
		return content.base == number && !content.offset;
	if (!content.known || content.base != rule->cfa_register || offset < INT16_MIN ||
	    offset >= 0 || rule->saved_count == CFI_SAVED_MAX)
		return false;
	rule->saved_register[rule->saved_count] = (uint8_t)number;
	rule->saved_offset[rule->saved_count++] = (int16_t)offset;
	return true;
}

static bool rule_at_return(const struct cpu *cpu, const struct path *path, struct cfi_rule *rule)
{
	struct content cfa = path->slots[cpu->sp], call = path->sp_at_call;

	if (!cfa.known || cfa.loaded)
		return false;
	/* After a call that never returns comes the next function, which fails this test. */
	if (call.known && call.base == cfa.base &&
	    (cfa.offset <= call.offset || (cfa.offset - call.offset) % STACK_ALIGNMENT))
		return false;

	*rule = (struct cfi_rule){ .kind = CFI_PLAIN,
				   .cfa_register = cfa.base,
				   .cfa_offset = cfa.offset };
	for (int number = 0; number < REG_COUNT; number++)
		if (cpu->callee_saved >> number & 1 &&
		    !add_saved(rule, number, path->slots[number]))
			return false;
	return add_saved(rule, cpu->return_address, path->returns_to);
}

static bool first_visit(struct search *search, addr_t pc)
{
	for (size_t i = 0; i < search->visited_count; i++)
		if (search->visited[i] == pc)
			return false;
	if (search->visited_count == INSTRUCTIONS_MAX)
		return false;
	search->visited[search->visited_count++] = pc;
	return true;
}

/* False if the path ends here. */
static bool jump(struct search *search, struct path *path, const struct op *op)
{
	bool direct = op->a.slot == SLOT_NONE;

	if (op->condition == IF_ALWAYS) {
		path->pc = op->a.constant;
		return direct;
	}
	if (direct && search->pending_count < PATHS_MAX) {
		search->pending[search->pending_count] = *path;
		search->pending[search->pending_count++].pc = op->a.constant;
	}
	return true;
}

/* A jump through a global pointer, as in a PLT stub, returns on the caller's behalf. */
static bool take_tail_call(const struct cpu *cpu, struct path *path, const struct op *op)
{
	if (op->kind != OP_JUMP || op->condition != IF_ALWAYS || cpu->has_link_register ||
	    !read_operand(path, op->a).global)
		return false;
	path->returns_to = load(path, path->slots[cpu->sp]);
	path->slots[cpu->sp] = moved(path->slots[cpu->sp], sizeof(addr_t));
	return true;
}

/* A call may never return, so the way with the fewest is the one to trust. */
static bool put_off(struct search *search, const struct path *path)
{
	if (!search->pending_count || search->pending_count == PATHS_MAX)
		return false;
	memmove(search->pending + 1, search->pending, search->pending_count++ * sizeof *path);
	search->pending[0] = *path;
	return true;
}

/* Whether `path` reaches a return.  The other side of each branch is left pending. */
static bool follow(struct search *search, struct path *path, struct lifter *lifter,
		   struct memory *code)
{
	struct instruction instruction;

	while (first_visit(search, path->pc) && lift(lifter, code, path->pc, &instruction)) {
		path->pc = instruction.next;
		for (const struct op *op = instruction.ops;
		     op < instruction.ops + instruction.count; op++) {
			if (op->kind == OP_RETURN) {
				path->returns_to = read_operand(path, op->a);
				return true;
			}
			if (take_tail_call(search->cpu, path, op))
				return true;
			if (op->kind == OP_TRAP || (op->kind == OP_JUMP && !jump(search, path, op)))
				return false;
			if (op->kind == OP_CALL)
				call(search->cpu, path);
			if (op->kind == OP_CALL && put_off(search, path))
				return false;
			if (op->kind == OP_STORE)
				store(search->cpu, path, op);
			else if (op->kind <= OP_FORGET && op->to < SLOT_VECTOR)
				path->slots[op->to] = result_of(path, op);
		}
	}
	return false;
}

struct cfi_rule epilogue_rule_in(struct lifter *lifter, struct memory *code, addr_t pc,
				 bool after_call)
{
	AUTO(free) struct search *search = xcalloc(1, sizeof *search);
	struct path path = { .pc = pc };
	struct cfi_rule rule;

	search->cpu = lifter_cpu(lifter);
	for (int number = 0; number < REG_COUNT; number++)
		path.slots[number] = (struct content){ .known = true, .base = (uint8_t)number };
	if (after_call)
		call(search->cpu, &path);
	for (;;) {
		if (follow(search, &path, lifter, code) &&
		    rule_at_return(search->cpu, &path, &rule))
			return rule;
		if (!search->pending_count)
			return (struct cfi_rule){ .kind = CFI_NONE };
		path = search->pending[--search->pending_count];
	}
}
