#include "extract/code/lift.h"

#include <stdio.h>

#include "base/alloc.h"
#include "extract/code/lift_cpu.h"

enum {
	LONGEST_INSTRUCTION = 16
};

static const struct cpu_lifter *const cpu_lifters[CPU_COUNT] = {
	[CPU_X86_64] = &x86_lifter,
	[CPU_ARM64] = &arm64_lifter,
};

struct lifter {
	enum cpu_id id;
	const struct cpu_lifter *cpu;
	csh capstone;
	cs_insn *insn;
};

static void *resize(void *block, size_t size)
{
	return xreallocarray(block, size ? size : 1, 1);
}

/* capstone does not check all of its allocations, and would crash where memory has run out. */
static const cs_opt_mem checked_allocators = { xmalloc, xcalloc, resize, free, vsnprintf };

struct lifter *lifter_create(const struct cpu *cpu)
{
	const struct cpu_lifter *chosen = cpu_lifters[cpu->id];
	csh capstone;

	cs_option(0, CS_OPT_MEM, (size_t)&checked_allocators);
	if (cs_open(chosen->arch, chosen->mode, &capstone) != CS_ERR_OK)
		return NULL;
	cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);

	struct lifter *lifter = xmalloc(sizeof *lifter);
	*lifter = (struct lifter){ cpu->id, chosen, capstone, cs_malloc(capstone) };
	return lifter;
}

void lifter_destroy(struct lifter *lifter)
{
	if (!lifter)
		return;
	cs_free(lifter->insn, 1);
	cs_close(&lifter->capstone);
	free(lifter);
}

const struct cpu *lifter_cpu(const struct lifter *lifter)
{
	return &cpus[lifter->id];
}

unsigned lift_alignment(const struct lifter *lifter)
{
	return lifter->cpu->alignment;
}

static bool lift_bytes(struct lifter *lifter, const uint8_t *bytes, size_t size, addr_t address,
		       struct instruction *lifted)
{
	const struct cpu_lifter *cpu = lifter->cpu;

	if (address % cpu->alignment)
		return false;
	lifted->address = address;
	lifted->next = address + size;
	lifted->count = 0;
	if (cpu->lift_known && size == cpu->longest && cpu->lift_known(bytes, lifted))
		return true;

	lifted->next = address;
	lifted->count = 0;
	if (!cs_disasm_iter(lifter->capstone, &bytes, &size, &lifted->next, lifter->insn))
		return false;
	cpu->lift(lifter->capstone, lifter->insn, lifted);
	return true;
}

bool lift(struct lifter *lifter, struct memory *code, addr_t address, struct instruction *lifted)
{
	uint8_t bytes[LONGEST_INSTRUCTION];
	size_t size = lifter->cpu->longest;

	/* The last instruction of a mapping may be short. */
	while (size && !mem_read(code, address, bytes, size))
		size--;
	return size && lift_bytes(lifter, bytes, size, address, lifted);
}

bool lift_call_before(struct lifter *lifter, struct memory *code, addr_t address, addr_t *target)
{
	for (const uint8_t *size = lifter->cpu->call_sizes; *size; size++) {
		uint8_t bytes[LONGEST_INSTRUCTION];
		struct instruction lifted;

		if (!mem_read(code, address - *size, bytes, *size) ||
		    !lift_bytes(lifter, bytes, *size, address - *size, &lifted) ||
		    lifted.next != address || !lifted.count)
			continue;

		const struct op *last = &lifted.ops[lifted.count - 1];
		if (last->kind == OP_CALL) {
			*target = last->a.slot == SLOT_NONE ? (addr_t)last->a.constant : 0;
			return true;
		}
	}
	return false;
}
