#include "remote/native/rule_step.h"

#include <string.h>

/* Registers are usually pushed side by side, and then one read fetches them all. */
enum {
	NEAR = 128
};

static bool restore_saved(struct memory *memory, const struct cfi_rule *rule, addr_t cfa,
			  struct regs *caller)
{
	uint8_t near[NEAR];
	int lowest = 0;

	for (int i = 0; i < rule->saved_count; i++)
		if (rule->saved_offset[i] < lowest && rule->saved_offset[i] >= -NEAR)
			lowest = rule->saved_offset[i];
	if (!mem_read(memory, cfa + lowest, near, -lowest))
		return false;

	for (int i = 0; i < rule->saved_count; i++) {
		int offset = rule->saved_offset[i];
		uint64_t value;

		if (offset >= lowest && offset <= -(int)sizeof value)
			memcpy(&value, near + (offset - lowest), sizeof value);
		else if (!mem_u64(memory, cfa + offset, &value))
			return false;
		regs_set(caller, rule->saved_register[i], value);
	}
	return true;
}

enum walk_status rule_step(const struct walk *walk, const struct cfi_rule *rule,
			   const struct regs *callee, struct regs *caller)
{
	const struct cpu *cpu = walk->in.space->cpu;
	uint32_t link = 1u << cpu->return_address;
	addr_t cfa;

	if (!regs_get(callee, rule->cfa_register, &cfa))
		return WALK_UNKNOWN_REGISTER;
	cfa += rule->cfa_offset;

	*caller = *callee;
	caller->known &= cpu->callee_saved | (cpu->has_link_register ? link : 0);
	if (!restore_saved(walk->in.memory, rule, cfa, caller))
		return WALK_UNREADABLE;
	if (!regs_get(caller, cpu->return_address, &caller->pc))
		return WALK_UNKNOWN_REGISTER;
	caller->pc &= walk->in.pointer_mask;
	caller->known &= ~link;
	regs_set(caller, cpu->sp, cfa);
	return WALK_OK;
}
