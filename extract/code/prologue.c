#include "extract/code/prologue.h"

enum {
	SEARCH_BUDGET = 1500
};

/* Distances of the frame pointer from the stack pointer, at places of one kind. */
struct distances {
	bool any, vary;
	uint64_t distance;
};

struct search {
	struct addr_range function;
	addr_t pc;
	struct distances at_pc, at_calls;
};

static void note_distance(struct distances *seen, struct value sp, struct value fp)
{
	uint64_t distance = fp.constant - sp.constant;

	if (sp.expr != fp.expr || (seen->any && seen->distance != distance))
		seen->vary = true;
	seen->any = true;
	seen->distance = distance;
}

static bool visit(void *context, struct eval *eval, const struct instruction *instruction)
{
	struct search *search = context;
	const struct cpu *cpu = eval_cpu(eval);
	struct value sp = eval_get(eval, cpu->sp), fp = eval_get(eval, cpu->fp);
	bool calls = instruction->count && instruction->ops[instruction->count - 1].kind == OP_CALL;

	if (instruction->address == search->pc || (calls && instruction->next == search->pc)) {
		note_distance(&search->at_pc, sp, fp);
		return false;
	}
	if (calls)
		note_distance(&search->at_calls, sp, fp);
	return range_contains(search->function, instruction->address);
}

bool prologue_frame_distance(struct eval *eval, struct addr_range function, addr_t pc,
			     uint64_t *distance)
{
	struct search search = { .function = function, .pc = pc };

	eval_reset(eval);
	eval_explore(eval, function.start,
		     &(struct eval_options){
			     .budget = SEARCH_BUDGET, .visit = visit, .context = &search });

	/* Behind a jump table, or far into a large function, the other calls must vouch for it. */
	const struct distances *best = search.at_pc.any ? &search.at_pc : &search.at_calls;
	*distance = best->distance;
	return best->any && !best->vary;
}
