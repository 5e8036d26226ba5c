/* libruby enters JIT code through a function pointer.  Whatever that code calls of
 * its own kind is in Ruby's control frames, so one step goes all the way back to
 * libruby.  All that it takes is the slot that holds that return address.
 *
 * ZJIT, --yjit-perf and YJIT on arm64 keep a chain of frame pointers that ends
 * there.  Plain YJIT on x86-64 has only saved registers below it, so it is the
 * first return address above sp. */
#include "remote/ruby/jit.h"

#include <string.h>

enum {
	SCAN_REACH = 256,
	USUAL_DISTANCE = 24, /* three saved registers */
	FRAME_SIZE_MAX = 1 << 20,
	SITES_MAX = 1024,
};

struct site {
	bool is_indirect, enters_jit;
};

/* Instructions at which a frame's record is not in place yet, or not any more. */
static const struct edge {
	uint8_t bytes[4], size;
	uint8_t pushed; /* bytes of the frame that are on the stack, the return address aside */
} edges[CPU_COUNT][3] = {
	[CPU_X86_64] = { { "\x55", 1, 0 },                      /* push rbp */
			 { "\x48\x89\xe5", 3, 8 },              /* mov rbp, rsp */
			 { "\xc3", 1, 0 } },                    /* ret */
	[CPU_ARM64] = { { { 0xfd, 0x7b, 0xbf, 0xa9 }, 4, 0 },   /* stp x29, x30, [sp, -16]! */
			{ { 0xfd, 0x03, 0x00, 0x91 }, 4, 8 },   /* mov x29, sp */
			{ { 0xc0, 0x03, 0x5f, 0xd6 }, 4, 0 } }, /* ret */
};

void ruby_jit_init(struct ruby_vm *vm)
{
	vm->lifter = lifter_create(vm->base.layout.cpu);
	vm->call_sites = CACHE_OF(struct site, SITES_MAX, NULL);
}

bool ruby_jit_may_hold(const struct space *space, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(space, address);

	return mapping && mapping->executable &&
	       (!mapping->module || ruby_jit_is_library(mapping->module));
}

/* Permissions say nothing: the region grows into a reservation that has none, and pages are
 * writable while the compiler runs, which may be when the mappings were last read. */
static bool in_region(const struct walk *walk, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(walk->in.space, address);

	return mapping && mapping->anonymous;
}

/* NULL unless the address is in libruby, behind an indirect call. */
static struct site *find_site(struct ruby_vm *vm, addr_t address)
{
	if (!range_contains(vm->base.module->range, address))
		return NULL;

	struct site *site = cache_get(&vm->call_sites, address);
	if (!site) {
		const struct mapping *mapping = space_mapping_at(vm->base.space, address);
		addr_t target;

		site = cache_put(&vm->call_sites, address);
		site->is_indirect = mapping && mapping->executable &&
				    lift_call_before(vm->lifter, &vm->code, address, &target) &&
				    !target;
		site->enters_jit = ruby_in(vm, RUBY_EXEC_START, address) ||
				   ruby_in(vm, RUBY_LOOP_START, address);
	}
	return site->is_indirect ? site : NULL;
}

static addr_t return_address(const struct walk *walk, addr_t slot)
{
	return mem_pointer(walk->in.memory, slot) & walk->in.pointer_mask;
}

/* Other JITs may share the process, so a caller must first be seen in the usual place. */
static addr_t slot_by_scan(struct ruby_vm *vm, const struct walk *walk, addr_t sp)
{
	for (addr_t slot = sp; slot < sp + SCAN_REACH; slot += 8) {
		struct site *site = find_site(vm, return_address(walk, slot));

		if (site && slot == sp + USUAL_DISTANCE && !vm->jit_keeps_frame_pointer)
			site->enters_jit = true;
		if (site && site->enters_jit)
			return slot;
	}
	return 0;
}

