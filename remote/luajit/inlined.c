/* inlined.c - the frames that a trace runs on top of the one at jit_base. */
#include <string.h>

#include "remote/luajit/snapshot.h"
#include "remote/luajit/trace.h"

enum {
	TRACE_SIZE_MAX = 64 << 10
};

/* A guard jumps to an exit stub, or to the side trace that has since been attached there. */
static bool exit_taken(struct luajit *lj, struct lj_heap heap, addr_t g, addr_t target,
		       size_t *number)
{
	addr_t side = lj_trace_at(lj, heap.memory, g, target);
	struct lj_ir base;
	uint8_t low_byte;
	addr_t ir;

	if (!side) {
		if (!lj->registers->exit_number(heap.memory, target, &low_byte))
			return false;
		*number = low_byte;
		return true;
	}
	/* A side trace's first instruction names its parent and the exit. */
	if (lj_trace_mcode(heap, side).start != target ||
	    !mem_u64(heap.memory, side + lj_offset(heap, LJ_TRACE_IR), &ir) ||
	    !mem_read(heap.memory, ir + LJ_REF_BIAS * sizeof base, &base, sizeof base) ||
	    !base.left)
		return false;
	*number = base.right;
	return true;
}

/* Older builds do not say where a snapshot's code starts.  Take its first guard for that. */
static void find_offsets(struct luajit *lj, struct lj_heap heap, addr_t g, struct lj_trace *trace)
{
	struct instruction instruction = { .next = trace->mcode.start };
	size_t known = 1, number;
	addr_t previous = 0;

	while (instruction.next < trace->mcode.end &&
	       instruction.next - trace->mcode.start < TRACE_SIZE_MAX &&
	       lift(lj->lifter, heap.memory, instruction.next, &instruction)) {
		const struct op *last =
			&instruction.ops[instruction.count ? instruction.count - 1 : 0];

		if (instruction.count && last->kind == OP_JUMP && last->a.slot == SLOT_NONE &&
		    !range_contains(trace->mcode, (addr_t)last->a.constant) &&
		    exit_taken(lj, heap, g, (addr_t)last->a.constant, &number))
			for (; known <= number && number < trace->snapshot_count; known++)
				trace->snapshots[known].offset = (uint32_t)previous;
		previous = instruction.address - trace->mcode.start;
	}
	for (; known < trace->snapshot_count; known++)
		trace->snapshots[known].offset = (uint32_t)(trace->mcode.end - trace->mcode.start);
}

static size_t snapshot_in_force(const struct lj_trace *trace, uint32_t offset)
{
	size_t number = trace->snapshot_count - 1;

	while (number && trace->snapshots[number].offset > offset)
		number--;
	return number;
}

static bool same_functions(const struct lj_inlined *a, const struct lj_inlined *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++)
		if (a->frames[i].code != b->frames[i].code)
			return false;
	return a->count == b->count;
}

/* jit_base moves at a return or a link to another trace, a little before the snapshot does. */
static bool stands_on(const struct lj_inlined *inlined, const struct script_frame *base)
{
	return inlined->tail_called || inlined->frames[inlined->count - 1].code == base->code;
}

static bool estimate(struct luajit *lj, struct lj_heap heap, const struct lj_entry *entry,
		     const struct script_frame *base, struct lj_inlined *inlined, bool *doubtful)
{
	__attribute__((cleanup(lj_trace_deinit))) struct lj_trace trace;
	struct lj_inlined next;

	if (!lj_trace_init(&trace, &lj->vm.layout, heap.memory, entry->trace))
		return false;
	if (!layout_has(heap.layout, LJ_SNAPSHOT_MCOFS))
		find_offsets(lj, heap, entry->thread.g, &trace);

	size_t number = snapshot_in_force(&trace, entry->trace_offset);
	if (!lj_snapshot_frames(heap, &trace, number, inlined) || !stands_on(inlined, base))
		return false;
	*doubtful = number + 1 < trace.snapshot_count &&
		    !(lj_snapshot_frames(heap, &trace, number + 1, &next) &&
		      same_functions(inlined, &next));
	return true;
}

/* Writes the run anew behind all the walk's frames, with `inlined` for its frame at `top`. */
static void splice(struct walk *walk, struct script_run *run, size_t top,
		   const struct lj_inlined *inlined)
{
	size_t first = walk->script.count, count = run->count + inlined->count - 1;

	VEC_RESERVE(walk->script, first + count);

	const struct script_frame *old = &walk->script.items[run->first];
	struct script_frame *frames = &walk->script.items[first];

	memcpy(frames, old, top * sizeof *old);
	memcpy(frames + top + inlined->count - 1, old + top, (run->count - top) * sizeof *old);
	for (size_t i = 0; i < inlined->count; i++) {
		const struct lj_inlined_frame *from = &inlined->frames[i];
		struct script_frame *frame = &frames[top + i];

		if (i + 1 < inlined->count || from->code != frame->code)
			*frame =
				(struct script_frame){ .detail[LJ_DETAIL_CLOSURE] = from->closure };
		frame->kind = from->kind;
		frame->code = from->code;
		frame->position = from->position;
		frame->compiled = true;
	}
	walk->script.count += count;
	run->first = first;
	run->count = count;
}

void lj_add_inlined(struct luajit *lj, struct memory *memory, struct walk *walk)
{
	for (size_t i = 0; i < lj->entries.count; i++) {
		const struct lj_entry *entry = &lj->entries.items[i];
		struct lj_inlined inlined;
		bool doubtful = true;

		if (!entry->in_trace || !entry->has_run)
			continue;

		struct script_run *run = &walk->runs.items[entry->run];
		size_t top = run->count && walk->script.items[run->first].marker;
		if (top < run->count &&
		    estimate(lj, lj_heap_in(lj, memory), entry,
			     &walk->script.items[run->first + top], &inlined, &doubtful))
			splice(walk, run, top, &inlined);
		walk->estimated |= doubtful;
	}
}