/* fp -> [caller's fp][return address] */
static addr_t slot_by_chain(struct ruby_vm *vm, const struct walk *walk,
			    const struct native_frame *frame)
{
	addr_t floor = frame->sp, fp;

	if (!regs_get(&frame->regs, walk->in.space->cpu->fp, &fp))
		return 0;
	for (size_t i = 0; i < walk->in.max_depth && fp - floor < FRAME_SIZE_MAX && fp % 8 == 0;
	     i++) {
		addr_t address = return_address(walk, fp + 8);

		if (find_site(vm, address))
			return fp + 8;
		if (!in_region(walk, address))
			break;
		floor = fp + 16;
		fp = mem_pointer(walk->in.memory, fp);
	}
	return 0;
}

/* Only the entry's own edges matter: at those of an inner frame, fp is still in the chain. */
static bool step_at_edge(struct ruby_vm *vm, const struct walk *walk,
			 const struct native_frame *frame, struct regs *caller)
{
	const struct cpu *cpu = walk->in.space->cpu;

	for (size_t i = 0; frame->interrupted && i < ARRAY_SIZE(edges[0]); i++) {
		const struct edge *edge = &edges[cpu->id][i];
		bool in_register = cpu->has_link_register && !edge->pushed;
		addr_t slot = frame->sp + edge->pushed;
		addr_t address =
			in_register ? frame->regs.value[cpu->return_address] & walk->in.pointer_mask
				    : return_address(walk, slot);
		uint8_t bytes[sizeof edge->bytes];

		if (find_site(vm, address) &&
		    mem_read(walk->in.memory, frame->regs.pc, bytes, edge->size) &&
		    !memcmp(bytes, edge->bytes, edge->size)) {
			*caller = frame->regs;
			caller->known &= cpu->callee_saved;
			caller->pc = address;
			regs_set(caller, cpu->sp, in_register ? slot : slot + 8);
			return true;
		}
	}
	return false;
}

static bool step_to_slot(struct ruby_vm *vm, const struct walk *walk,
			 const struct native_frame *frame, struct regs *caller)
{
	const struct cpu *cpu = walk->in.space->cpu;
	addr_t chained = slot_by_chain(vm, walk, frame);
	/* A link register is saved only in a frame record, so a scan could add only stale words. */
	addr_t scanned = cpu->has_link_register ? chained : slot_by_scan(vm, walk, frame->sp);
	addr_t fp;

	/* If they differ, either fp is a caller's or the scan met a stale word.  A chain that
	 * has once been confirmed tells which, since a process has only one JIT. */
	if (chained && chained == scanned)
		vm->jit_keeps_frame_pointer = true;

	bool use_chain = chained && (vm->jit_keeps_frame_pointer || !scanned);
	addr_t slot = use_chain ? chained : scanned;
	if (!slot)
		return false;

	caller->pc = return_address(walk, slot);
	regs_set(caller, cpu->sp, slot + 8);
	if (use_chain || vm->jit_keeps_frame_pointer)
		regs_set(caller, cpu->fp, mem_pointer(walk->in.memory, slot - 8));
	else if (regs_get(&frame->regs, cpu->fp, &fp))
		regs_set(caller, cpu->fp, fp);
	return true;
}

enum step_result ruby_jit_step(struct vm *base, struct walk *walk, struct regs *caller)
{
	struct ruby_vm *vm = ruby_vm_of(base);
	struct native_frame *frame = &walk->native.items[walk->native.count - 1];

	if (ruby_jit_is_library(frame->module))
		frame->plumbing = vm->has_mjit = true;
	if (frame->module || !vm->lifter || !in_region(walk, native_frame_address(frame)))
		return STEP_PASS;

	if (!step_at_edge(vm, walk, frame, caller) && !step_to_slot(vm, walk, frame, caller))
		return STEP_PASS;
	frame->plumbing = true;
	return STEP_DONE;
}
